// SPDX-License-Identifier: MIT
#include "cpu-peers.h"
#include "shape.h"

#include <string.h>
#include <sys/param.h>

/* Or gcc leaves the resize scalar, at a third of the speed. */
#ifndef __clang__
#pragma GCC optimize("no-tree-pre")
#endif

void openmp_empty(int threads)
{
#pragma omp parallel for num_threads(threads) schedule(static)
	for (int i = 0; i < threads; i++)
		__asm__ volatile("");
}

void openmp_saxpy(int threads, float *y, const float *x, float a, int count)
{
#pragma omp parallel for simd num_threads(threads) schedule(static)
	for (int i = 0; i < count; i++)
		y[i] = a * x[i] + y[i];
}

static float blend(uint32_t left, uint32_t right, float weight, int channel)
{
	float a = (int)(left >> 8 * channel & 0xff), b = (int)(right >> 8 * channel & 0xff);

	return (b - a) * weight + a;
}

void openmp_resize(int threads, float *planes, const uint32_t *pixels, int width, int height)
{
	const float step_x = (float)width / SIDE, step_y = (float)height / SIDE;

#pragma omp parallel for num_threads(threads) schedule(static)
	for (int row = 0; row < SIDE; row++) {
		float y = MAX((row + 0.5f) * step_y - 0.5f, 0.0f), down = y - (int)y;
		const uint32_t *above = pixels + (int)y * width;
		const uint32_t *below = pixels + MIN((int)y + 1, height - 1) * width;

#pragma omp simd
		for (int column = 0; column < SIDE; column++) {
			float x = MAX((column + 0.5f) * step_x - 0.5f, 0.0f), right = x - (int)x;
			int x0 = x, x1 = MIN(x0 + 1, width - 1);

			for (int c = 0; c < CHANNELS; c++) {
				float upper = blend(above[x0], above[x1], right, c);
				float lower = blend(below[x0], below[x1], right, c);

				planes[(c * SIDE + row) * SIDE + column] =
					((lower - upper) * down + upper) *
						(1 / (255 * CHANNEL_DEVIATION(c))) -
					CHANNEL_MEAN(c) / CHANNEL_DEVIATION(c);
			}
		}
	}
}

#ifdef HAVE_RANDOM123
#include <Random123/philox.h>

void random123_fill(int threads, uint32_t *words, size_t blocks, uint64_t seed)
{
	const philox4x32_key_t key = { { seed, seed >> 32 } };

#pragma omp parallel for num_threads(threads) schedule(static)
	for (size_t i = 0; i < blocks; i++) {
		philox4x32_ctr_t block = philox4x32(((philox4x32_ctr_t){ { i, i >> 32 } }), key);

		/* Keeps the loop scalar, which is how the library comes. */
		__asm__ volatile("");
		memcpy(words + 4 * i, &block, sizeof(block));
	}
}
#endif
