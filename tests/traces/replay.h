/* SPDX-License-Identifier: MIT */
/* The figures that the pool is held to on a model's trace. */
#ifndef TESTS_TRACES_REPLAY_H
#define TESTS_TRACES_REPLAY_H

#include "support.h"
#include "trace.h"

struct model_trace {
	const char *name;
	uint64_t peak_live_bytes;
	double pytorch_default, pytorch_expandable; /* peak reserved over peak live */
};

#define NUM_MODEL_TRACES 4
extern const struct model_trace model_traces[NUM_MODEL_TRACES];

struct trace model_trace_load(const struct model_trace *model);
/* Runs the whole trace, frees what it leaves, and returns the counters. */
accel_memory_stats replay(accel_device *device, const struct trace *trace);
/* Each of these leaves the device with no cache and no limit. */
void check_trace_on_pages(accel_device *device, const struct model_trace *model);
void check_trace_on_blocks(accel_device *device, const struct model_trace *model);
void check_trace_fits(accel_device *device, const struct trace *trace, double headroom);

#endif
