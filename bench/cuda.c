// SPDX-License-Identifier: MIT
/* libaccel beside the CUDA driver's own calls. Only the peer runs with the context current. */
#include "harness.h"
#include "touch.kernel.h"

#include <cuda.h>
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

#define COPY_BYTES (256u << 20)
#define LAUNCHES 200
#define SLOTS 64
#define PAIRS 2048

#define STRING(name) #name
/* cuda.h's macros give the versioned symbol of a name. */
#define LOOK_UP(name)                                           \
	({                                                      \
		static __typeof__(&(name)) function;            \
		if (!function)                                  \
			function = dlsym(driver, STRING(name)); \
		function;                                       \
	})
#define RAW(name, ...) check(LOOK_UP(name)(__VA_ARGS__), #name)

static void *driver;

static struct {
	accel_device *device;
	accel_queue *queue;
	accel_kernel *kernel;
	accel_buffer *memory, *shared;
} ours;

static struct {
	CUcontext context;
	CUstream stream;
	CUfunction function;
	CUdeviceptr memory;
	void *pinned;
} raw;

static void *pageable;

static void check(CUresult result, const char *call)
{
	if (result != CUDA_SUCCESS)
		errx(1, "%s gave %d", call, result);
}

static int64_t raw_begin(void)
{
	RAW(cuCtxSetCurrent, raw.context);
	return bench_now();
}

static double raw_end(int64_t start, int units)
{
	double ns = (double)(bench_now() - start) / units;

	RAW(cuStreamSynchronize, raw.stream);
	RAW(cuCtxSetCurrent, NULL);
	return ns;
}

static double our_end(int64_t start, int units)
{
	double ns = (double)(bench_now() - start) / units;

	bench_check(accel_queue_synchronize(ours.queue));
	return ns;
}

/* 512 bytes to 8 MiB, scattered over the slots. */
static size_t size_of(int nth)
{
	return (size_t)(512 + nth * 37 % 512) << (nth * 7 % 14);
}

static double our_alloc(void *data)
{
	static accel_buffer *live[SLOTS];
	int64_t start = bench_now();

	for (int i = 0; i < PAIRS; i++) {
		accel_buffer_free(live[i * 29 % SLOTS]);
		bench_check(accel_buffer_alloc(ours.device, size_of(i), &live[i * 29 % SLOTS]));
	}
	return our_end(start, PAIRS);
}

static double raw_alloc(void *data)
{
	static CUdeviceptr live[SLOTS];
	int64_t start = raw_begin();

	for (int i = 0; i < PAIRS; i++) {
		if (live[i * 29 % SLOTS])
			RAW(cuMemFreeAsync, live[i * 29 % SLOTS], raw.stream);
		RAW(cuMemAllocAsync, &live[i * 29 % SLOTS], size_of(i), raw.stream);
	}
	return raw_end(start, PAIRS);
}

static double our_launch(void *wait)
{
	accel_arg arg = accel_arg_buffer(ours.memory, 0);
	int64_t start = bench_now();

	for (int i = 0; i < LAUNCHES; i++) {
		bench_check(accel_queue_launch(ours.queue, ours.kernel, (accel_dim3){ 1, 1, 1 },
					       &arg, 1));
		if (wait)
			bench_check(accel_queue_synchronize(ours.queue));
	}
	return our_end(start, LAUNCHES);
}

static double raw_launch(void *wait)
{
	uint32_t base_group[3] = { 0 };
	void *params[] = { &raw.memory, base_group };
	int64_t start = raw_begin();

	for (int i = 0; i < LAUNCHES; i++) {
		RAW(cuLaunchKernel, raw.function, 1, 1, 1, 1, 1, 1, 0, raw.stream, params, NULL);
		if (wait)
			RAW(cuStreamSynchronize, raw.stream);
	}
	return raw_end(start, LAUNCHES);
}

enum copy {
	FROM_PINNED,
	TO_PINNED,
	FROM_PAGEABLE,
	TO_PAGEABLE
};

static double our_copy(void *data)
{
	enum copy copy = *(enum copy *)data;
	int64_t start = bench_now();

	if (copy == FROM_PINNED)
		bench_check(
			accel_queue_copy(ours.queue, ours.memory, 0, ours.shared, 0, COPY_BYTES));
	else if (copy == TO_PINNED)
		bench_check(
			accel_queue_copy(ours.queue, ours.shared, 0, ours.memory, 0, COPY_BYTES));
	else if (copy == FROM_PAGEABLE)
		bench_check(accel_queue_write(ours.queue, ours.memory, 0, pageable, COPY_BYTES));
	else
		bench_check(accel_queue_read(ours.queue, pageable, ours.memory, 0, COPY_BYTES));
	bench_check(accel_queue_synchronize(ours.queue));
	return our_end(start, 1);
}

static double raw_copy(void *data)
{
	enum copy copy = *(enum copy *)data;
	CUdeviceptr host = (uintptr_t)(copy >= FROM_PAGEABLE ? pageable : raw.pinned);
	int64_t start;

	if (copy < FROM_PAGEABLE) {
		raw_begin();
		RAW(cuMemHostGetDevicePointer, &host, raw.pinned, 0);
	}
	start = raw_begin();
	if (copy == FROM_PINNED || copy == FROM_PAGEABLE)
		RAW(cuMemcpyAsync, raw.memory, host, COPY_BYTES, raw.stream);
	else
		RAW(cuMemcpyAsync, host, raw.memory, COPY_BYTES, raw.stream);
	RAW(cuStreamSynchronize, raw.stream);
	return raw_end(start, 1);
}

static void set_up_ours(accel_device_id id)
{
	accel_region *region;

	bench_check(accel_device_open(id, &ours.device));
	bench_check(accel_queue_create(ours.device, 0, &ours.queue));
	bench_check(accel_kernel_create(ours.device, &touch_spec, NULL, 0, &ours.kernel));
	bench_check(accel_buffer_alloc(ours.device, COPY_BYTES, &ours.memory));
	bench_check(accel_region_create(ours.device, COPY_BYTES, 0, &region));
	memset(accel_region_data(region), 1, COPY_BYTES);
	bench_check(accel_buffer_from_region(ours.device, region, &ours.shared));
	accel_region_close(region);
	pageable = malloc(COPY_BYTES);
	if (!pageable)
		err(1, "malloc");
	memset(pageable, 1, COPY_BYTES);
}

/* Returns whether the driver has a pool, which is then told to keep all that it gets. */
static bool set_up_raw(void)
{
	cuuint64_t keep = UINT64_MAX;
	accel_native_device native;
	CUmemoryPool pool;
	CUmodule module;
	bool has_pool;

	bench_check(accel_device_native(ours.device, &native, sizeof(native)));
	driver = dlopen("libcuda.so.1", RTLD_NOW);
	raw.context = native.cuda_context;
	raw_begin();
	RAW(cuStreamCreate, &raw.stream, CU_STREAM_NON_BLOCKING);
	RAW(cuModuleLoadDataEx, &module, touch_spec.cuda, 0, NULL, NULL);
	RAW(cuModuleGetFunction, &raw.function, module, touch_spec.name);
	RAW(cuMemAlloc, &raw.memory, COPY_BYTES);
	RAW(cuMemHostAlloc, &raw.pinned, COPY_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
	memset(raw.pinned, 1, COPY_BYTES);
	has_pool = LOOK_UP(cuDeviceGetDefaultMemPool) &&
		   LOOK_UP(cuDeviceGetDefaultMemPool)(&pool, native.cuda_device) == CUDA_SUCCESS;
	if (has_pool)
		RAW(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep);
	raw_end(0, 1);
	return has_pool;
}

static void compare(struct contest contest, double (*our)(void *), const char *peer,
		    double (*their)(void *), void *data)
{
	bench_run(&contest,
		  (struct contestant[]){ { "libaccel", our, data }, { peer, their, data } }, 2);
}

int main(int argc, char **argv)
{
	static const struct contest allocation = { "cuda: allocate and free", 0.2, 20, 5 };
	static const struct contest copies[] = {
		[FROM_PINNED] = { "cuda: 256 MiB from a region", 1 / 0.95, 10, 3 },
		[TO_PINNED] = { "cuda: 256 MiB to a region", 1 / 0.95, 10, 3 },
		[FROM_PAGEABLE] = { "cuda: write 256 MiB of plain memory", 0, 10, 2 },
		[TO_PAGEABLE] = { "cuda: read 256 MiB into plain memory", 0, 10, 2 },
	};
	accel_device_id id = bench_start(argc, argv).device;

	if (!accel_is_cuda(id)) {
		bench_skip("cuda", "the device is not a CUDA one");
		return 0;
	}
	set_up_ours(id);
	if (set_up_raw())
		compare(allocation, our_alloc, "cuMemAllocAsync", raw_alloc, NULL);
	else
		bench_skip(allocation.work, "the driver has no memory pool");
	compare((struct contest){ "cuda: launch", 1.1, 50, 5 }, our_launch, "raw", raw_launch,
		NULL);
	compare((struct contest){ "cuda: launch and wait", 1.1, 50, 5 }, our_launch, "raw",
		raw_launch, &id);
	for (enum copy copy = FROM_PINNED; copy <= TO_PAGEABLE; copy++)
		compare(copies[copy], our_copy, "raw", raw_copy, &copy);
	return 0;
}
