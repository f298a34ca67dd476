// SPDX-License-Identifier: MIT
#include "gated.h"

/* Each replay shifts four words up by one, and puts a fresh pair, through a kernel, beyond them. */
static accel_graph *record_shift(accel_queue *queue, accel_buffer *words, accel_buffer *scratch)
{
	static const uint32_t pair[] = { 5, 6 };
	accel_graph *graph;

	assert_ok(accel_queue_begin_graph(queue));
	assert_ok(accel_queue_copy(queue, scratch, 0, words, 0, 12));
	assert_ok(accel_queue_copy(queue, words, 4, scratch, 0, 12));
	assert_ok(accel_queue_fill(queue, words, 16, 8, pair, 8));
	assert_ok(accel_queue_fill(queue, words, 17, 1, "\x01", 1));
	assert_ok(accel_queue_end_graph(queue, &graph));
	return graph;
}

static void a_graph_runs_only_when_replayed(void **state)
{
	static const uint32_t initial[6] = { 1, 2, 3, 4 }, twice[6] = { 1, 1, 1, 2, 0x105, 6 };
	struct gated *g = *state;
	accel_buffer *words = test_buffer(g->device, 24), *scratch = test_buffer(g->device, 12);
	accel_graph *graph;
	uint32_t got[6];

	assert_ok(accel_queue_write(g->queue, words, 0, initial, 24));
	graph = record_shift(g->queue, words, scratch);
	accel_buffer_free(scratch);
	assert_int_equal(test_stats(g->device).requested_bytes, 4 + 24 + 12);
	test_read(g->queue, got, words, 24);
	assert_memory_equal(got, initial, 24);

	assert_ok(accel_queue_wait_fence(g->other, g->gate, 1));
	assert_ok(accel_queue_replay(g->other, graph));
	assert_ok(accel_queue_replay(g->other, graph));
	accel_graph_close(graph);
	assert_int_equal(test_stats(g->device).requested_bytes, 4 + 24);
	assert_ok(accel_fence_signal(g->gate, 1));
	test_read(g->other, got, words, 24);
	assert_memory_equal(got, twice, 24);
	accel_buffer_free(words);
}

static void a_replay_keeps_its_place(void **state)
{
	struct gated *g = *state;
	accel_buffer *copy = test_buffer(g->device, 4);
	uint32_t got[200];
	accel_graph *graph;

	assert_ok(accel_queue_begin_graph(g->queue));
	assert_ok(accel_queue_copy(g->queue, copy, 0, g->word, 0, 4));
	assert_ok(accel_queue_end_graph(g->queue, &graph));
	for (uint32_t i = 0; i < 200; i++) {
		set_word(g->queue, g->word, i);
		assert_ok(accel_queue_replay(g->queue, graph));
		assert_ok(accel_queue_read(g->queue, &got[i], copy, 0, 4));
	}
	assert_ok(accel_queue_synchronize(g->queue));
	for (uint32_t i = 0; i < 200; i++)
		assert_int_equal(got[i], i);
	accel_graph_close(graph);
	accel_buffer_free(copy);
}

static void a_recording_refuses_other_work(void **state)
{
	struct gated *g = *state;
	accel_graph *graph;

	assert_status(accel_queue_end_graph(g->queue, &graph), ACCEL_ERR_INVALID);
	assert_ok(accel_queue_begin_graph(g->queue));
	assert_status(accel_queue_begin_graph(g->queue), ACCEL_ERR_INVALID);
	assert_refused(accel_queue_write(g->queue, g->word, 0, "x", 1), ACCEL_ERR_INVALID, "graph");
	assert_status(accel_queue_random_u32(g->queue, g->word, 0, 1), ACCEL_ERR_INVALID);
	assert_status(accel_queue_signal_fence(g->queue, g->done, 1), ACCEL_ERR_INVALID);
	assert_ok(accel_queue_end_graph(g->queue, &graph));
	assert_ok(accel_queue_replay(g->queue, graph));
	assert_int_equal(get_word(g->queue, g->word), 0);
	accel_graph_close(graph);

	/* The queue's end drops a recording that is still open. */
	assert_ok(accel_queue_begin_graph(g->other));
	set_word(g->other, g->word, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		gated_test(a_graph_runs_only_when_replayed),
		gated_test(a_replay_keeps_its_place),
		gated_test(a_recording_refuses_other_work),
	};

	return run_tap(tests);
}
