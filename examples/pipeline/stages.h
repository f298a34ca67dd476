/* SPDX-License-Identifier: MIT */
/* The work that a device does on one frame. */
#ifndef STAGES_H
#define STAGES_H

#include "example.h"
#include "shape.h"

/* What a region holds. */
struct frame {
	int32_t width, height;
	float means[CHANNELS];
	_Alignas(256) uint8_t pixels[][4]; /* RGBA; alpha is ignored */
};

static inline size_t frame_bytes(size_t pixels)
{
	return sizeof(struct frame) + 4 * pixels;
}

struct stages {
	struct frame *frame;
	bool zero_copy; /* then mirror is the region itself */
	accel_buffer *mirror;
	accel_buffer *planes, *band_sums;
	accel_kernel *resize, *sum_rows;
	accel_queue *queue;
};

void stages_open(struct stages *stages, accel_device *device, accel_region *region);
/* Only queues the resize of what the mirror holds into planes. */
void stages_resize(struct stages *stages);
/* Sets the frame's means. */
void stages_run(struct stages *stages);
void stages_close(struct stages *stages);

#endif
