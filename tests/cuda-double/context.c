// SPDX-License-Identifier: MIT
/* Primary contexts, and each thread's stack of current ones. */
#include "driver.h"

static __thread CUcontext stack[64];
static __thread unsigned int depth;

CUcontext current_context(void)
{
	return depth ? stack[depth - 1] : NULL;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device)
{
	CUcontext context;

	ENTER(NEED_INIT);
	REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE, "no such device");
	context = &driver.devices[device];
	/* cuda.h offers no way back from a fault but a new process. */
	TRY(context->fault);
	if (!context->null_stream)
		context->null_stream = stream_new(context, false);
	context->retained++;
	driver.stats.objects++;
	*out = context;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	CUcontext context;
	unsigned int abandoned;

	ENTER(NEED_INIT);
	REQUIRE(device_exists(device), CUDA_ERROR_INVALID_DEVICE, "no such device");
	context = &driver.devices[device];
	if (context->retained == 1)
		context_drain(context);
	REQUIRE(context->retained, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
	driver.stats.objects--;
	if (--context->retained)
		return CUDA_SUCCESS;
	abandoned = handle_close_all(context);
	if (!context->fault)
		driver.stats.abandoned += abandoned;
	return CUDA_SUCCESS;
}

static CUresult context_check(CUcontext context)
{
	for (int i = 0; i < driver.device_count; i++)
		if (context == &driver.devices[i])
			return CUDA_SUCCESS;
	return violation(CUDA_ERROR_INVALID_CONTEXT, "not a context");
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	ENTER(NEED_INIT);
	*context = current_context();
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	ENTER(NEED_INIT);
	TRY(context_check(context));
	REQUIRE(depth < COUNT_OF(stack), CUDA_ERROR_OUT_OF_MEMORY, "contexts are never popped");
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	ENTER(NEED_INIT);
	REQUIRE(depth, CUDA_ERROR_INVALID_CONTEXT, "no context is current");
	depth--;
	if (context)
		*context = stack[depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	ENTER(NEED_INIT);
	if (context)
		TRY(context_check(context));
	if (depth)
		depth--;
	if (context)
		stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER(NEED_CONTEXT);
	TRY(capture_check_context(current_context()));
	context_drain(current_context());
	return current_context()->fault;
}
