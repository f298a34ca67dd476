/* SPDX-License-Identifier: MIT */
#ifndef PIPELINE_H
#define PIPELINE_H

#include "stages.h"

/* image.c. A frame holds this much; the kernels count pixels in an i32. */
#define MAX_PIXELS (1 << 28)

/* How many pixels a PNG or JPEG file has. These two exit, with the reason, on a bad file. */
size_t image_pixels(const char *path);
void image_decode(const char *path, struct frame *frame, size_t max_pixels);
/* A file name with no control characters; valid until the next call. */
const char *printable(const char *path);

/* reference.c */
#define GENERATED_WIDTH 1920
#define GENERATED_HEIGHT 1080

void generate_frame(struct frame *frame, uint32_t number);
void reference_means(const struct frame *frame, double means[CHANNELS]);

/*
 * worker.c. Sends a region for a frame and the fence "done", and receives the fence "ready". For
 * each value of ready from 1 on, it sets the frame's means and signals the same value on done.
 * Cancelling ready ends it.
 */
void worker_run(int socket, const char *device_id, size_t max_pixels);

#endif
