// SPDX-License-Identifier: MIT
/* Frames to work on, and the right answer for any frame, in plain C. */
#include "pipeline.h"

#include <sys/param.h>

/* Ramps and stripes that move, so that a stale or misread frame gives other means. */
void generate_frame(struct frame *frame, uint32_t number)
{
	frame->width = GENERATED_WIDTH;
	frame->height = GENERATED_HEIGHT;
	for (uint32_t y = 0; y < GENERATED_HEIGHT; y++) {
		for (uint32_t x = 0; x < GENERATED_WIDTH; x++) {
			uint8_t pixel[4] = { x / 16 + number, y / 8 + 3 * number, x * y + number,
					     255 };

			memcpy(frame->pixels[y * GENERATED_WIDTH + x], pixel, sizeof(pixel));
		}
	}
}

/* The two pixels on either side of an output element's centre, and the weight of the second. */
struct taps {
	size_t first, second;
	double weight;
};

static struct taps taps_for(int element, int pixels)
{
	float centre = ((float)element + 0.5f) * ((float)pixels / SIDE) - 0.5f;
	int first;

	centre = MAX(centre, 0);
	first = (int)centre;
	return (struct taps){ first, MIN(first + 1, pixels - 1), centre - (float)first };
}

static double sample_row(const struct frame *frame, size_t row, struct taps x, int channel)
{
	size_t start = row * frame->width;

	return frame->pixels[start + x.first][channel] * (1 - x.weight) +
	       frame->pixels[start + x.second][channel] * x.weight;
}

void reference_means(const struct frame *frame, double means[CHANNELS])
{
	double sums[CHANNELS] = { 0 };

	for (int row = 0; row < SIDE; row++) {
		struct taps y = taps_for(row, frame->height);

		for (int column = 0; column < SIDE; column++) {
			struct taps x = taps_for(column, frame->width);

			for (int c = 0; c < CHANNELS; c++)
				sums[c] += sample_row(frame, y.first, x, c) * (1 - y.weight) +
					   sample_row(frame, y.second, x, c) * y.weight;
		}
	}
	for (int c = 0; c < CHANNELS; c++)
		means[c] = (sums[c] / (SIDE * SIDE) / 255 - CHANNEL_MEAN(c)) / CHANNEL_DEVIATION(c);
}
