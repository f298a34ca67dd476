/* SPDX-License-Identifier: MIT */
/* Reads an allocation trace: "a ID BYTES" or "f ID" on each line, and # starts a comment. */
#ifndef TOOLS_TRACE_H
#define TOOLS_TRACE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define TRACE_MAX_BYTES (256u << 20)
#define TRACE_MAX_EVENTS 10000000u

#define TRACE_FREE UINT64_MAX

struct trace_event {
	uint64_t bytes; /* or TRACE_FREE */
	uint32_t slot; /* stands for the ID; below num_slots */
	uint32_t line;
};

/* Every free has its allocation before it. Some allocations may never be freed. */
struct trace {
	struct trace_event *events;
	uint32_t num_events;
	uint32_t num_slots;
	uint64_t peak_live_bytes;
	char error[192]; /* may quote any bytes of the file */
};

/* On false, only error is set, and there is nothing to free. */
bool trace_read(FILE *file, struct trace *trace);
bool trace_load(const char *path, struct trace *trace);
void trace_free(struct trace *trace);

#endif
