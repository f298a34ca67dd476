// SPDX-License-Identifier: MIT
/* The double enforces its rules, and runs kernels correctly. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <cuda.h>

#include "cuda-double.h"
#include "mix.h"

#define GRANULE ((size_t)2 << 20)
#define THREADS (8 * MIX_BLOCK)
#define PTX(version, body) \
	".version " version "\n.target sm_50\n.address_size 64\n.visible .entry k() {" body "}"

#define ok(call) assert_int_equal(call, CUDA_SUCCESS)
#define fails(call, error) assert_int_equal(call, CUDA_ERROR_##error)

#undef cuGetProcAddress
// NOLINTNEXTLINE(readability-redundant-declaration): CUDA 12 declares only its successor
CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags);

static char ptx[1 << 16];
static CUdevice device;
static CUcontext context;
static CUstream stream;
static CUmodule module;
static CUdeviceptr memory;
static unsigned int *pinned;

/* A test that faults its device moves on to the next one. */
static int setup(void **state)
{
	(void)state;
	return cuDevicePrimaryCtxRetain(&context, device) || cuCtxSetCurrent(context) ||
	       cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) || cuModuleLoadData(&module, ptx) ||
	       cuMemAlloc(&memory, GRANULE) || cuMemHostAlloc((void **)&pinned, GRANULE, 0);
}

static int teardown(void **state)
{
	CUdevice used = device;

	(void)state;
	device += cuStreamSynchronize(stream) != CUDA_SUCCESS;
	return cuDevicePrimaryCtxRelease(used) || cuda_double_stats().objects ||
	       cuda_double_stats().device_bytes;
}

static CUresult launch(const char *name, CUdeviceptr first, CUdeviceptr second)
{
	void *params[] = { &first, &second };
	CUfunction function;

	ok(cuModuleGetFunction(&function, module, name));
	return cuLaunchKernel(function, THREADS / MIX_BLOCK, 1, 1, MIX_BLOCK, 1, 1, 0, stream,
			      params, NULL);
}

static void streams_run_later(void **state)
{
	CUevent event;

	(void)state;
	pinned[1] = 0;
	ok(cuEventCreate(&event, 0));
	cuda_double_pause(true);
	ok(cuMemsetD32Async(memory, 7, 2, stream));
	ok(cuMemcpyAsync((uintptr_t)pinned, memory, 8, stream));
	ok(cuEventRecord(event, stream));
	fails(cuEventQuery(event), NOT_READY);
	assert_int_equal(pinned[1], 0);
	cuda_double_pause(false);
	ok(cuEventSynchronize(event));
	assert_int_equal(pinned[1], 7);
}

static void the_host_cannot_touch_device_memory(void **state)
{
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], (void *)(uintptr_t)memory, 1), -1);
	close(ends[0]);
	close(ends[1]);
}

static void calls_need_the_right_context(void **state)
{
	CUcontext other;

	(void)state;
	ok(cuCtxPopCurrent(NULL));
	fails(cuMemFree(memory), INVALID_CONTEXT);
	ok(cuDevicePrimaryCtxRetain(&other, device + 1));
	ok(cuCtxPushCurrent(other));
	fails(cuMemsetD8Async(memory, 0, 1, stream), INVALID_HANDLE);
	fails(cuMemsetD8Async(memory, 0, 1, NULL), INVALID_VALUE);
	ok(cuDevicePrimaryCtxRelease(device + 1));
	fails(cuMemFree(memory), CONTEXT_IS_DESTROYED);
	ok(cuCtxSetCurrent(context));
}

static void mappings_need_granules_and_rights(void **state)
{
	CUmemLocation here = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device };
	CUmemAllocationProp properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					   .location = here };
	CUmemAccessDesc access = { here, CU_MEM_ACCESS_FLAGS_PROT_READ };
	CUmemGenericAllocationHandle handle;
	CUdeviceptr base;

	(void)state;
	ok(cuMemAddressReserve(&base, 4 * GRANULE, 0, 0, 0));
	fails(cuMemCreate(&handle, 4096, &properties, 0), INVALID_VALUE);
	ok(cuMemCreate(&handle, 2 * GRANULE, &properties, 0));
	fails(cuMemMap(base + 4096, 2 * GRANULE, 0, handle, 0), INVALID_VALUE);
	ok(cuMemMap(base, 2 * GRANULE, 0, handle, 0));
	ok(cuMemRelease(handle));
	fails(cuMemcpyDtoH(pinned, base, 4), INVALID_VALUE);
	ok(cuMemSetAccess(base, 2 * GRANULE, &access, 1));
	ok(cuMemcpyDtoH(pinned, base, 4));
	fails(cuMemcpyHtoD(base, pinned, 4), INVALID_VALUE);
	fails(cuMemUnmap(base, GRANULE), INVALID_VALUE);
	fails(cuMemAddressFree(base, 4 * GRANULE), INVALID_VALUE);
	ok(cuMemUnmap(base, 2 * GRANULE));
	ok(cuMemAddressFree(base, 4 * GRANULE));
}

static void call_the_driver(void *result)
{
	*(CUresult *)result = cuStreamQuery(stream);
}

static void host_functions_cannot_call_the_driver(void **state)
{
	CUresult result = CUDA_SUCCESS;

	(void)state;
	ok(cuLaunchHostFunc(stream, call_the_driver, &result));
	ok(cuStreamSynchronize(stream));
	fails(result, NOT_PERMITTED);
}

static void a_fault_sticks(void **state)
{
	(void)state;
	ok(launch("reverse", memory, memory + GRANULE));
	fails(cuStreamSynchronize(stream), ILLEGAL_ADDRESS);
	fails(cuMemFree(memory), ILLEGAL_ADDRESS);
}

static void an_early_free_faults(void **state)
{
	(void)state;
	cuda_double_pause(true);
	ok(cuMemsetD8Async(memory, 0, 1, stream));
	ok(cuMemFree(memory));
	cuda_double_pause(false);
	fails(cuStreamSynchronize(stream), ILLEGAL_ADDRESS);
}

static void a_forked_child_has_no_driver(void **state)
{
	pid_t child = fork();
	int status;

	(void)state;
	if (!child)
		_exit(cuInit(0) == cuStreamSynchronize(stream) ? (int)cuInit(0) : 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	fails(WEXITSTATUS(status), NOT_INITIALIZED);
}

static void errors_are_injected(void **state)
{
	(void)state;
	cuda_double_fail("cuMemFree", 1, CUDA_ERROR_UNKNOWN);
	ok(cuMemFreeHost(pinned));
	fails(cuMemFree(memory), UNKNOWN);
	cuda_double_fail(NULL, 2, CUDA_ERROR_OUT_OF_MEMORY);
	ok(cuMemFree(memory));
	fails(cuStreamQuery(stream), OUT_OF_MEMORY);
	assert_string_equal(cuda_double_stats().failed_call, "cuStreamQuery");
}

static void an_old_driver_refuses_what_is_new(void **state)
{
	CUmodule other;
	void *function;

	(void)state;
	ok(cuGetProcAddress("cuGraphInstantiateWithFlags", &function, 11040, 0));
	fails(cuGetProcAddress("cuGraphInstantiateWithFlags", &function, 11030, 0), NOT_FOUND);
	fails(cuGetProcAddress("cuInit", &function, 12000, 0), INVALID_VALUE);
	ok(cuModuleLoadData(&other, PTX("7.4", "ret;")));
	fails(cuModuleLoadData(&other, PTX("7.5", "ret;")), UNSUPPORTED_PTX_VERSION);
}

static void the_log_names_an_unknown_instruction(void **state)
{
	CUjit_option options[] = { CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES };
	char log[128];
	void *values[] = { log, (void *)sizeof(log) };
	CUmodule other;

	(void)state;
	fails(cuModuleLoadDataEx(&other, PTX("6.0", "frob.u32;"), 2, options, values), INVALID_PTX);
	assert_non_null(strstr(log, "frob.u32"));
	fails(cuModuleLoadData(&other, "\177ELF"), NO_BINARY_FOR_GPU);
}

static void kernels_compute_what_the_host_does(void **state)
{
	mix_word *in = (mix_word *)pinned, *out = in + 2 * THREADS, want[MIX_RESULTS];

	(void)state;
	for (int i = 0; i < 2 * THREADS; i++)
		in[i] = i < 8 ? -(mix_word)(i % 3) : in[i - 1] * 6364136223846793005 + i;
	ok(launch("mix_all", (uintptr_t)out, (uintptr_t)in));
	ok(cuStreamSynchronize(stream));
	for (int i = 0; i < THREADS; i++) {
		mix(want, in[2 * i], in[2 * i + 1]);
		assert_memory_equal(out + i * MIX_RESULTS, want, sizeof(want));
	}
}

static void a_graph_runs_only_when_launched(void **state)
{
	CUgraphExec exec;
	CUgraph graph;

	(void)state;
	for (int i = 0; i <= THREADS; i++)
		pinned[i] = i % THREADS;
	ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
	ok(launch("reverse", (uintptr_t)pinned, (uintptr_t)&pinned[THREADS]));
	ok(cuStreamEndCapture(stream, &graph));
	ok(cuGraphInstantiateWithFlags(&exec, graph, 0));
	ok(cuGraphDestroy(graph));
	for (int i = 0; i < 3; i++)
		ok(cuGraphLaunch(exec, stream));
	ok(cuStreamSynchronize(stream));
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pinned[i], i ^ (MIX_BLOCK - 1));
	assert_int_equal(pinned[THREADS], 3 * 3 * THREADS);

	ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
	fails(cuMemFree(memory), STREAM_CAPTURE_UNSUPPORTED);
	fails(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
	ok(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
	fails(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
	fails(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(streams_run_later),
		TEST(the_host_cannot_touch_device_memory),
		TEST(calls_need_the_right_context),
		TEST(mappings_need_granules_and_rights),
		TEST(host_functions_cannot_call_the_driver),
		TEST(a_fault_sticks),
		TEST(an_early_free_faults),
		TEST(a_forked_child_has_no_driver),
		TEST(errors_are_injected),
		TEST(an_old_driver_refuses_what_is_new),
		TEST(the_log_names_an_unknown_instruction),
		TEST(kernels_compute_what_the_host_does),
		TEST(a_graph_runs_only_when_launched),
	};
	FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;

	if (!file || !fread(ptx, 1, sizeof(ptx) - 1, file) || fclose(file))
		return 1;
	setenv("CUDA_DOUBLE_DEVICES", "4", 1);
	setenv("CUDA_DOUBLE_VERSION", "11040", 1);
	if (cuInit(0))
		return 1;
	cmocka_set_message_output(CM_OUTPUT_TAP);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
