/* SPDX-License-Identifier: MIT */
/* What instructions compute from their operands, as the PTX ISA manual defines it. */
#ifndef DOUBLE_PTX_MATH_H
#define DOUBLE_PTX_MATH_H

#include <float.h>
#include <math.h>

#include "ptx.h"
#include "util.h"

union float_bits {
	uint64_t u64;
	uint32_t u32;
	double f64;
	float f32;
};

static inline uint64_t low_bits(unsigned int count)
{
	return count >= 64 ? UINT64_MAX : (1ULL << count) - 1;
}

static inline uint64_t extend(uint64_t value, struct ptx_type type)
{
	unsigned int spare = 64 - type.bits;

	return type.is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) :
				value << spare >> spare;
}

static inline __int128 to_integer(uint64_t value, struct ptx_type type)
{
	value = extend(value, type);
	return type.is_signed ? (__int128)(int64_t)value : (__int128)value;
}

static inline float flush(float value, unsigned int mods)
{
	return mods & MOD_FTZ && fabsf(value) < FLT_MIN ? copysignf(0, value) : value;
}

static inline double to_float(uint64_t value, struct ptx_type type, unsigned int mods)
{
	return type.bits == 32 ? flush((union float_bits){ .u32 = value }.f32, mods) :
				 (union float_bits){ .u64 = value }.f64;
}

static inline uint64_t from_float(double value, struct ptx_type type, unsigned int mods)
{
	if (mods & MOD_SAT)
		value = fmin(fmax(value, 0), 1);
	return type.bits == 32 ? (union float_bits){ .f32 = flush((float)value, mods) }.u32 :
				 (union float_bits){ .f64 = value }.u64;
}

/* A double has enough bits that rounding twice is exact for all of these but fma. */
static inline double float_op(const struct ptx_insn *insn, double a, double b, double c)
{
	switch (insn->inner) {
	case OP_ADD:
		return a + b;
	case OP_SUB:
		return a - b;
	case OP_MUL:
		return a * b;
	case OP_MAD:
	case OP_FMA:
		return insn->type.bits == 32 ? fmaf(a, b, c) : fma(a, b, c);
	case OP_DIV:
		return a / b;
	case OP_NEG:
		return -a;
	case OP_ABS:
		return fabs(a);
	case OP_MIN:
		return fmin(a, b);
	case OP_MAX:
		return fmax(a, b);
	case OP_RCP:
		return 1 / a;
	case OP_SQRT:
		return sqrt(a);
	case OP_RSQRT:
		return 1 / sqrt(a);
	case OP_EX2:
		return exp2(a);
	case OP_LG2:
		return log2(a);
	case OP_SIN:
		return sin(a);
	case OP_COS:
		return cos(a);
	case OP_TANH:
		return tanh(a);
	default:
		return copysign(b, a);
	}
}

static inline uint64_t float_result(const struct ptx_insn *insn, uint64_t a, uint64_t b, uint64_t c)
{
	double result = float_op(insn, to_float(a, insn->type, insn->mods),
				 to_float(b, insn->type, insn->mods),
				 to_float(c, insn->type, insn->mods));

	return from_float(result, insn->type, insn->mods);
}

#define OUTCOME(a, b) \
	((a) < (b) ? MOD_LESS : (a) > (b) ? MOD_GREATER : (a) == (b) ? MOD_EQUAL : MOD_UNORDERED)

static inline unsigned int compare(const struct ptx_insn *insn, uint64_t a, uint64_t b)
{
	if (insn->type.is_float) {
		double x = to_float(a, insn->type, insn->mods);
		double y = to_float(b, insn->type, insn->mods);

		return OUTCOME(x, y);
	}
	a = extend(a, insn->type);
	b = extend(b, insn->type);
	return insn->type.is_signed ? OUTCOME((int64_t)a, (int64_t)b) : OUTCOME(a, b);
}

static inline uint64_t multiply(const struct ptx_insn *insn, uint64_t a, uint64_t b)
{
	if (!(insn->mods & (MOD_HI | MOD_WIDE)))
		return a * b;
	if (insn->type.bits == 64)
		return (unsigned __int128)to_integer(a, insn->type) * to_integer(b, insn->type) >>
		       64;
	return extend(a, insn->type) * extend(b, insn->type) >>
	       (insn->mods & MOD_HI ? insn->type.bits : 0);
}

static inline uint64_t divide(const struct ptx_insn *insn, uint64_t a, uint64_t b)
{
	__int128 x = to_integer(a, insn->type), y = to_integer(b, insn->type);

	if (!y)
		return UINT64_MAX;
	return insn->op == OP_DIV ? x / y : x % y;
}

static inline uint64_t shift_right(uint64_t value, uint32_t count, struct ptx_type type)
{
	value = extend(value, type);
	if (type.is_signed)
		return (int64_t)value >> MIN(count, 63);
	return count < 64 ? value >> count : 0;
}

static inline uint64_t funnel_shift(unsigned int mods, uint32_t low, uint32_t high, uint32_t count)
{
	uint64_t both = (uint64_t)high << 32 | low;

	count = mods & MOD_CLAMP ? MIN(count, 32) : count % 32;
	return mods & MOD_LEFT ? both << count >> 32 : both >> count;
}

static inline uint64_t extract_field(uint64_t value, uint8_t at, uint8_t length,
				     struct ptx_type type)
{
	if (!length)
		return 0;
	return extend(shift_right(value, at, type),
		      (struct ptx_type){ MIN(length, 64), type.is_signed, false });
}

static inline uint64_t insert_field(uint64_t field, uint64_t into, uint8_t at, uint8_t length)
{
	return at < 64 ? (into & ~(low_bits(length) << at)) | (field & low_bits(length)) << at :
			 into;
}

static inline uint64_t permute(uint32_t low, uint32_t high, uint32_t selectors)
{
	uint64_t both = (uint64_t)high << 32 | low, result = 0;

	for (int i = 0; i < 4; i++, selectors >>= 4) {
		uint64_t byte = both >> (selectors & 7) * 8 & 0xff;

		result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
	}
	return result;
}

static inline uint64_t leading_zeros(uint64_t value, struct ptx_type type)
{
	value = extend(value, type);
	return value ? __builtin_clzll(value) - (64 - type.bits) : type.bits;
}

static inline uint64_t reverse(uint64_t value, unsigned int bits)
{
	uint64_t result = 0;

	for (; bits; bits--, value >>= 1)
		result = result << 1 | (value & 1);
	return result;
}

static inline double round_as_asked(double value, unsigned int mods)
{
	if (mods & (MOD_FLOOR | MOD_CEIL))
		return mods & MOD_FLOOR ? floor(value) : ceil(value);
	if (mods & MOD_TRUNC)
		return trunc(value);
	return mods & MOD_NEAREST ? nearbyint(value) : value;
}

static inline uint64_t saturate(double value, struct ptx_type type)
{
	uint64_t most = low_bits(type.bits - type.is_signed);

	if (isnan(value))
		return 0;
	if (value >= (double)most)
		return most;
	if (!type.is_signed)
		return value > 0 ? (uint64_t)value : 0;
	return value < -(double)most ? ~most : (uint64_t)(int64_t)fmax(value, -0x1p63);
}

static inline uint64_t convert(const struct ptx_insn *insn, uint64_t value)
{
	struct ptx_type to = insn->type, from = insn->source_type;
	double real;

	if (from.is_float) {
		real = round_as_asked(to_float(value, from, insn->mods), insn->mods);
		return to.is_float ? from_float(real, to, insn->mods) : saturate(real, to);
	}
	value = extend(value, from);
	if (!to.is_float)
		return extend(value, to);
	if (to.bits == 32)
		real = from.is_signed ? (float)(int64_t)value : (float)value;
	else
		real = from.is_signed ? (double)(int64_t)value : (double)value;
	return from_float(real, to, insn->mods);
}

static inline uint64_t atomic_result(const struct ptx_insn *insn, uint64_t old, uint64_t a,
				     uint64_t b)
{
	unsigned int outcome = compare(insn, old, a);

	switch (insn->inner) {
	case OP_ADD:
		return insn->type.is_float ? float_result(insn, old, a, 0) : old + a;
	case OP_MIN:
		return outcome == MOD_LESS ? old : a;
	case OP_MAX:
		return outcome == MOD_GREATER ? old : a;
	case OP_AND:
		return old & a;
	case OP_OR:
		return old | a;
	case OP_XOR:
		return old ^ a;
	case OP_CAS:
		return outcome == MOD_EQUAL ? b : old;
	case OP_INC:
		return outcome == MOD_LESS ? old + 1 : 0;
	case OP_DEC:
		return !old || outcome == MOD_GREATER ? a : old - 1;
	default:
		return a;
	}
}

#endif
