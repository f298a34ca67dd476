// SPDX-License-Identifier: MIT
/* Threads race every queue operation against cancels and resets. Nothing may hang or be left. */
#include "gated.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 3
#define STEPS 1500
#define BYTES (300 * 1024)

static struct gated *g;
static accel_event *events[2];
static atomic_int unexpected;

static void note(accel_status status)
{
	if (status && status != ACCEL_ERR_CANCELLED && status != ACCEL_ERR_TIMEOUT)
		unexpected = status;
}

static accel_status nothing(void *data)
{
	return ACCEL_OK;
}

static void use_fresh_buffer(accel_queue *queue, uint64_t dice)
{
	static const char zeros[BYTES];
	size_t bytes = dice % 16 ? 64 : BYTES;
	accel_buffer *buffer = NULL;

	note(accel_buffer_alloc(g->device, bytes, &buffer));
	note(accel_queue_write(queue, buffer, 0, zeros, bytes));
	note(accel_queue_fill(queue, buffer, 1, 8, "x", 1));
	accel_buffer_free(buffer);
}

/* Whatever befalls the queues, a fence that they were to signal ends up reached or failed. */
static void hand_over(accel_queue *from, accel_queue *to)
{
	accel_fence *fence = NULL;

	note(accel_fence_create(g->device, &fence));
	note(accel_queue_signal_fence(from, fence, 1));
	note(accel_queue_wait_fence(to, fence, 1));
	accel_fence_close(fence);
}

static void step(uint64_t *seed)
{
	bool first = test_random(seed) % 2;
	accel_queue *queue = first ? g->queue : g->other, *other = first ? g->other : g->queue;
	accel_event *event = events[test_random(seed) % 2];
	unsigned int dice = test_random(seed) % 32;

	if (dice == 0)
		note(accel_queue_cancel(queue));
	else if (dice < 5)
		note(accel_queue_reset(queue));
	else if (dice < 7)
		note(dice == 5 ? accel_queue_synchronize(queue) :
				 accel_device_synchronize(g->device));
	else if (dice < 11)
		note(accel_queue_record_event(queue, event));
	else if (dice < 14)
		note(accel_queue_wait_event(queue, event));
	else if (dice < 17)
		note(accel_event_wait(event, dice == 14 ? ACCEL_FOREVER : (dice - 15) * 20000));
	else if (dice < 19)
		note(accel_queue_callback(queue, nothing, NULL));
	else if (dice < 22)
		hand_over(queue, other);
	else
		use_fresh_buffer(queue, test_random(seed));
}

static void *churn(void *seed)
{
	for (int i = 0; i < STEPS; i++)
		step(seed);
	return NULL;
}

static void queues_survive_racing_cancels(void **state)
{
	uint64_t seeds[THREADS];
	pthread_t threads[THREADS];

	g = *state;
	assert_ok(accel_event_create(g->device, 0, &events[0]));
	assert_ok(accel_event_create(g->device, ACCEL_EVENT_TIMED, &events[1]));
	for (int i = 0; i < THREADS; i++) {
		seeds[i] = i;
		assert_int_equal(pthread_create(&threads[i], NULL, churn, &seeds[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(unexpected, ACCEL_OK);

	accel_device_synchronize(g->device);
	assert_ok(accel_queue_reset(g->queue));
	set_word(g->queue, g->word, 7);
	assert_int_equal(get_word(g->queue, g->word), 7);
	accel_event_destroy(events[0]);
	accel_event_destroy(events[1]);
	accel_buffer_free(g->word);
	g->word = NULL;
	assert_ok(accel_device_release_cached_memory(g->device));
	assert_int_equal(test_stats(g->device).reserved_bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gated_test(queues_survive_racing_cancels),
	};

	return run_tap(tests);
}
