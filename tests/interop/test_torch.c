// SPDX-License-Identifier: MIT
/* The pluggable allocator, called as PyTorch calls it, on the driver double. */
#include "cuda-double.h"
#include "support.h"

#include <cuda.h>
#include <pthread.h>
#include <unistd.h>

#define BYTES (8u << 20)

void *accel_torch_alloc(size_t size, int device, CUstream stream);
void accel_torch_free(void *address, size_t size, int device, CUstream stream);
const char *torch_alloc_error(size_t size, int device);

static accel_device *device;
static CUstream streams[2];

static int start(void **state)
{
	accel_native_device native;

	if (device)
		return 0;
	assert_ok(accel_device_open(accel_cuda(1), &device));
	assert_ok(accel_device_native(device, &native, sizeof(native)));
	assert_int_equal(cuCtxPushCurrent(native.cuda_context), CUDA_SUCCESS);
	for (int i = 0; i < 2; i++)
		assert_int_equal(cuStreamCreate(&streams[i], CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
	return 0;
}

static void tensors_count_in_their_devices_pool(void **state)
{
	void *tensor = accel_torch_alloc(1000, 1, NULL);

	assert_int_equal(test_stats(device).requested_bytes, 1000);
	accel_torch_free(tensor, 1000, 1, NULL);
	assert_int_equal(test_stats(device).requested_bytes, 0);
	assert_null(accel_torch_alloc(0, 1, NULL));
	accel_torch_free(NULL, 0, 1, NULL);
}

/* Frees a tensor with work on it that cannot start. */
static void *free_while_busy(void)
{
	void *tensor = accel_torch_alloc(BYTES, 1, streams[0]);

	cuda_double_pause(true);
	assert_int_equal(cuMemsetD8Async((uintptr_t)tensor, 1, BYTES, streams[0]), CUDA_SUCCESS);
	accel_torch_free(tensor, BYTES, 1, streams[0]);
	return tensor;
}

static void only_the_same_stream_reuses_a_tensor(void **state)
{
	void *busy = free_while_busy(), *other, *again;
	accel_buffer *buffer = test_buffer(device, BYTES);
	uint64_t calls;

	other = accel_torch_alloc(BYTES, 1, streams[1]);
	assert_ptr_not_equal(other, busy);
	assert_int_not_equal(accel_buffer_address(buffer), (uintptr_t)busy);
	calls = cuda_double_stats().calls;
	again = accel_torch_alloc(BYTES, 1, streams[0]);
	assert_ptr_equal(again, busy);
	accel_torch_free(again, BYTES, 1, streams[0]);
	assert_int_equal(cuda_double_stats().calls, calls);
	cuda_double_pause(false);
	accel_torch_free(other, BYTES, 1, streams[1]);
	accel_buffer_free(buffer);
}

static void *resume_later(void *unused)
{
	usleep(50000);
	cuda_double_pause(false);
	return NULL;
}

static void memory_changes_streams_only_after_its_work(void **state)
{
	pthread_t thread;
	void *other;

	assert_ok(accel_device_release_cached_memory(device));
	assert_ok(accel_device_set_memory_limit(device, BYTES));
	free_while_busy();
	assert_int_equal(pthread_create(&thread, NULL, resume_later, NULL), 0);
	other = accel_torch_alloc(BYTES, 1, streams[1]);
	assert_int_equal(cuStreamQuery(streams[0]), CUDA_SUCCESS);
	pthread_join(thread, NULL);
	accel_torch_free(other, BYTES, 1, streams[1]);
	assert_ok(accel_device_set_memory_limit(device, ACCEL_NO_LIMIT));
}

static void memory_stays_if_the_wait_is_refused(void **state)
{
	void *tensor = accel_torch_alloc(BYTES, 1, streams[0]);
	uint64_t reserved;

	assert_ok(accel_device_release_cached_memory(device));
	accel_torch_free(tensor, BYTES, 1, streams[0]);
	cuda_double_fail("cuCtxSynchronize", 1, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	assert_ok(accel_device_release_cached_memory(device));
	reserved = test_stats(device).reserved_bytes;
	assert_int_equal(reserved, BYTES);
	assert_ptr_equal(accel_torch_alloc(BYTES, 1, streams[0]), tensor);
	assert_int_equal(test_stats(device).reserved_bytes, reserved);
	accel_torch_free(tensor, BYTES, 1, streams[0]);
	assert_ok(accel_device_release_cached_memory(device));
	assert_int_equal(test_stats(device).reserved_bytes, 0);
}

static void a_refusal_is_an_exception(void **state)
{
	assert_ok(accel_device_set_memory_limit(device, BYTES));
	assert_non_null(strstr(torch_alloc_error(2 * BYTES, 1),
			       "CUDA out of memory. libaccel: cuda:1: cannot allocate 16.00 MiB"));
	assert_non_null(strstr(torch_alloc_error(1, 7), "cuda:7"));
	assert_ok(accel_device_set_memory_limit(device, ACCEL_NO_LIMIT));
}

static void the_per_thread_stream_is_refused(void **state)
{
	accel_buffer *buffer;

	assert_status(accel_buffer_alloc_on_stream(device, 1, CU_STREAM_PER_THREAD, &buffer),
		      ACCEL_ERR_INVALID);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(tensors_count_in_their_devices_pool, start),
		cmocka_unit_test_setup(only_the_same_stream_reuses_a_tensor, start),
		cmocka_unit_test_setup(memory_changes_streams_only_after_its_work, start),
		cmocka_unit_test_setup(memory_stays_if_the_wait_is_refused, start),
		cmocka_unit_test_setup(a_refusal_is_an_exception, start),
		cmocka_unit_test_setup(the_per_thread_stream_is_refused, start),
	};

	return run_tap(tests);
}
