// SPDX-License-Identifier: MIT
#include "gated.h"

void set_word(accel_queue *queue, accel_buffer *buffer, uint32_t value)
{
	assert_ok(accel_queue_fill(queue, buffer, 0, 4, &value, 4));
}

uint32_t get_word(accel_queue *queue, accel_buffer *buffer)
{
	static uint32_t value;

	test_read(queue, &value, buffer, 4);
	return value;
}

int gated_setup(void **state)
{
	static struct gated g;

	fixture_setup(&g.fixture);
	g.device = ((struct fixture *)g.fixture)->device;
	g.queue = ((struct fixture *)g.fixture)->queue;
	assert_ok(accel_queue_create(g.device, 0, &g.other));
	assert_ok(accel_fence_create(g.device, &g.gate));
	assert_ok(accel_fence_create(g.device, &g.done));
	g.word = test_buffer(g.device, 4);
	set_word(g.queue, g.word, 0);
	assert_ok(accel_queue_synchronize(g.queue));
	*state = &g;
	return 0;
}

int gated_teardown(void **state)
{
	struct gated *g = *state;

	accel_queue_cancel(g->other);
	accel_queue_destroy(g->other);
	accel_fence_close(g->gate);
	accel_fence_close(g->done);
	accel_buffer_free(g->word);
	return fixture_teardown(&g->fixture);
}
