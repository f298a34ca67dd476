// SPDX-License-Identifier: MIT
#define MIX_FUNCTION static inline __attribute__((device, always_inline))
#include "mix.h"

#define KERNEL extern "C" __attribute__((global)) void

__attribute__((constant)) unsigned int step = 3;

KERNEL mix_all(mix_word *out, const mix_word *in)
{
	int i = __nvvm_read_ptx_sreg_ctaid_x() * MIX_BLOCK + __nvvm_read_ptx_sreg_tid_x();

	mix(out + i * MIX_RESULTS, in[2 * i], in[2 * i + 1]);
}

/* Reverses each block's words, and adds step to *count for each of them. */
KERNEL reverse(unsigned int *words, unsigned int *count)
{
	__attribute__((shared)) unsigned int tile[MIX_BLOCK];
	int i = __nvvm_read_ptx_sreg_tid_x();

	words += __nvvm_read_ptx_sreg_ctaid_x() * MIX_BLOCK;
	tile[i] = words[i];
	__nvvm_bar_sync(0);
	words[i] = tile[MIX_BLOCK - 1 - i];
	__atomic_fetch_add(count, step, __ATOMIC_RELAXED);
}
