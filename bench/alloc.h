/* SPDX-License-Identifier: MIT */
/* The loop that times an allocator on a trace; inlined, so that each pays for its own calls alone.
 */
#ifndef BENCH_ALLOC_H
#define BENCH_ALLOC_H

#include "harness.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "trace.h"

#define ALIGNMENT 256

struct workload {
	struct trace trace; /* frees all that it allocates */
	void **slots;
	void *allocator;
};

static inline __attribute__((always_inline)) double time_pairs(
	const struct workload *workload, void *(*allocate)(void *allocator, size_t bytes),
	void (*release)(void *allocator, void *handle))
{
	const struct trace_event *event = workload->trace.events;
	const struct trace_event *end = event + workload->trace.num_events;
	void *allocator = workload->allocator, **slots = workload->slots;
	int64_t start = bench_now();

	for (; event < end; event++) {
		if (event->bytes == TRACE_FREE)
			release(allocator, slots[event->slot]);
		else
			slots[event->slot] = allocate(allocator, event->bytes);
	}
	return (bench_now() - start) * 2.0 / workload->trace.num_events;
}

/* Each gives the allocator for a workload, or NULL if there is no Vulkan device. */
void *vma_create(void);
void *vma_create_virtual(void);
double vma_sample(void *workload);
double vma_sample_virtual(void *workload);

#ifdef __cplusplus
}
#endif

#endif
