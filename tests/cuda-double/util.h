/* SPDX-License-Identifier: MIT */
#ifndef DOUBLE_UTIL_H
#define DOUBLE_UTIL_H

#include <stdlib.h>
#include <sys/param.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* What fresh memory holds, since a GPU promises no zeroes. */
#define POISON 0xa5

/* The double fails only where a test tells it to. */
static inline void *must(void *allocated)
{
	if (!allocated)
		abort();
	return allocated;
}

static inline void *zalloc(size_t size)
{
	return must(calloc(1, size ? size : 1));
}

#endif
