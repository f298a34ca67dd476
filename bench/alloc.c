// SPDX-License-Identifier: MIT
/* Allocating and freeing. Each time is that of one pair of calls. */
#include "alloc.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_JEMALLOC
#include <jemalloc/jemalloc.h>
#endif
#ifdef HAVE_MIMALLOC
#include <mimalloc.h>
#endif

#define FEW 1000
#define MANY 1000000
#define THREAD_PASSES 4

static const char *const trace_names[] = { "gpt2-decode", "resnet50-batches", "bert-train",
					   "model-swap" };

static accel_device *device;

static inline void *pool_allocate(void *allocator, size_t bytes)
{
	accel_buffer *buffer;
	accel_status status = accel_buffer_alloc(allocator, bytes, &buffer);

	if (status)
		bench_check(status);
	return buffer;
}

static inline void pool_release(void *allocator, void *handle)
{
	accel_buffer_free(handle);
}

static double pool_sample(void *workload)
{
	return time_pairs(workload, pool_allocate, pool_release);
}

#ifdef HAVE_JEMALLOC
/* Like the pool, the peers keep what they have had, and never wait for the kernel again. */
const char *malloc_conf = "dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0";

static inline void *jemalloc_allocate(void *allocator, size_t bytes)
{
	return mallocx(bytes, MALLOCX_ALIGN(ALIGNMENT));
}

static inline void jemalloc_release(void *allocator, void *handle)
{
	dallocx(handle, 0);
}

static double jemalloc_sample(void *workload)
{
	return time_pairs(workload, jemalloc_allocate, jemalloc_release);
}
#endif

#ifdef HAVE_MIMALLOC
static inline void *mimalloc_allocate(void *allocator, size_t bytes)
{
	return mi_malloc_aligned(bytes, ALIGNMENT);
}

static inline void mimalloc_release(void *allocator, void *handle)
{
	mi_free(handle);
}

static double mimalloc_sample(void *workload)
{
	static bool tuned;

	if (!tuned) {
		mi_option_disable(mi_option_allow_decommit);
		mi_reserve_os_memory(16ull << 30, true, false);
		tuned = true;
	}
	return time_pairs(workload, mimalloc_allocate, mimalloc_release);
}
#endif

static void *must(void *allocation)
{
	if (!allocation)
		abort();
	return allocation;
}

/* Adds a free for each buffer that the trace leaves. */
static struct workload workload_load(const char *directory, const char *name)
{
	struct workload workload = { .allocator = device };
	struct trace *trace = &workload.trace;
	char path[4096];

	snprintf(path, sizeof(path), "%s/%s.trace", directory, name);
	if (!trace_load(path, trace)) {
		fprintf(stderr, "%s: %s\n", path, trace->error);
		exit(EXIT_FAILURE);
	}
	workload.slots = must(calloc(trace->num_slots, sizeof(*workload.slots)));
	trace->events = must(reallocarray(trace->events, trace->num_events + trace->num_slots,
					  sizeof(*trace->events)));
	for (struct trace_event *event = trace->events; event < trace->events + trace->num_events;
	     event++)
		workload.slots[event->slot] = event->bytes == TRACE_FREE ? NULL : event;
	for (uint32_t slot = 0; slot < trace->num_slots; slot++)
		if (workload.slots[slot])
			trace->events[trace->num_events++] = (struct trace_event){ TRACE_FREE,
										   slot };
	return workload;
}

static void against_allocators(struct workload *workload, const char *work)
{
	struct contestant contestants[4] = { { "libaccel", pool_sample, workload } };
	size_t count = 1;
#ifdef HAVE_VMA
	static void *vma;
	struct workload on_vma = *workload;

	on_vma.allocator = vma = vma ?: vma_create();
	if (vma)
		contestants[count++] = (struct contestant){ "VMA", vma_sample, &on_vma };
#endif
#ifdef HAVE_MIMALLOC
	contestants[count++] = (struct contestant){ "mimalloc", mimalloc_sample, workload };
#endif
#ifdef HAVE_JEMALLOC
	contestants[count++] = (struct contestant){ "jemalloc", jemalloc_sample, workload };
#endif
	if (count > 1)
		bench_run(&(struct contest){ work, 0.2, 20, 2 }, contestants, count);
	else
		bench_skip(work, "none of VMA, mimalloc and jemalloc is installed");
}

static void against_virtual_block(struct workload *workload, const char *work)
{
#ifdef HAVE_VMA
	struct workload on_block = { workload->trace, workload->slots, vma_create_virtual() };
	const struct contestant contestants[] = {
		{ "libaccel", pool_sample, workload },
		{ "VMA virtual block", vma_sample_virtual, &on_block },
	};

	bench_run(&(struct contest){ work, 1, 50, 4 }, contestants, 2);
#else
	bench_skip(work, "VMA is not installed");
#endif
}

static void *run_passes(void *workload)
{
	for (int i = 0; i < THREAD_PASSES; i++)
		pool_sample(workload);
	return NULL;
}

static double two_threads_sample(void *data)
{
	struct workload *workloads = data;
	int64_t start = bench_now();
	pthread_t thread;

	if (pthread_create(&thread, NULL, run_passes, &workloads[1]))
		abort();
	run_passes(&workloads[0]);
	pthread_join(thread, NULL);
	return (double)(bench_now() - start) / THREAD_PASSES / workloads->trace.num_events;
}

static void against_one_thread(struct workload *workload, const char *work)
{
	struct workload pair[] = { *workload, *workload };
	const struct contestant contestants[] = {
		{ "two threads", two_threads_sample, pair },
		{ "one thread", pool_sample, workload },
	};

	pair[1].slots = must(calloc(workload->trace.num_slots, sizeof(*workload->slots)));
	bench_run(&(struct contest){ work, 1 / 0.7, 30, 2 }, contestants, 2);
	free(pair[1].slots);
}

static void run_trace(const char *directory, const char *name)
{
	static const struct {
		const char *prefix;
		void (*run)(struct workload *workload, const char *work);
		double room; /* in peak live bytes */
	} rows[] = {
		{ "allocate and free", against_allocators, 1.25 },
		{ "allocate and free, bookkeeping", against_virtual_block, 1.25 },
		{ "allocate and free, two threads", against_one_thread, 2.5 },
	};
	struct workload workload = workload_load(directory, name);
	accel_memory_stats stats;
	char work[96];

	bench_check(accel_device_memory_stats(device, &stats, sizeof(stats)));
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++) {
		snprintf(work, sizeof(work), "%s: %s", rows[i].prefix, name);
		if (!bench_wants(work))
			continue;
		if (workload.trace.peak_live_bytes * rows[i].room > stats.total_bytes)
			bench_skip(work, "the trace does not fit the device");
		else
			rows[i].run(&workload, work);
	}
	bench_check(accel_device_release_cached_memory(device));
	trace_free(&workload.trace);
	free(workload.slots);
}

static size_t host_bytes(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

struct crowd {
	struct workload *workload;
	accel_buffer **buffers;
	size_t count;
	double host_bytes; /* for each buffer, the first time */
};

/* Every eighth of the crowd is freed again, so that the free lists are long too. */
static double crowd_sample(void *data)
{
	struct crowd *crowd = data;
	size_t total = crowd->count / 7 * 8, before = host_bytes();
	double ns;

	for (size_t i = 0; i < total; i++)
		crowd->buffers[i] = pool_allocate(device, 1 + i * 2654435761u % 1000);
	if (!crowd->host_bytes)
		crowd->host_bytes = (double)(host_bytes() - before) / total;
	for (size_t i = 0; i < total; i += 8)
		accel_buffer_free(crowd->buffers[i]);
	pool_sample(crowd->workload);
	ns = pool_sample(crowd->workload);
	for (size_t i = 0; i < total; i++)
		if (i % 8)
			accel_buffer_free(crowd->buffers[i]);
	return ns;
}

static void run_crowds(const char *directory)
{
	static const char work[] = "allocate and free among 1,000,000 live buffers";
	struct workload workload = workload_load(directory, trace_names[0]);
	accel_buffer **buffers = must(calloc(MANY / 7 * 8, sizeof(*buffers)));
	struct crowd many = { &workload, buffers, MANY }, few = { &workload, buffers, FEW };
	const struct contestant contestants[] = {
		{ "1,000,000", crowd_sample, &many },
		{ "1,000", crowd_sample, &few },
	};

	if (bench_wants(work)) {
		bench_run(&(struct contest){ work, 1.25, 10, 1 }, contestants, 2);
		bench_figure("host memory for each live buffer", many.host_bytes, "bytes");
	}
	free(buffers);
	trace_free(&workload.trace);
	free(workload.slots);
}

int main(int argc, char **argv)
{
	struct bench_options options = bench_start(argc, argv);

	bench_check(accel_device_open(options.device, &device));
	for (size_t i = 0; i < sizeof(trace_names) / sizeof(trace_names[0]); i++)
		run_trace(options.traces, trace_names[i]);
	run_crowds(options.traces);
	accel_device_close(device);
	return 0;
}
