// SPDX-License-Identifier: MIT
#include "trace.h"
#include "fuzz.h"

/* Walks the events as a replay would, which trusts all of this. */
static void check_events(const struct trace *trace)
{
	uint64_t *held = calloc(trace->num_slots + 1, sizeof(*held));
	uint64_t live = 0, peak = 0;

	require(held);
	memset(held, 0xff, trace->num_slots * sizeof(*held));
	for (uint32_t i = 0; i < trace->num_events; i++) {
		const struct trace_event *event = &trace->events[i];

		require(event->slot < trace->num_slots);
		require((event->bytes == TRACE_FREE) != (held[event->slot] == TRACE_FREE));
		if (event->bytes == TRACE_FREE)
			live -= held[event->slot];
		else
			require(!__builtin_add_overflow(live, event->bytes, &live));
		held[event->slot] = event->bytes;
		peak = live > peak ? live : peak;
	}
	require(peak == trace->peak_live_bytes);
	free(held);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = fmemopen((void *)data, size, "r");
	struct trace trace;

	require(file);
	if (trace_read(file, &trace)) {
		check_events(&trace);
		trace_free(&trace);
	} else {
		require(*trace.error);
	}
	fclose(file);
	return 0;
}
