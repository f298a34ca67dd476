// SPDX-License-Identifier: MIT
#include "gated.h"

#include <unistd.h>

static accel_event *new_event(struct gated *g, uint32_t flags)
{
	accel_event *event;

	assert_ok(accel_event_create(g->device, flags, &event));
	return event;
}

static void an_unrecorded_event_is_complete(void **state)
{
	struct gated *g = *state;
	accel_event *event = new_event(g, 0);
	int64_t ns;

	assert_ok(accel_event_wait(event, 0));
	assert_ok(accel_queue_wait_event(g->queue, event));
	assert_ok(accel_queue_synchronize(g->queue));
	assert_status(accel_event_wait(event, -1), ACCEL_ERR_INVALID);
	assert_status(accel_event_elapsed(event, event, &ns), ACCEL_ERR_INVALID);
	assert_status(accel_event_create(g->device, 2, &event), ACCEL_ERR_INVALID);
	accel_event_destroy(event);
}

static void an_event_ends_with_the_work_before_it(void **state)
{
	struct gated *g = *state;
	accel_event *event = new_event(g, 0);
	int64_t deadline = test_now() + PATIENCE;
	uint32_t got = 0;

	assert_ok(accel_queue_wait_fence(g->queue, g->gate, 1));
	set_word(g->queue, g->word, 5);
	assert_ok(accel_queue_read(g->queue, &got, g->word, 0, 4));
	assert_ok(accel_queue_record_event(g->queue, event));
	assert_ok(accel_queue_wait_fence(g->queue, g->gate, 2));
	assert_status(accel_event_wait(event, 0), ACCEL_ERR_TIMEOUT);
	assert_status(accel_event_wait(event, 2 * MS), ACCEL_ERR_TIMEOUT);
	assert_ok(accel_fence_signal(g->gate, 1));
	while (accel_event_wait(event, 0) && test_now() < deadline)
		usleep(100);
	assert_int_equal(got, 5);
	accel_event_destroy(event);
}

static void a_queue_binds_to_the_current_record(void **state)
{
	struct gated *g = *state;
	accel_event *event = new_event(g, 0);

	assert_ok(accel_queue_wait_fence(g->queue, g->gate, 1));
	set_word(g->queue, g->word, 1);
	assert_ok(accel_queue_record_event(g->queue, event));
	assert_ok(accel_queue_wait_event(g->queue, event));
	assert_ok(accel_queue_wait_event(g->other, event));
	assert_ok(accel_queue_wait_fence(g->queue, g->gate, 2));
	assert_ok(accel_queue_record_event(g->queue, event));
	assert_ok(accel_fence_signal(g->gate, 1));
	assert_int_equal(get_word(g->other, g->word), 1);
	assert_status(accel_event_wait(event, 0), ACCEL_ERR_TIMEOUT);
	assert_ok(accel_fence_signal(g->gate, 2));
	assert_ok(accel_event_wait(event, PATIENCE));
	accel_event_destroy(event);
}

static void an_error_reaches_later_events_only(void **state)
{
	struct gated *g = *state;
	accel_event *before = new_event(g, 0), *after = new_event(g, ACCEL_EVENT_TIMED);

	set_word(g->queue, g->word, 1);
	assert_ok(accel_queue_record_event(g->queue, before));
	assert_ok(accel_queue_wait_fence(g->queue, g->gate, 1));
	assert_ok(accel_queue_record_event(g->queue, after));
	assert_ok(accel_queue_wait_event(g->other, after));
	assert_ok(accel_fence_fail(g->gate, ACCEL_ERR_NO_MEMORY));
	assert_status(accel_queue_synchronize(g->other), ACCEL_ERR_NO_MEMORY);
	assert_ok(accel_queue_reset(g->queue));
	assert_refused(accel_event_wait(after, PATIENCE), ACCEL_ERR_NO_MEMORY, "queue has failed");
	assert_ok(accel_event_wait(before, PATIENCE));
	accel_event_destroy(before);
	accel_event_destroy(after);
}

static void cancel_ends_a_wait_for_an_event(void **state)
{
	struct gated *g = *state;
	accel_event *event = new_event(g, 0);

	assert_ok(accel_queue_wait_fence(g->queue, g->gate, 1));
	assert_ok(accel_queue_record_event(g->queue, event));
	assert_ok(accel_queue_wait_event(g->other, event));
	accel_event_destroy(event);
	usleep(20000);
	assert_ok(accel_queue_cancel(g->other));
	assert_status(accel_queue_synchronize(g->other), ACCEL_ERR_CANCELLED);
	assert_ok(accel_fence_signal(g->gate, 1));
	assert_ok(accel_queue_synchronize(g->queue));
}

static accel_status nap(void *data)
{
	usleep(20000);
	return ACCEL_OK;
}

static void timed_events_give_the_time_between_them(void **state)
{
	struct gated *g = *state;
	accel_event *start = new_event(g, ACCEL_EVENT_TIMED),
		    *end = new_event(g, ACCEL_EVENT_TIMED);
	int64_t began = test_now(), ns = 0;

	assert_ok(accel_queue_record_event(g->queue, start));
	assert_ok(accel_queue_callback(g->queue, nap, NULL));
	assert_ok(accel_queue_record_event(g->queue, end));
	assert_ok(accel_event_elapsed(start, end, &ns));
	assert_in_range(ns, 19 * MS, test_now() - began + MS);
	accel_event_destroy(start);
	accel_event_destroy(end);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gated_test(an_unrecorded_event_is_complete),
		gated_test(an_event_ends_with_the_work_before_it),
		gated_test(a_queue_binds_to_the_current_record),
		gated_test(an_error_reaches_later_events_only),
		gated_test(cancel_ends_a_wait_for_an_event),
		gated_test(timed_events_give_the_time_between_them),
	};

	return run_tap(tests);
}
