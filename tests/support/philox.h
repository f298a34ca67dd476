/* SPDX-License-Identifier: MIT */
/* Philox4x32-10 as its paper gives it, to check the generator against. */
#ifndef TESTS_PHILOX_H
#define TESTS_PHILOX_H

#include <stdint.h>

static inline void philox(uint32_t counter[4], uint64_t seed)
{
	uint32_t key[2] = { seed, seed >> 32 };

	for (int round = 0; round < 10; round++) {
		uint64_t first = 0xd2511f53ull * counter[0], second = 0xcd9e8d57ull * counter[2];

		counter[0] = (second >> 32) ^ counter[1] ^ key[0];
		counter[1] = second;
		counter[2] = (first >> 32) ^ counter[3] ^ key[1];
		counter[3] = first;
		key[0] += 0x9e3779b9;
		key[1] += 0xbb67ae85;
	}
}

/* Element nth of a call that starts at this block. */
static inline uint32_t philox_word(uint64_t seed, uint64_t first_block, uint64_t nth)
{
	uint64_t block = first_block + nth / 4;
	uint32_t counter[4] = { block, block >> 32 };

	philox(counter, seed);
	return counter[nth % 4];
}

#endif
