// SPDX-License-Identifier: MIT
#include "gated.h"
#include "no_syscalls.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define MiB (1ull << 20)

static void counters_are_exact(void **state)
{
	accel_device *device = ((struct fixture *)*state)->device;
	accel_buffer *first = test_buffer(device, 1), *second = test_buffer(device, 3 * MiB + 1);
	accel_memory_stats stats;

	assert_int_equal((accel_buffer_address(first) | accel_buffer_address(second)) % 256, 0);
	assert_int_equal(accel_buffer_size(second), 3 * MiB + 1);
	accel_buffer_free(second);
	stats = test_stats(device);
	assert_int_equal(stats.requested_bytes, 1);
	assert_int_equal(stats.allocated_bytes, 256);
	assert_int_equal(stats.peak_requested_bytes, 3 * MiB + 2);
	assert_int_equal(stats.peak_allocated_bytes, 3 * MiB + 512);
	assert_in_range(stats.reserved_bytes, 3 * MiB + 512, stats.total_bytes);
	assert_in_range(stats.free_bytes, 1, stats.total_bytes);
	assert_int_equal(stats.limit_bytes, ACCEL_NO_LIMIT);

	assert_ok(accel_device_release_cached_memory(device));
	assert_ok(accel_device_reset_peak_memory_stats(device));
	stats = test_stats(device);
	assert_int_equal(stats.peak_requested_bytes, 1);
	assert_in_range(stats.reserved_bytes, 256, 2 * MiB);
	assert_int_equal(stats.peak_reserved_bytes, stats.reserved_bytes);
	accel_buffer_free(first);
	assert_ok(accel_device_release_cached_memory(device));
	assert_int_equal(test_stats(device).reserved_bytes, 0);
}

static void an_empty_buffer_is_valid(void **state)
{
	struct fixture *f = *state;
	accel_buffer *buffer = test_buffer(f->device, 0);

	assert_int_equal(accel_buffer_size(buffer), 0);
	assert_int_equal(test_stats(f->device).reserved_bytes, 0);
	assert_ok(accel_queue_write(f->queue, buffer, 0, "", 0));
	assert_status(accel_queue_write(f->queue, buffer, 0, "x", 1), ACCEL_ERR_INVALID);
	accel_buffer_free(buffer);
}

static void absurd_sizes_are_refused(void **state)
{
	static const uint64_t sizes[] = { SIZE_MAX, SIZE_MAX - 255, 1ull << 63, 1ull << 48 };
	accel_device *device = ((struct fixture *)*state)->device;
	accel_buffer *buffer = NULL;

	for (size_t i = 0; i < 4; i++) {
		assert_refused(accel_buffer_alloc(device, sizes[i], &buffer), ACCEL_ERR_NO_MEMORY,
			       "cannot allocate");
		assert_status(accel_buffer_alloc_uncached(device, sizes[i], &buffer),
			      ACCEL_ERR_NO_MEMORY);
		assert_status(accel_device_charge(device, sizes[i]), ACCEL_ERR_NO_MEMORY);
	}
	assert_status(accel_buffer_alloc(NULL, 1, &buffer), ACCEL_ERR_INVALID);
	assert_status(accel_buffer_alloc(device, 1, NULL), ACCEL_ERR_INVALID);
	assert_null(buffer);
	assert_int_equal(test_stats(device).peak_reserved_bytes, 0);
}

static void releasing_the_cache_spares_live_contents(void **state)
{
	struct fixture *f = *state;
	accel_buffer *buffers[12];

	for (uint32_t i = 0; i < 12; i++) {
		buffers[i] = test_buffer(f->device, 300000 * (i + 1));
		set_word(f->queue, buffers[i], i);
	}
	assert_ok(accel_queue_synchronize(f->queue));
	for (uint32_t i = 1; i < 12; i += 2)
		accel_buffer_free(buffers[i]);
	assert_ok(accel_device_release_cached_memory(f->device));
	for (uint32_t i = 0; i < 12; i += 2) {
		assert_int_equal(get_word(f->queue, buffers[i]), i);
		accel_buffer_free(buffers[i]);
	}
}

static void a_refusal_changes_nothing(void **state)
{
	accel_device *device = ((struct fixture *)*state)->device;
	accel_memory_stats before, after;
	accel_buffer *live, *buffer;

	assert_ok(accel_device_set_memory_limit(device, 16 * MiB));
	live = test_buffer(device, 10 * MiB);
	before = test_stats(device);
	assert_refused(accel_buffer_alloc(device, 8 * MiB, &buffer), ACCEL_ERR_OVER_BUDGET,
		       "cannot allocate 8.00 MiB: this process is limited to 16.00 MiB "
		       "(10.00 MiB live, 0 B cached)");
	after = test_stats(device);
	assert_int_equal(after.num_ooms, before.num_ooms + 1);
	assert_int_equal(after.peak_requested_bytes, before.peak_requested_bytes);
	assert_int_equal(after.peak_reserved_bytes, before.peak_reserved_bytes);
	assert_int_equal(after.limit_bytes, 16 * MiB);
	assert_int_equal(after.free_bytes, 6 * MiB);
	accel_buffer_free(live);
	accel_buffer_free(test_buffer(device, 1));
	accel_buffer_free(test_buffer(device, 16 * MiB));
}

static void a_buffer_in_use_is_not_reused(void **state)
{
	struct gated *f = *state;
	accel_buffer *source = test_buffer(f->device, 4), *next;
	uint64_t address = accel_buffer_address(source);

	set_word(f->queue, source, 7);
	assert_ok(accel_queue_wait_fence(f->queue, f->gate, 1));
	assert_ok(accel_queue_copy(f->queue, f->word, 0, source, 0, 4));
	accel_buffer_free(source);
	assert_int_equal(test_stats(f->device).requested_bytes, 4);
	assert_ok(accel_device_release_cached_memory(f->device));
	next = test_buffer(f->device, 4);
	assert_int_not_equal(accel_buffer_address(next), address);
	set_word(f->other, next, 9);
	assert_ok(accel_queue_synchronize(f->other));
	assert_ok(accel_fence_signal(f->gate, 1));
	assert_int_equal(get_word(f->queue, f->word), 7);
	accel_buffer_free(next);
}

static void submitted_work_makes_room(void **state)
{
	struct fixture *f = *state;

	assert_ok(accel_device_set_memory_limit(f->device, 2 * MiB));
	for (uint32_t i = 0; i < 10; i++) {
		accel_buffer *buffer = test_buffer(f->device, 2 * MiB);

		set_word(f->queue, buffer, i);
		accel_buffer_free(buffer);
	}
}

static void held_work_does_not_hang_a_refusal(void **state)
{
	struct gated *f = *state;
	accel_buffer *buffer = test_buffer(f->device, 8 * MiB);

	assert_ok(accel_device_set_memory_limit(f->device, 12 * MiB));
	assert_ok(accel_queue_wait_fence(f->queue, f->gate, 1));
	set_word(f->queue, buffer, 1);
	accel_buffer_free(buffer);
	assert_refused(accel_buffer_alloc(f->device, 8 * MiB, &buffer), ACCEL_ERR_OVER_BUDGET,
		       "8.00 MiB freed but still in use");
	assert_ok(accel_fence_signal(f->gate, 1));
	assert_ok(accel_queue_synchronize(f->queue));
	accel_buffer_free(test_buffer(f->device, 8 * MiB));
}

static void uncached_memory_goes_straight_back(void **state)
{
	struct fixture *f = *state;
	accel_buffer *buffer;

	assert_ok(accel_buffer_alloc_uncached(f->device, 4 * MiB - 1, &buffer));
	assert_int_equal(test_stats(f->device).reserved_bytes, 4 * MiB);
	set_word(f->queue, buffer, 5);
	assert_int_equal(get_word(f->queue, buffer), 5);
	accel_buffer_free(buffer);
	assert_int_equal(test_stats(f->device).reserved_bytes, 0);
	assert_int_equal(test_stats(f->device).num_device_frees, 1);
}

static void a_charge_shares_the_budget(void **state)
{
	accel_device *device = ((struct fixture *)*state)->device;
	accel_buffer *buffer;

	assert_ok(accel_device_set_memory_limit(device, 8 * MiB));
	accel_buffer_free(test_buffer(device, 8 * MiB));
	assert_ok(accel_device_charge(device, 5 * MiB + 1));
	assert_int_equal(test_stats(device).requested_bytes, 5 * MiB + 1);
	assert_status(accel_buffer_alloc(device, 4 * MiB, &buffer), ACCEL_ERR_OVER_BUDGET);
	assert_refused(accel_device_charge(device, 3 * MiB), ACCEL_ERR_OVER_BUDGET,
		       "cannot charge");
	assert_status(accel_device_uncharge(device, 6 * MiB), ACCEL_ERR_INVALID);
	assert_ok(accel_device_uncharge(device, 5 * MiB + 1));
	assert_int_equal(test_stats(device).reserved_bytes, 0);
}

static accel_status count_up(void *data, size_t bytes, void *result)
{
	for (size_t i = 0; i < bytes / 2; i++)
		((uint16_t *)data)[i] = i;
	return *(accel_status *)result;
}

static void a_callback_fills_a_tensor(void **state)
{
	static const int64_t shape[] = { 2, 3 }, huge[] = { INT64_MAX, 4, 0 }, negative[] = { -1 };
	accel_status result = ACCEL_OK;
	struct fixture *f = *state;
	accel_buffer *buffer;
	uint16_t got[6];

#define filled(shape, rank)                                                                   \
	accel_buffer_alloc_filled(f->device, shape, rank, ACCEL_DTYPE_U16, count_up, &result, \
				  &buffer)
	assert_ok(filled(shape, 2));
	test_read(f->queue, got, buffer, sizeof(got));
	assert_memory_equal(got, ((uint16_t[]){ 0, 1, 2, 3, 4, 5 }), sizeof(got));
	accel_buffer_free(buffer);
	assert_ok(filled(NULL, 0));
	assert_int_equal(accel_buffer_size(buffer), 2);
	accel_buffer_free(buffer);
	assert_ok(filled(huge, 3));
	assert_int_equal(accel_buffer_size(buffer), 0);
	accel_buffer_free(buffer);
	assert_refused(filled(huge, 2), ACCEL_ERR_INVALID, "overflows");
	assert_refused(filled(negative, 1), ACCEL_ERR_INVALID, "negative");
	result = ACCEL_ERR_CANCELLED;
	assert_status(filled(shape, 2), ACCEL_ERR_CANCELLED);
}

static void a_region_can_be_imported_twice(void **state)
{
	accel_buffer *first, *second;
	struct fixture *f = *state;
	accel_region *region;
	accel_status status;

	assert_ok(accel_region_create(f->device, 5000, 0, &region));
	status = accel_buffer_from_region(f->device, region, &first);
	if (status == ACCEL_ERR_UNSUPPORTED) {
		accel_region_close(region);
		skip_because(accel_last_error());
	}
	assert_ok(status);
	assert_ok(accel_buffer_from_region(f->device, region, &second));
	assert_int_equal(accel_buffer_size(second), 5000);
	set_word(f->queue, first, 11);
	accel_buffer_free(first);
	assert_ok(accel_queue_synchronize(f->queue));
	assert_int_equal(*(uint32_t *)accel_region_data(region), 11);
	accel_region_close(region);
	assert_int_equal(get_word(f->queue, second), 11);
	assert_int_equal(test_stats(f->device).peak_reserved_bytes, 0);
	accel_buffer_free(second);
}

static void count_release(void *releases)
{
	++*(_Atomic int *)releases;
}

static void wrapped_memory_is_released_after_its_work(void **state)
{
	struct gated *f = *state;
	accel_native_buffer native;
	_Atomic int releases = 0;
	accel_buffer *wrapper;

	assert_ok(accel_buffer_native(f->word, &native, sizeof(native)));
	assert_ok(accel_buffer_wrap(f->device, &native, sizeof(native), count_release,
				    (void *)&releases, &wrapper));
	assert_int_equal(accel_buffer_address(wrapper), accel_buffer_address(f->word));
	assert_ok(accel_queue_wait_fence(f->queue, f->gate, 1));
	set_word(f->queue, wrapper, 3);
	accel_buffer_free(wrapper);
	assert_int_equal(releases, 0);
	assert_ok(accel_fence_signal(f->gate, 1));
	assert_int_equal(get_word(f->queue, f->word), 3);
	assert_int_equal(releases, 1);
	native.bytes = UINT64_MAX;
	assert_status(accel_buffer_wrap(f->device, &native, sizeof(native), NULL, NULL, &wrapper),
		      ACCEL_ERR_INVALID);
}

static void only_a_dmabuf_imports_as_one(void **state)
{
	accel_device *device = ((struct fixture *)*state)->device;
	int fd = memfd_create("plain", MFD_CLOEXEC);
	accel_buffer *buffer;

	assert_refused(accel_buffer_import_dmabuf(device, fd, &buffer), ACCEL_ERR_INVALID,
		       "not a dma-buf");
	assert_status(accel_buffer_import_dmabuf(device, -1, &buffer), ACCEL_ERR_INVALID);
	close(fd);
}

static void a_buffer_keeps_its_device_open(void **state)
{
	accel_device *device;
	accel_buffer *buffer;

	assert_ok(accel_device_open(test_device_id(), &device));
	buffer = test_buffer(device, 123);
	accel_device_close(device);
	assert_ok(accel_device_open(test_device_id(), &device));
	assert_int_equal(test_stats(device).requested_bytes, 123);
	accel_device_close(device);
	accel_buffer_free(buffer);
}

static void the_environment_sets_the_limit(void **state)
{
	accel_device *device;
	accel_status status;

	setenv("ACCEL_MEMORY_LIMIT", "lots", 1);
	assert_refused(accel_device_open(test_device_id(), &device), ACCEL_ERR_INVALID,
		       "ACCEL_MEMORY_LIMIT");
	setenv("ACCEL_MEMORY_LIMIT", " 1.5 gib\r\n", 1);
	status = accel_device_open(test_device_id(), &device);
	unsetenv("ACCEL_MEMORY_LIMIT");
	assert_ok(status);
	assert_int_equal(test_stats(device).limit_bytes, 1536 * MiB);
	accel_device_close(device);
}

/* Where the host can reach a buffer, a stamp at each end shows whether another thread had it. */
static void *churn(void *device)
{
	uint64_t random = (uintptr_t)&random, stamps[8] = { 0 };
	accel_buffer *buffers[8] = { 0 };
	bool ok = true;

	for (int i = 0; i < 2008; i++) {
		accel_buffer **buffer = &buffers[i % 8];
		uint64_t *data = accel_buffer_data(*buffer), *stamp = &stamps[i % 8];
		size_t words = accel_buffer_size(*buffer) / 8;

		ok &= !data || (data[0] == *stamp && data[words - 1] == *stamp);
		accel_buffer_free(*buffer);
		if (i >= 2000)
			continue;
		*stamp = test_random(&random);
		words = 1 + *stamp % (i % 64 ? 1000 : 300000);
		*buffer = NULL;
		ok &= !accel_buffer_alloc(device, words * 8, buffer);
		data = accel_buffer_data(*buffer);
		if (data)
			data[0] = data[words - 1] = *stamp;
		if (i % 256 == 0)
			ok &= !accel_device_release_cached_memory(device);
	}
	return ok ? device : NULL;
}

static void threads_share_the_pool(void **state)
{
	accel_device *device = ((struct fixture *)*state)->device;
	pthread_t threads[4];
	void *results[4];

	for (int i = 0; i < 4; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn, device), 0);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], &results[i]);
	for (int i = 0; i < 4; i++)
		assert_non_null(results[i]);
}

static void *open_device(void)
{
	accel_device *device;

	return accel_device_open(test_device_id(), &device) ? NULL : device;
}

static bool allocate_and_free(void *device)
{
	accel_buffer *buffers[300];

	for (size_t i = 0; i < 300; i++)
		if (accel_buffer_alloc(device, i % 100 == 1 ? i * 20000 : i * 37, &buffers[i]))
			return false;
	for (size_t i = 0; i < 300; i++)
		accel_buffer_free(buffers[i * 7 % 300]);
	return true;
}

/* It runs first: a child cannot use a vendor's driver that its parent has started. */
static void warm_calls_make_no_system_call(void **state)
{
	assert_no_system_calls(open_device, allocate_and_free);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(warm_calls_make_no_system_call),
		cmocka_unit_test(the_environment_sets_the_limit),
		cmocka_unit_test(a_buffer_keeps_its_device_open),
		device_test(counters_are_exact),
		device_test(an_empty_buffer_is_valid),
		device_test(absurd_sizes_are_refused),
		device_test(releasing_the_cache_spares_live_contents),
		device_test(a_refusal_changes_nothing),
		gated_test(a_buffer_in_use_is_not_reused),
		device_test(submitted_work_makes_room),
		gated_test(held_work_does_not_hang_a_refusal),
		device_test(uncached_memory_goes_straight_back),
		device_test(a_charge_shares_the_budget),
		device_test(a_callback_fills_a_tensor),
		device_test(a_region_can_be_imported_twice),
		gated_test(wrapped_memory_is_released_after_its_work),
		device_test(only_a_dmabuf_imports_as_one),
		device_test(threads_share_the_pool),
	};

	return run_tap(tests);
}
