// SPDX-License-Identifier: MIT
/* VulkanMemoryAllocator at its fastest: memory with no VkBuffer, and the minimum-time strategy. */
#define VMA_IMPLEMENTATION
#define VMA_VULKAN_VERSION 1002000
#include <vk_mem_alloc.h>

#include "alloc.h"

#include <cstdlib>

namespace
{

void check(VkResult result)
{
	if (result == VK_SUCCESS)
		return;
	fprintf(stderr, "VulkanMemoryAllocator failed with %d\n", result);
	exit(EXIT_FAILURE);
}

void *allocate(void *allocator, size_t bytes)
{
	VkMemoryRequirements requirements = { bytes, ALIGNMENT, UINT32_MAX };
	VmaAllocationCreateInfo info = {};
	VmaAllocation allocation;

	info.flags = VMA_ALLOCATION_CREATE_STRATEGY_MIN_TIME_BIT;
	info.requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
	check(vmaAllocateMemory(static_cast<VmaAllocator>(allocator), &requirements, &info,
				&allocation, nullptr));
	return allocation;
}

void release(void *allocator, void *handle)
{
	vmaFreeMemory(static_cast<VmaAllocator>(allocator), static_cast<VmaAllocation>(handle));
}

/* Sizes are rounded beforehand, which spares it the padding ranges that an alignment makes. */
void *allocate_virtual(void *block, size_t bytes)
{
	VmaVirtualAllocationCreateInfo info = {};
	VmaVirtualAllocation allocation;

	info.size = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	info.flags = VMA_VIRTUAL_ALLOCATION_CREATE_STRATEGY_MIN_TIME_BIT;
	check(vmaVirtualAllocate(static_cast<VmaVirtualBlock>(block), &info, &allocation, nullptr));
	return allocation;
}

void release_virtual(void *block, void *handle)
{
	vmaVirtualFree(static_cast<VmaVirtualBlock>(block),
		       static_cast<VmaVirtualAllocation>(handle));
}

} // namespace

void *vma_create(void)
{
	VmaAllocatorCreateInfo info = {};
	accel_native_device native;
	VmaAllocator allocator;
	accel_device *device;

	if (accel_device_open(accel_vulkan(0), &device))
		return nullptr;
	bench_check(accel_device_native(device, &native, sizeof(native)));
	info.instance = static_cast<VkInstance>(native.vk_instance);
	info.physicalDevice = static_cast<VkPhysicalDevice>(native.vk_physical_device);
	info.device = static_cast<VkDevice>(native.vk_device);
	info.preferredLargeHeapBlockSize = 1 << 30;
	check(vmaCreateAllocator(&info, &allocator));
	return allocator;
}

void *vma_create_virtual(void)
{
	VmaVirtualBlockCreateInfo info = {};
	VmaVirtualBlock block;

	info.size = 1ull << 36;
	check(vmaCreateVirtualBlock(&info, &block));
	return block;
}

double vma_sample(void *data)
{
	return time_pairs(static_cast<workload *>(data), allocate, release);
}

double vma_sample_virtual(void *data)
{
	return time_pairs(static_cast<workload *>(data), allocate_virtual, release_virtual);
}
