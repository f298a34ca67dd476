/* SPDX-License-Identifier: MIT */
#ifndef ACCELCTL_REPLAY_PLOT_H
#define ACCELCTL_REPLAY_PLOT_H

#include <stdint.h>
#include <stdio.h>

#define PLOT_MAX_SAMPLES 840 /* one for each pixel */

/* The highest figures during a stretch of events. */
struct sample {
	uint64_t live, reserved;
};

struct plot {
	const char *title; /* any bytes */
	const struct sample *samples; /* of equal stretches */
	size_t num_samples;
	struct sample peak;
	uint64_t num_events;
	uint64_t limit;
};

void plot_write(FILE *out, const struct plot *plot);

#endif
