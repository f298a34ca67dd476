/* SPDX-License-Identifier: MIT */
#ifndef BENCH_GGML_PEER_H
#define BENCH_GGML_PEER_H

#include "harness.h"

/* One addition of one float on ggml's Vulkan backend, and the wait for it. False without one. */
bool ggml_contestant(int32_t vulkan_index, struct contestant *out);

#endif
