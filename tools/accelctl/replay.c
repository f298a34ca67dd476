// SPDX-License-Identifier: MIT
#include "accelctl.h"
#include "replay-plot.h"
#include "trace.h"

#include <inttypes.h>
#include <sys/stat.h>

static const char *device_name = "cpu";
static const char *plot_path;
static uint64_t limit;

struct replay {
	const char *path;
	struct trace trace;
	accel_device *device;
	accel_buffer **buffers;
	double seconds;
	accel_memory_stats stats; /* with the peaks of the whole replay */
	struct sample samples[PLOT_MAX_SAMPLES];
	size_t num_samples;
};

static int run_events(struct replay *replay, size_t first, size_t end)
{
	double start = now_seconds();

	for (size_t i = first; i < end; i++) {
		const struct trace_event *event = &replay->trace.events[i];
		accel_buffer **buffer = &replay->buffers[event->slot];

		if (event->bytes == TRACE_FREE) {
			accel_buffer_free(*buffer);
			*buffer = NULL;
		} else if (accel_buffer_alloc(replay->device, event->bytes, buffer)) {
			return failure("%s: line %" PRIu32 ": %s", replay->path, event->line,
				       accel_last_error());
		}
	}
	replay->seconds += now_seconds() - start;
	return 0;
}

/* The peaks start afresh for each sample, so that none falls between two. */
static int run_samples(struct replay *replay)
{
	size_t events = replay->trace.num_events;
	accel_memory_stats *stats = &replay->stats;

	replay->num_samples = plot_path ? MIN(MAX(events, 1), PLOT_MAX_SAMPLES) : 1;
	for (size_t i = 0; i < replay->num_samples; i++) {
		accel_memory_stats before = *stats;

		if (run_events(replay, i * events / replay->num_samples,
			       (i + 1) * events / replay->num_samples))
			return EXIT_FAILURE;
		if (accel_device_memory_stats(replay->device, stats, sizeof(*stats)) ||
		    accel_device_reset_peak_memory_stats(replay->device))
			return library_failure();
		replay->samples[i] = (struct sample){ stats->peak_requested_bytes,
						      stats->peak_reserved_bytes };
		stats->peak_requested_bytes = MAX(stats->peak_requested_bytes,
						  before.peak_requested_bytes);
		stats->peak_allocated_bytes = MAX(stats->peak_allocated_bytes,
						  before.peak_allocated_bytes);
		stats->peak_reserved_bytes = MAX(stats->peak_reserved_bytes,
						 before.peak_reserved_bytes);
	}
	return 0;
}

static int save_plot(const struct replay *replay)
{
	FILE *out = fopen(plot_path, "we");
	struct plot plot = {
		.samples = replay->samples,
		.num_samples = replay->num_samples,
		.peak = { replay->stats.peak_requested_bytes, replay->stats.peak_reserved_bytes },
		.num_events = replay->trace.num_events,
		.limit = replay->stats.limit_bytes,
	};
	char *title;
	bool failed;

	if (!out)
		return failure("cannot write %s: %m", plot_path);
	plot.title = title = format_text("%s on %s", basename(replay->path),
					 ID_TEXT(accel_device_get_id(replay->device)));
	plot_write(out, &plot);
	free(title);
	failed = ferror(out);
	return fclose(out) || failed ? failure("cannot write %s: %m", plot_path) : 0;
}

static void print_json(const struct replay *replay)
{
	const accel_memory_stats *stats = &replay->stats;
	json_object *document = json_document();

	json_add_text(document, "trace", replay->path);
	json_add_text(document, "device", ID_TEXT(accel_device_get_id(replay->device)));
	json_add_uint(document, "events", replay->trace.num_events);
	json_add_uint(document, "limit_bytes", stats->limit_bytes);
	json_add_uint(document, "peak_requested_bytes", stats->peak_requested_bytes);
	json_add_uint(document, "peak_allocated_bytes", stats->peak_allocated_bytes);
	json_add_uint(document, "peak_reserved_bytes", stats->peak_reserved_bytes);
	json_add_uint(document, "num_device_allocs", stats->num_device_allocs);
	json_add_uint(document, "num_device_frees", stats->num_device_frees);
	json_add_double(document, "seconds", replay->seconds);
	json_print(stdout, document);
}

static void print_text(const struct replay *replay)
{
	const accel_memory_stats *stats = &replay->stats;
	uint64_t live = stats->peak_requested_bytes, reserved = stats->peak_reserved_bytes;

	print_field("Device", "%s", ID_TEXT(accel_device_get_id(replay->device)));
	print_field("Events", "%" PRIu32, replay->trace.num_events);
	print_field("Peak live", "%s (%" PRIu64 " bytes)", SIZE_TEXT(live), live);
	print_field("Peak reserved", "%s (%" PRIu64 " bytes)", SIZE_TEXT(reserved), reserved);
	if (live)
		print_field("Reserved / live", "%.3f", (double)reserved / live);
	print_field("Driver calls",
		    "%" PRIu64 " (%" PRIu64 " to take memory, %" PRIu64 " to return it)",
		    stats->num_device_allocs + stats->num_device_frees, stats->num_device_allocs,
		    stats->num_device_frees);
	print_field("Time", "%.3f ms", replay->seconds * 1e3);
}

static int run_on_device(struct replay *replay)
{
	accel_device_properties properties;
	int status = 0;

	if (device_resolve(device_name, &properties) ||
	    accel_device_open(properties.id, &replay->device))
		return library_failure();
	replay->buffers = must(calloc(replay->trace.num_slots + 1, sizeof(*replay->buffers)));
	if (option_given(&limit) && accel_device_set_memory_limit(replay->device, limit))
		status = library_failure();
	if (!status)
		status = run_samples(replay);
	if (!status && plot_path)
		status = save_plot(replay);
	if (!status)
		(json_output ? print_json : print_text)(replay);

	for (size_t i = 0; i < replay->trace.num_slots; i++)
		accel_buffer_free(replay->buffers[i]);
	free(replay->buffers);
	accel_device_close(replay->device);
	return status;
}

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static int replay_trace(char **operands)
{
	struct replay replay = { .path = operands[0] };
	int status;

	if (same_file(replay.path, plot_path))
		return usage_error("--plot would overwrite the trace %s", replay.path);
	/* It may still be set from the recording. */
	if (same_file(replay.path, getenv("ACCEL_TRACE")))
		unsetenv("ACCEL_TRACE");
	if (strcmp(replay.path, "-") == 0 ? !trace_read(stdin, &replay.trace) :
					    !trace_load(replay.path, &replay.trace))
		return failure("%s: %s", replay.path, replay.trace.error);
	status = run_on_device(&replay);
	trace_free(&replay.trace);
	return status;
}

const struct command replay_command = {
	.name = "replay",
	.operands = "TRACE",
	.summary = "Run an allocation trace through the memory pool",
	.details =
		"TRACE, or - for standard input, has \"a ID BYTES\" or \"f ID\" on each line, as\n"
		"ACCEL_TRACE=FILE records it; # starts a comment. It may hold 10,000,000 events\n"
		"and 256 MiB. The memory is never touched.",
	.options =
		(const struct cli_option[]){
			{ "device", OPTION_TEXT, &device_name, "DEVICE", "an id or a name (cpu)" },
			{ "limit", OPTION_SIZE, &limit, "SIZE",
			  "the most that the pool may reserve" },
			{ "plot", OPTION_TEXT, &plot_path, "FILE.svg",
			  "draw live and reserved bytes over time" },
			JSON_OPTION,
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = replay_trace,
};
