/* SPDX-License-Identifier: MIT */
/* A driver starts once in a process, so each test of the CUDA backend has a process of its own. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include <cuda.h>

#include "cuda-double.h"
#include "support.h"

#define MIB ((size_t)1 << 20)

struct scenario {
	void (*run)(void);
	char *environment[4];
};

/* Fails if the scenario does, or breaks one of the driver's rules. */
void scenario_run(void **state);

/* The rest of the arguments are "NAME=value". */
#define scenario_as(title, fn, ...)                                                             \
	{                                                                                       \
		.name = (title), .test_func = scenario_run, .initial_state = &(struct scenario) \
		{                                                                               \
			fn,                                                                     \
			{                                                                       \
				__VA_ARGS__                                                     \
			}                                                                       \
		}                                                                               \
	}
#define scenario(fn, ...) scenario_as(#fn, fn, __VA_ARGS__)

struct fixture open_cuda(int32_t index);
void close_cuda(struct fixture fixture);

/* Only for a program that links with the double. */
static inline void assert_driver_holds_nothing(void)
{
	struct cuda_double_stats stats = cuda_double_stats();

	assert_int_equal(stats.objects, 0);
	assert_int_equal(stats.abandoned, 0);
	assert_int_equal(stats.device_bytes, 0);
}

/* One thread of "store(address)" writes the constant "value", 7 by default, there. */
accel_kernel_spec store_spec(const char *ptx);

#define STORE_PTX(version, target)                                     \
	".version " version "\n.target " target "\n.address_size 64\n" \
	".visible .const .align 4 .u32 value;\n"                       \
	".visible .entry store(.param .u64 address)\n{\n"              \
	"	.reg .b32 word;\n	.reg .b64 to;\n"                           \
	"	ld.param.u64 to, [address];\n"                               \
	"	ld.const.u32 word, [value];\n"                               \
	"	st.u32 [to], word;\n	ret;\n}\n"
#define PLAIN_PTX STORE_PTX("6.0", "sm_50")

#define ONE_GROUP ((accel_dim3){ 1, 1, 1 })

#endif
