// SPDX-License-Identifier: MIT
#include "replay.h"

const struct model_trace model_traces[] = {
	{ "gpt2-decode", 852533168, 1.205, 1.068 },
	{ "resnet50-batches", 764766280, 3.244, 1.152 },
	{ "bert-train", 7405590400, 1.625, 1.004 },
	{ "model-swap", 3875496016, 1.069, 1.010 },
};

struct trace model_trace_load(const struct model_trace *model)
{
	struct trace trace;
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s.trace", TRACE_DIR, model->name);
	if (!trace_load(path, &trace))
		fail_msg("%s: %s", path, trace.error);
	assert_int_equal(trace.peak_live_bytes, model->peak_live_bytes);
	return trace;
}

accel_memory_stats replay(accel_device *device, const struct trace *trace)
{
	accel_buffer **buffers = calloc(trace->num_slots, sizeof(*buffers));
	accel_memory_stats stats;

	assert_non_null(buffers);
	assert_ok(accel_device_reset_peak_memory_stats(device));
	for (const struct trace_event *event = trace->events;
	     event < trace->events + trace->num_events; event++) {
		if (event->bytes != TRACE_FREE) {
			assert_ok(accel_buffer_alloc(device, event->bytes, &buffers[event->slot]));
			continue;
		}
		accel_buffer_free(buffers[event->slot]);
		buffers[event->slot] = NULL;
	}
	for (size_t i = 0; i < trace->num_slots; i++)
		accel_buffer_free(buffers[i]);
	free(buffers);
	stats = test_stats(device);
	assert_int_equal(stats.peak_requested_bytes, trace->peak_live_bytes);
	return stats;
}

void check_trace_fits(accel_device *device, const struct trace *trace, double headroom)
{
	uint64_t limit = trace->peak_live_bytes * headroom;

	assert_ok(accel_device_release_cached_memory(device));
	assert_ok(accel_device_set_memory_limit(device, limit));
	assert_in_range(replay(device, trace).peak_reserved_bytes, trace->peak_live_bytes, limit);
	assert_ok(accel_device_set_memory_limit(device, ACCEL_NO_LIMIT));
	assert_ok(accel_device_release_cached_memory(device));
}

static accel_memory_stats check_ratio(accel_device *device, const struct model_trace *model,
				      const struct trace *trace, double ratio)
{
	accel_memory_stats stats;

	assert_ok(accel_device_release_cached_memory(device));
	stats = replay(device, trace);
	print_message("# %s: reserved / live is %.3f\n", model->name,
		      (double)stats.peak_reserved_bytes / trace->peak_live_bytes);
	assert_in_range(stats.peak_reserved_bytes, trace->peak_live_bytes,
			trace->peak_live_bytes * ratio);
	return stats;
}

void check_trace_on_pages(accel_device *device, const struct model_trace *model)
{
	struct trace trace = model_trace_load(model);
	accel_memory_stats first, second;

	first = check_ratio(device, model, &trace, model->pytorch_expandable + 0.01);
	second = replay(device, &trace);
	assert_int_equal(second.num_device_allocs, first.num_device_allocs);
	assert_int_equal(second.num_device_frees, first.num_device_frees);
	check_trace_fits(device, &trace, 1.02);
	trace_free(&trace);
}

void check_trace_on_blocks(accel_device *device, const struct model_trace *model)
{
	struct trace trace = model_trace_load(model);

	check_ratio(device, model, &trace, model->pytorch_default);
	check_trace_fits(device, &trace, 1.15);
	trace_free(&trace);
}
