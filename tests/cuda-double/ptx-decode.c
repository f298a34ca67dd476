// SPDX-License-Identifier: MIT
/* Mnemonics. A modifier that would change a result and is not implemented must not be listed. */
#include <stdio.h>
#include <string.h>

#include "ptx.h"
#include "util.h"

struct word {
	const char *text;
	unsigned int value;
};

/* clang-format off */
static const struct word ops[] = {
	{ "mov", OP_MOV }, { "add", OP_ADD }, { "sub", OP_SUB }, { "mul", OP_MUL },
	{ "mad", OP_MAD }, { "div", OP_DIV }, { "rem", OP_REM }, { "neg", OP_NEG },
	{ "abs", OP_ABS }, { "min", OP_MIN }, { "max", OP_MAX }, { "and", OP_AND }, { "or", OP_OR },
	{ "xor", OP_XOR }, { "not", OP_NOT }, { "shl", OP_SHL }, { "shr", OP_SHR },
	{ "shf", OP_SHF }, { "bfe", OP_BFE }, { "bfi", OP_BFI }, { "prmt", OP_PRMT },
	{ "clz", OP_CLZ }, { "popc", OP_POPC }, { "brev", OP_BREV }, { "selp", OP_SELP },
	{ "cvta", OP_CVTA }, { "fma", OP_FMA }, { "rcp", OP_RCP }, { "sqrt", OP_SQRT },
	{ "rsqrt", OP_RSQRT }, { "ex2", OP_EX2 }, { "lg2", OP_LG2 }, { "sin", OP_SIN },
	{ "cos", OP_COS }, { "tanh", OP_TANH }, { "copysign", OP_COPYSIGN }, { "setp", OP_SETP },
	{ "cvt", OP_CVT }, { "ld", OP_LD }, { "ldu", OP_LD }, { "st", OP_ST }, { "atom", OP_ATOM },
	{ "bra", OP_BRA }, { "bar", OP_BAR }, { "barrier", OP_BAR }, { "membar", OP_FENCE },
	{ "fence", OP_FENCE }, { "ret", OP_EXIT }, { "exit", OP_EXIT }, { "trap", OP_TRAP }, { 0 },
};

static const struct word atomics[] = {
	{ "add", OP_ADD }, { "min", OP_MIN }, { "max", OP_MAX }, { "and", OP_AND }, { "or", OP_OR },
	{ "xor", OP_XOR }, { "exch", OP_EXCH }, { "cas", OP_CAS }, { "inc", OP_INC },
	{ "dec", OP_DEC }, { 0 },
};

static const struct word comparisons[] = {
	{ "lt", 1 }, { "eq", 2 }, { "le", 3 }, { "gt", 4 }, { "ne", 5 }, { "ge", 6 }, { "num", 7 },
	{ "nan", 8 }, { "ltu", 9 }, { "equ", 10 }, { "leu", 11 }, { "gtu", 12 }, { "neu", 13 },
	{ "geu", 14 }, { "lo", 1 }, { "ls", 3 }, { "hi", 4 }, { "hs", 6 }, { 0 },
};

static const struct word modifiers[] = {
	{ "hi", MOD_HI }, { "wide", MOD_WIDE }, { "l", MOD_LEFT }, { "clamp", MOD_CLAMP },
	{ "to", MOD_TO }, { "sat", MOD_SAT }, { "ftz", MOD_FTZ }, { "rni", MOD_NEAREST },
	{ "rzi", MOD_TRUNC }, { "rmi", MOD_FLOOR }, { "rpi", MOD_CEIL }, { "lo", 0 }, { "r", 0 },
	{ "wrap", 0 }, { "rn", 0 }, { "approx", 0 }, { "full", 0 }, { "uni", 0 }, { "sync", 0 },
	{ "aligned", 0 }, { "volatile", 0 }, { "nc", 0 }, { "v2", 0 }, { "v4", 0 }, { "cta", 0 },
	{ "gl", 0 }, { "gpu", 0 }, { "sys", 0 }, { "sc", 0 }, { "relaxed", 0 }, { 0 },
};

static const struct word spaces[] = {
	{ "shared", SPACE_SHARED }, { "local", SPACE_LOCAL }, { "param", SPACE_PARAM },
	{ "global", SPACE_GLOBAL }, { "const", SPACE_CONST }, { 0 },
};
/* clang-format on */

static const struct word *find(const struct word *words, const char *text)
{
	for (; text && words->text; words++)
		if (strcmp(words->text, text) == 0)
			return words;
	return NULL;
}

enum ptx_space ptx_decode_space(const char *name)
{
	const struct word *word = find(spaces, name);

	return word ? word->value : SPACE_GENERIC;
}

bool ptx_decode_type(const char *name, struct ptx_type *type)
{
	unsigned long bits;
	char *end;

	if (strcmp(name, "pred") == 0) {
		*type = (struct ptx_type){ .bits = 1 };
		return true;
	}
	if (!name[0] || !strchr("busf", name[0]))
		return false;
	bits = strtoul(name + 1, &end, 10);
	if (*end || !powerof2(bits) || bits < (name[0] == 'f' ? 32 : 8) || bits > 64)
		return false;
	*type = (struct ptx_type){ bits, name[0] == 's', name[0] == 'f' };
	return true;
}

static bool decode_modifier(const char *text, struct ptx_insn *insn)
{
	const struct word *word;

	if (ptx_decode_type(text, insn->type.bits ? &insn->source_type : &insn->type))
		return true;
	if ((word = find(spaces, text)))
		insn->space = word->value;
	else if (insn->op == OP_ATOM && (word = find(atomics, text)))
		insn->inner = word->value;
	else if ((insn->op == OP_SETP && (word = find(comparisons, text))) ||
		 (word = find(modifiers, text)))
		insn->mods |= word->value;
	return word;
}

bool ptx_decode(const char *mnemonic, struct ptx_insn *insn)
{
	char copy[64], *rest = copy;
	const struct word *word;

	snprintf(copy, sizeof(copy), "%s", mnemonic);
	word = find(ops, strsep(&rest, "."));
	if (!word)
		return false;
	insn->op = word->value;
	while (rest)
		if (!decode_modifier(strsep(&rest, "."), insn))
			return false;
	if (insn->type.is_float && insn->op < OP_FLOAT && insn->op != OP_MOV &&
	    insn->op != OP_SELP) {
		insn->inner = insn->op;
		insn->op = OP_FLOAT;
	}
	if (insn->mods & MOD_SAT && !insn->type.is_float && !insn->source_type.is_float)
		return false;
	return (insn->op < OP_FMA || insn->op >= OP_FLOAT) &&
	       (insn->type.bits || insn->op >= OP_BRA);
}
