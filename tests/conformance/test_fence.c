// SPDX-License-Identifier: MIT
/* Fences within one process, and what import refuses. */
#include "no_syscalls.h"
#include "peer.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

struct pair {
	accel_fence *owner, *imported;
};

struct sleeper {
	pthread_t thread;
	atomic_int tid;
	accel_fence *fences[ACCEL_MAX_WAIT_FENCES];
	uint64_t values[ACCEL_MAX_WAIT_FENCES];
	size_t count, which;
	uint32_t flags;
	accel_status status;
};

static struct pair pair_on(accel_device *device)
{
	struct pair pair;
	int fd;

	require_ok(accel_fence_create(device, &pair.owner));
	require_ok(accel_fence_export(pair.owner, &fd));
	require(fcntl(fd, F_GETFD) == FD_CLOEXEC);
	require_ok(accel_fence_import(fd, &pair.imported));
	require(!close(fd));
	return pair;
}

static struct pair pair_open(void **state)
{
	return pair_on(((struct fixture *)*state)->device);
}

static void pair_close(struct pair pair)
{
	accel_fence_close(pair.owner);
	accel_fence_close(pair.imported);
}

static void *sleep_on_fences(void *data)
{
	struct sleeper *sleeper = data;

	sleeper->tid = gettid();
	sleeper->status = accel_fence_wait_many(sleeper->fences, sleeper->values, sleeper->count,
						sleeper->flags, ACCEL_FOREVER, &sleeper->which);
	return NULL;
}

static void sleeper_start(struct sleeper *sleeper)
{
	sleeper->tid = 0;
	assert_int_equal(pthread_create(&sleeper->thread, NULL, sleep_on_fences, sleeper), 0);
	while (!sleeper->tid)
		sched_yield();
	await_sleep(sleeper->tid);
}

static accel_status sleeper_join(struct sleeper *sleeper)
{
	struct timespec deadline = { .tv_sec = time(NULL) + PATIENCE / MS / 1000 };

	assert_int_equal(pthread_timedjoin_np(sleeper->thread, NULL, &deadline), 0);
	return sleeper->status;
}

static void values_only_rise(void **state)
{
	struct pair pair = pair_open(state);

	assert_int_equal(accel_fence_value(pair.imported), 0);
	assert_ok(accel_fence_wait(pair.imported, 0, 0));
	assert_ok(accel_fence_signal(pair.owner, 5));
	assert_ok(accel_fence_signal(pair.owner, 5));
	assert_refused(accel_fence_signal(pair.owner, 4), ACCEL_ERR_INVALID, "is at 5");
	assert_int_equal(accel_fence_value(pair.imported), 5);
	assert_ok(accel_fence_wait(pair.imported, 3, 0));
	assert_status(accel_fence_wait(pair.imported, 6, 0), ACCEL_ERR_TIMEOUT);
	assert_status(accel_fence_wait(pair.imported, UINT64_MAX, 1), ACCEL_ERR_TIMEOUT);
	assert_ok(accel_fence_signal(pair.owner, UINT64_MAX));
	assert_ok(accel_fence_wait(pair.imported, UINT64_MAX, 0));
	pair_close(pair);
}

static void a_timeout_is_never_early(void **state)
{
	struct pair pair = pair_open(state);
	int64_t start = test_now();

	assert_refused(accel_fence_wait(pair.imported, 1, 20 * MS), ACCEL_ERR_TIMEOUT, "is at 0");
	assert_true(test_now() - start >= 20 * MS);
	pair_close(pair);
}

static void bad_arguments_are_refused(void **state)
{
	struct pair pair = pair_open(state);
	accel_fence *fences[] = { pair.owner, NULL };
	uint64_t values[] = { 0, 0 };

	assert_status(accel_fence_signal(pair.imported, 1), ACCEL_ERR_PERMISSION);
	assert_status(accel_fence_fail(pair.imported, ACCEL_ERR_DRIVER), ACCEL_ERR_PERMISSION);
	assert_status(accel_fence_fail(pair.owner, ACCEL_OK), ACCEL_ERR_INVALID);
	assert_status(accel_fence_fail(pair.owner, (accel_status)999), ACCEL_ERR_INVALID);
	assert_status(accel_fence_wait(pair.owner, 0, -1), ACCEL_ERR_INVALID);
	assert_status(accel_fence_wait(NULL, 0, 0), ACCEL_ERR_INVALID);
	assert_status(accel_fence_signal(NULL, 0), ACCEL_ERR_INVALID);
	assert_status(accel_fence_create(NULL, fences), ACCEL_ERR_INVALID);
	assert_status(accel_fence_export(pair.owner, NULL), ACCEL_ERR_INVALID);
	assert_status(accel_fence_arm(pair.owner, 0, NULL), ACCEL_ERR_INVALID);
	assert_status(accel_fence_wait_many(fences, values, 0, 0, 0, NULL), ACCEL_ERR_INVALID);
	assert_status(accel_fence_wait_many(fences, values, 2, 0, 0, NULL), ACCEL_ERR_INVALID);
	assert_status(accel_fence_wait_many(fences, values, 1, 2, 0, NULL), ACCEL_ERR_INVALID);
	assert_refused(accel_fence_wait_many(fences, values, 65, 0, 0, NULL), ACCEL_ERR_INVALID,
		       "64");
	assert_int_equal(accel_fence_value(NULL), 0);
	accel_fence_close(NULL);
	assert_ok(accel_fence_signal(pair.owner, 1));
	pair_close(pair);
}

static void a_failure_freezes_the_value(void **state)
{
	struct pair pair = pair_open(state);
	struct sleeper sleeper = { .fences = { pair.imported }, .values = { 3 }, .count = 1 };

	assert_ok(accel_fence_signal(pair.owner, 2));
	sleeper_start(&sleeper);
	assert_ok(accel_fence_fail(pair.owner, ACCEL_ERR_CANCELLED));
	assert_int_equal(sleeper_join(&sleeper), ACCEL_ERR_CANCELLED);
	assert_ok(accel_fence_fail(pair.owner, ACCEL_ERR_DRIVER));
	assert_status(accel_fence_signal(pair.owner, 3), ACCEL_ERR_CANCELLED);
	accel_fence_close(pair.owner);
	assert_ok(accel_fence_wait(pair.imported, 2, 0));
	assert_refused(accel_fence_wait(pair.imported, 3, 0), ACCEL_ERR_CANCELLED, "failed at 2");
	accel_fence_close(pair.imported);
}

static void only_the_owners_close_ends_a_fence(void **state)
{
	struct pair pair = pair_open(state);
	accel_fence *second;
	int fd;

	assert_ok(accel_fence_export(pair.imported, &fd));
	accel_fence_close(pair.imported);
	assert_ok(accel_fence_signal(pair.owner, 1));
	assert_status(accel_fence_wait(pair.owner, 2, 0), ACCEL_ERR_TIMEOUT);
	accel_fence_close(pair.owner);
	assert_ok(accel_fence_import(fd, &second));
	assert_ok(accel_fence_wait(second, 1, 0));
	assert_status(accel_fence_wait(second, 2, ACCEL_FOREVER), ACCEL_ERR_OWNER_DEAD);
	accel_fence_close(second);
	close(fd);
}

static void each_sleeper_wakes_at_its_own_value(void **state)
{
	struct pair pair = pair_open(state);
	struct sleeper sleepers[4];

	for (int i = 3; i >= 0; i--) {
		sleepers[i] = (struct sleeper){ .fences = { i % 2 ? pair.owner : pair.imported },
						.values = { 10 * (i + 1) },
						.count = 1 };
		sleeper_start(&sleepers[i]);
	}
	for (int i = 0; i < 4; i++) {
		assert_ok(accel_fence_signal(pair.owner, 10 * (i + 1) - 1));
		await_sleep(sleepers[i].tid);
		assert_ok(accel_fence_signal(pair.owner, 10 * (i + 1)));
		assert_int_equal(sleeper_join(&sleepers[i]), ACCEL_OK);
	}
	pair_close(pair);
}

static void a_wait_takes_any_or_all_of_64(void **state)
{
	struct sleeper sleeper = { .count = ACCEL_MAX_WAIT_FENCES, .flags = ACCEL_FENCE_WAIT_ANY };
	struct pair pairs[ACCEL_MAX_WAIT_FENCES];

	for (size_t i = 0; i < sleeper.count; i++) {
		pairs[i] = pair_open(state);
		sleeper.fences[i] = pairs[i].imported;
		sleeper.values[i] = 1;
	}
	sleeper_start(&sleeper);
	assert_ok(accel_fence_signal(pairs[41].owner, 1));
	assert_int_equal(sleeper_join(&sleeper), ACCEL_OK);
	assert_int_equal(sleeper.which, 41);

	sleeper.flags = 0;
	sleeper_start(&sleeper);
	for (size_t i = 1; i < sleeper.count; i++)
		assert_ok(accel_fence_signal(pairs[i].owner, 1));
	await_sleep(sleeper.tid);
	assert_ok(accel_fence_signal(pairs[0].owner, 1));
	assert_int_equal(sleeper_join(&sleeper), ACCEL_OK);
	for (size_t i = 0; i < sleeper.count; i++)
		pair_close(pairs[i]);
}

static void a_failure_ends_a_wait_for_several(void **state)
{
	for (uint32_t flags = 0; flags <= ACCEL_FENCE_WAIT_ANY; flags++) {
		struct pair a = pair_open(state), b = pair_open(state);
		struct sleeper sleeper = { .fences = { a.imported, b.imported },
					   .values = { 1, 1 },
					   .count = 2,
					   .flags = flags };
		size_t which = 9;

		assert_status(
			accel_fence_wait_many(sleeper.fences, sleeper.values, 2, flags, MS, &which),
			ACCEL_ERR_TIMEOUT);
		assert_int_equal(which, 9);
		sleeper_start(&sleeper);
		assert_ok(accel_fence_fail(b.owner, ACCEL_ERR_DEVICE_LOST));
		assert_int_equal(sleeper_join(&sleeper), ACCEL_ERR_DEVICE_LOST);
		assert_int_equal(sleeper.which, 1);
		pair_close(a);
		pair_close(b);
	}
}

static void an_armed_fd_is_stable_and_level_triggered(void **state)
{
	struct pair pair = pair_open(state);
	int fd, again, owners;

	assert_ok(accel_fence_arm(pair.imported, 2, &fd));
	assert_ok(accel_fence_arm(pair.owner, 3, &owners));
	assert_ok(accel_fence_signal(pair.owner, 1));
	assert_false(readable(fd, 5 * MS));
	assert_ok(accel_fence_signal(pair.owner, 2));
	assert_true(readable(fd, 0));
	assert_true(readable(fd, 0));
	assert_false(readable(owners, 0));

	assert_ok(accel_fence_arm(pair.imported, 9, &again));
	assert_int_equal(again, fd);
	assert_false(readable(fd, 0));
	assert_ok(accel_fence_arm(pair.imported, 1, &again));
	assert_true(readable(fd, 0));
	assert_ok(accel_fence_arm(pair.imported, 9, &again));
	assert_ok(accel_fence_fail(pair.owner, ACCEL_ERR_DRIVER));
	assert_true(readable(fd, 0));
	assert_ok(accel_fence_arm(pair.imported, 10, &again));
	assert_true(readable(fd, 0));
	pair_close(pair);
}

#define NUM_POLLED 150

static void signal_on_request(int socket)
{
	accel_device *device = require_device(accel_cpu(ACCEL_WHOLE_MACHINE));
	accel_fence *fences[NUM_POLLED];

	for (int i = 0; i < NUM_POLLED; i++) {
		require_ok(accel_fence_create(device, &fences[i]));
		send_fence(socket, fences[i]);
	}
	for (int i = 0; i < NUM_POLLED; i++)
		require_ok(accel_fence_signal(fences[receive_number(socket)], 1));
	await_hangup(socket);
}

static void epoll_follows_many_fences_of_another_process(void **state)
{
	struct peer peer = peer_start(signal_on_request);
	int epoll = epoll_create1(EPOLL_CLOEXEC), fd;
	accel_fence *fences[NUM_POLLED];
	struct epoll_event events[2];

	for (int i = 0; i < NUM_POLLED; i++) {
		events[0] = (struct epoll_event){ .events = EPOLLIN, .data.u32 = i };
		fences[i] = receive_fence(peer.socket);
		assert_ok(accel_fence_arm(fences[i], 1, &fd));
		assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, events), 0);
	}
	for (int i = 0; i < NUM_POLLED; i++) {
		int chosen = i * 37 % NUM_POLLED;

		send_number(peer.socket, chosen);
		assert_int_equal(epoll_wait(epoll, events, 2, PATIENCE / MS), 1);
		assert_int_equal(events[0].data.u32, chosen);
		assert_ok(accel_fence_arm(fences[chosen], 2, &fd));
	}
	peer_finish(peer);
	for (int i = 0; i < NUM_POLLED; i++)
		accel_fence_close(fences[i]);
	close(epoll);
}

static void assert_not_a_fence(int fd)
{
	accel_fence *fence = NULL;

	assert_refused(accel_fence_import(fd, &fence), ACCEL_ERR_INVALID, "not a fence");
	assert_null(fence);
	assert_true(fd < 0 || !close(fd));
}

/* A memfd with the first bytes of a true fence. */
static int forge(int real, size_t bytes, int seals)
{
	int fd = memfd_create("accel-fence", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, real, 0);

	assert_true(page != MAP_FAILED);
	assert_int_equal(write(fd, page, bytes), bytes);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
	munmap(page, getpagesize());
	return fd;
}

static void import_refuses_other_files(void **state)
{
	const int sealed = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
	struct fixture *fixture = *state;
	struct pair pair = pair_open(state);
	accel_region *region;
	int fd, ends[2];

	assert_not_a_fence(-1);
	assert_not_a_fence(open("/dev/zero", O_RDWR | O_CLOEXEC));
	assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
	assert_not_a_fence(ends[0]);
	assert_not_a_fence(ends[1]);
	assert_ok(accel_region_create(fixture->device, getpagesize(), 0, &region));
	assert_ok(accel_region_export(region, &fd));
	assert_not_a_fence(fd);
	accel_region_close(region);

	assert_ok(accel_fence_export(pair.owner, &fd));
	assert_int_equal(ftruncate(fd, 0), -1);
	assert_not_a_fence(forge(fd, getpagesize(), 0));
	assert_not_a_fence(forge(fd, getpagesize(), F_SEAL_GROW | F_SEAL_SEAL));
	assert_not_a_fence(forge(fd, getpagesize(), sealed | F_SEAL_WRITE));
	assert_not_a_fence(forge(fd, 64, sealed));
	assert_not_a_fence(forge(fd, 0, sealed));
	close(fd);
	pair_close(pair);
}

static struct pair inherited;

static void use_inherited(int socket)
{
	accel_fence *fresh = receive_fence(socket);
	int fd;

	require(accel_fence_signal(inherited.owner, 7) == ACCEL_ERR_FORKED);
	require(accel_fence_wait(inherited.imported, 1, ACCEL_FOREVER) == ACCEL_ERR_FORKED);
	require(accel_fence_export(inherited.owner, &fd) == ACCEL_ERR_FORKED);
	require(accel_fence_arm(inherited.imported, 1, &fd) == ACCEL_ERR_FORKED);
	require(accel_fence_value(inherited.owner) == 0);
	pair_close(inherited);
	require_ok(accel_fence_arm(fresh, 1, &fd));
	send_number(socket, 0);
	require(readable(fd, PATIENCE));
	require_ok(accel_fence_wait(fresh, 1, 0));
}

static void a_forked_child_imports_afresh(void **state)
{
	accel_device *device = require_device(test_device_id());
	struct peer peer;
	int fd;

	inherited = pair_on(device);
	accel_device_close(device);
	assert_ok(accel_fence_arm(inherited.imported, 2, &fd));
	peer = peer_start(use_inherited);
	send_fence(peer.socket, inherited.owner);
	receive_number(peer.socket);
	assert_ok(accel_fence_signal(inherited.owner, 1));
	peer_finish(peer);
	assert_status(accel_fence_wait(inherited.imported, 2, 0), ACCEL_ERR_TIMEOUT);
	pair_close(inherited);
}

/* Someone has slept on it, and someone waits for a value far ahead. */
static void *open_used_pair(void)
{
	static struct pair pair;
	int fd;

	pair = pair_on(require_device(accel_cpu(ACCEL_WHOLE_MACHINE)));
	require(accel_fence_wait(pair.imported, 1, MS) == ACCEL_ERR_TIMEOUT);
	require_ok(accel_fence_arm(pair.imported, 1u << 30, &fd));
	return &pair;
}

static bool signal_and_poll(void *data)
{
	struct pair *pair = data;
	accel_fence *both[] = { pair->owner, pair->imported };

	for (int i = 0; i < 1000; i++) {
		uint64_t next = accel_fence_value(pair->imported) + 1, values[] = { next, next };

		if (accel_fence_wait(pair->imported, next, 0) != ACCEL_ERR_TIMEOUT ||
		    accel_fence_wait_many(both, values, 2, 0, 0, NULL) != ACCEL_ERR_TIMEOUT ||
		    accel_fence_signal(pair->owner, next) ||
		    accel_fence_wait(pair->imported, next, PATIENCE))
			return false;
	}
	return true;
}

static bool export_once(void *data)
{
	int fd;

	return !accel_fence_export(((struct pair *)data)->owner, &fd);
}

static void signalling_and_polling_make_no_system_call(void **state)
{
	assert_int_not_equal(first_system_call(open_used_pair, export_once), -1);
	assert_no_system_calls(open_used_pair, signal_and_poll);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		device_test(values_only_rise),
		device_test(a_timeout_is_never_early),
		device_test(bad_arguments_are_refused),
		device_test(a_failure_freezes_the_value),
		device_test(only_the_owners_close_ends_a_fence),
		device_test(each_sleeper_wakes_at_its_own_value),
		device_test(a_wait_takes_any_or_all_of_64),
		device_test(a_failure_ends_a_wait_for_several),
		device_test(an_armed_fd_is_stable_and_level_triggered),
		cmocka_unit_test(epoll_follows_many_fences_of_another_process),
		device_test(import_refuses_other_files),
		cmocka_unit_test(a_forked_child_imports_afresh),
		cmocka_unit_test(signalling_and_polling_make_no_system_call),
	};

	return run_tap(tests);
}
