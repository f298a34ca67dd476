/* SPDX-License-Identifier: MIT */
/* Compiled both for the host and as PTX: the interpreter must agree with the processor. */
#ifndef MIX_H
#define MIX_H

#define MIX_RESULTS 32
#define MIX_BLOCK 64

#ifndef MIX_FUNCTION
#define MIX_FUNCTION static inline
#endif

typedef unsigned long long mix_word;

MIX_FUNCTION mix_word mix_bits(float value)
{
	unsigned int bits;

	__builtin_memcpy(&bits, &value, sizeof(bits));
	return bits;
}

MIX_FUNCTION void mix(mix_word *out, mix_word x, mix_word y)
{
	unsigned int a = x, b = y;
	int s = (int)a, t = (int)b;
	float f = (float)s / 1024, g = (float)(b | 1);
	signed char table[16];

	for (int i = 0; i < 16; i++)
		table[i] = (signed char)(x >> 3 * i);
	*out++ = a * b + 7;
	*out++ = (mix_word)a * b >> 32;
	*out++ = (long long)s * t;
	*out++ = (unsigned __int128)x * y >> 64;
	*out++ = x / (y >> 20 | 1);
	*out++ = s % (t >> 16 | 2);
	*out++ = s / 7 + a / 10;
	*out++ = s >> (b & 31);
	*out++ = (long long)x >> (b & 63) ^ x << (a & 63);
	*out++ = a << 5 | a >> 27;
	*out++ = x << 7 | x >> 57;
	*out++ = a >> 9 & 0x7ff;
	*out++ = (int)(a << 4) >> 20;
	*out++ = __builtin_bswap32(a);
	*out++ = __builtin_clz(a >> (b & 31) | 1) + __builtin_popcountll(x);
	*out++ = s < t ? s : t;
	*out++ = a > b ? a : b;
	*out++ = s / 2 < 0 ? -(s / 2) : s / 2;
	*out++ = (s < 0) != (x > y) ? ~x : 3;
	*out++ = table[b & 15];
	*out++ = (short)(a + b);
	*out++ = mix_bits(f / g);
	*out++ = mix_bits(__builtin_fmaf(f, f, -g));
	*out++ = mix_bits(__builtin_sqrtf(g));
	*out++ = mix_bits(__builtin_floorf(f));
	*out++ = mix_bits(__builtin_copysignf(g, f));
	*out++ = mix_bits(__builtin_fminf(__builtin_fabsf(f), g));
	*out++ = mix_bits((float)x);
	*out++ = (int)f;
	*out++ = (mix_word)g;
	*out++ = !(f * 1024 >= g);
	*out++ = (long long)((double)s / 3);
}

#endif
