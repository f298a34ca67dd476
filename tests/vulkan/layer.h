/* SPDX-License-Identifier: MIT */
/*
 * A Vulkan layer that fails calls on request and, if ACCEL_TEST_DISCRETE is set, makes lavapipe
 * look like a discrete GPU: its memory types are laid out as NVIDIA's are, it has a PCI address and
 * a memory budget, and it imports any mappable fd as a dma-buf. A test that links with the layer
 * can steer it.
 */
#ifndef TESTS_VULKAN_LAYER_H
#define TESTS_VULKAN_LAYER_H

#define VK_NO_PROTOTYPES
#include <stdatomic.h>
#include <stdbool.h>
#include <vulkan/vulkan_core.h>

#define LAYER_PCI_ADDRESS "0000:c1:1f.0"
#define LAYER_COMPUTE_UNITS 12
#define LAYER_VRAM_BYTES (4ull << 30)

enum layer_memory_type {
	TYPE_SYSTEM,
	TYPE_VRAM,
	TYPE_UNCACHED,
	TYPE_CACHED,
	TYPE_BAR,
	NUM_TYPES,
};

extern struct layer {
	/* Set while no device is open; zero changes nothing. */
	uint32_t api_version;
	bool no_timelines;
	bool no_addresses;
	bool no_int64;
	uint32_t max_allocations;
	uint64_t max_buffer_bytes;
	uint32_t skew; /* added to the address of all allocated memory */

	/* The call that takes countdown to 0 gives this error. A run of polls counts once. */
	VkResult error;
	atomic_long countdown;
	const char *_Atomic failed_call;

	atomic_int num_devices;
	atomic_int num_command_buffers; /* allocated so far */
	atomic_int num_barriers;
	atomic_int num_submits;
	_Atomic uint64_t bytes[NUM_TYPES];
} layer;

#endif
