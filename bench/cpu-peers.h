/* SPDX-License-Identifier: MIT */
/* The CPU rows' work as OpenMP loops, built with -O3 -march=native. */
#ifndef BENCH_CPU_PEERS_H
#define BENCH_CPU_PEERS_H

#include <stddef.h>
#include <stdint.h>

void openmp_empty(int threads);
void openmp_saxpy(int threads, float *y, const float *x, float a, int count);
void openmp_resize(int threads, float *planes, const uint32_t *pixels, int width, int height);
#ifdef HAVE_RANDOM123
void random123_fill(int threads, uint32_t *words, size_t blocks, uint64_t seed);
#endif

#endif
