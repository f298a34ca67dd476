// SPDX-License-Identifier: MIT
/* Each memory is one VkDeviceMemory under one VkBuffer, which kernels reach by its address. */
#include "gpu.h"

#include "base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define ADDRESS_ALIGNMENT 256

struct memory {
	struct backend_memory base;
	VkDeviceMemory handle; /* VK_NULL_HANDLE if it is wrapped */
};

struct request {
	enum backend_memory_kind kind;
	uint64_t bytes;
	uint32_t types;
	bool map;
	/* For an import; the fd becomes -1 once the driver owns it. */
	VkExternalMemoryHandleTypeFlagBits handle_type;
	VkImportMemoryHostPointerInfoEXT host;
	VkImportMemoryFdInfoKHR dmabuf;
};

static accel_status create_buffer(struct gpu *gpu, const struct request *request, VkBuffer *out)
{
	const VkExternalMemoryBufferCreateInfo external = {
		.sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
		.handleTypes = request->handle_type,
	};
	const VkBufferCreateInfo info = {
		.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
		.pNext = request->handle_type ? &external : NULL,
		.size = request->bytes,
		.usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
			 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT |
			 VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT,
	};

	return gpu_call(gpu, CreateBuffer, &info, NULL, out);
}

/* Drivers have no one code for memory that they will not import. */
static accel_status import_status(accel_status status, VkResult result)
{
	if (!status || status == ACCEL_ERR_DEVICE_LOST || result == VK_ERROR_OUT_OF_HOST_MEMORY)
		return status;
	return fail_within(ACCEL_ERR_UNSUPPORTED, "the Vulkan driver cannot import this memory");
}

static accel_status allocate(struct gpu *gpu, struct request *request, VkBuffer buffer,
			     VkDeviceMemory *out)
{
	const VkBufferMemoryRequirementsInfo2 about = {
		.sType = VK_STRUCTURE_TYPE_BUFFER_MEMORY_REQUIREMENTS_INFO_2,
		.buffer = buffer,
	};
	VkMemoryDedicatedRequirements alone = {
		.sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_REQUIREMENTS,
	};
	VkMemoryRequirements2 needs = { VK_STRUCTURE_TYPE_MEMORY_REQUIREMENTS_2, &alone, { 0 } };
	VkMemoryDedicatedAllocateInfo dedicated = {
		.sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
		.buffer = buffer,
	};
	VkMemoryAllocateFlagsInfo flags = {
		.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
		.flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT,
	};
	VkMemoryAllocateInfo info = { .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
				      .pNext = &flags };
	accel_status status;
	VkResult result;
	int type;

	gpu->GetBufferMemoryRequirements2(gpu->handle, &about, &needs);
	type = vulkan_memory_type(&gpu->physical, request->kind,
				  request->types & needs.memoryRequirements.memoryTypeBits);
	if (type < 0 || (request->handle_type && needs.memoryRequirements.size > request->bytes))
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "the Vulkan driver cannot make a buffer of this kind of memory");

	info.allocationSize = needs.memoryRequirements.size;
	info.memoryTypeIndex = type;
	if (request->host.sType)
		chain(&info, &request->host);
	else if (alone.requiresDedicatedAllocation)
		chain(&info, &dedicated);
	if (request->dmabuf.sType)
		chain(&info, &request->dmabuf);

	result = gpu->AllocateMemory(gpu->handle, &info, NULL, out);
	status = gpu_check(gpu, result, "vkAllocateMemory");
	if (!status)
		request->dmabuf.fd = -1;
	return request->handle_type ? import_status(status, result) : status;
}

/* On success, one of the device's allocations is taken. */
static accel_status take_allocation(struct gpu *gpu, uint64_t bytes)
{
	uint32_t max_count = gpu->physical.properties.limits.maxMemoryAllocationCount;
	uint64_t max_bytes = gpu->physical.public.max_allocation_bytes;

	if (bytes > max_bytes)
		return fail(ACCEL_ERR_UNSUPPORTED, "the Vulkan driver's largest allocation is %s",
			    SIZE_TEXT(max_bytes));
	if (atomic_fetch_add(&gpu->num_allocations, 1) < max_count)
		return ACCEL_OK;
	atomic_fetch_sub(&gpu->num_allocations, 1);
	return fail(ACCEL_ERR_NO_MEMORY,
		    "all %u allocations that the Vulkan driver allows are in use: "
		    "free uncached or imported buffers",
		    max_count);
}

static accel_status create_memory(struct gpu *gpu, struct request *request,
				  struct backend_memory **out)
{
	VkBufferDeviceAddressInfo about = { .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO };
	struct memory *memory = calloc(1, sizeof(*memory));
	accel_status status;

	if (!memory)
		return fail_no_host_memory();
	status = take_allocation(gpu, request->bytes);
	if (status)
		goto free_memory;
	status = create_buffer(gpu, request, &about.buffer);
	if (status)
		goto return_allocation;
	status = allocate(gpu, request, about.buffer, &memory->handle);
	if (status)
		goto destroy_buffer;

	memory->base.bytes = request->bytes;
	memory->base.vk_buffer = (uint64_t)about.buffer;
	memory->base.host = request->host.pHostPointer;
	status = gpu_call(gpu, BindBufferMemory, about.buffer, memory->handle, 0);
	if (!status && request->map)
		status = gpu_call(gpu, MapMemory, memory->handle, 0, VK_WHOLE_SIZE, 0,
				  &memory->base.host);
	if (status) {
		vulkan_free(&gpu->base, &memory->base);
		return status;
	}
	memory->base.address = gpu->GetBufferDeviceAddress(gpu->handle, &about);
	*out = &memory->base;
	return ACCEL_OK;

destroy_buffer:
	gpu->DestroyBuffer(gpu->handle, about.buffer, NULL);
return_allocation:
	atomic_fetch_sub(&gpu->num_allocations, 1);
free_memory:
	free(memory);
	return status;
}

accel_status vulkan_alloc(struct backend_device *device, enum backend_memory_kind kind,
			  uint64_t bytes, struct backend_memory **out)
{
	struct gpu *gpu = to_gpu(device);
	struct request request = {
		.kind = kind,
		.bytes = bytes,
		.types = UINT32_MAX,
		.map = kind == BACKEND_MEMORY_STAGING ||
		       gpu->physical.public.memory_type == ACCEL_MEMORY_UNIFIED,
	};
	struct backend_memory *memory;
	accel_status status = create_memory(gpu, &request, &memory);

	/* Vulkan promises no alignment, but drivers give whole pages: so pad only on need. */
	if (!status && memory->address % ADDRESS_ALIGNMENT) {
		vulkan_free(device, memory);
		request.bytes += ADDRESS_ALIGNMENT;
		status = create_memory(gpu, &request, &memory);
	}
	if (status)
		return status;

	memory->vk_offset = -memory->address % ADDRESS_ALIGNMENT;
	memory->address += memory->vk_offset;
	if (memory->host)
		memory->host = (char *)memory->host + memory->vk_offset;
	memory->bytes = bytes;
	*out = memory;
	return ACCEL_OK;
}

accel_status vulkan_import_host(struct backend_device *device, void *data, uint64_t bytes,
				bool read_only, struct backend_memory **out)
{
	const VkExternalMemoryHandleTypeFlagBits type =
		VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
	VkMemoryHostPointerPropertiesEXT properties = {
		.sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT,
	};
	struct request request = {
		.kind = BACKEND_MEMORY_STAGING,
		.bytes = bytes,
		.handle_type = type,
		.host = { VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL, type, data },
	};
	struct gpu *gpu = to_gpu(device);
	accel_status status;
	VkResult result;

	if (!gpu->physical.has[EXTENSION_HOST])
		return fail(ACCEL_ERR_UNSUPPORTED, "the Vulkan driver lacks %s",
			    vulkan_extension_names[EXTENSION_HOST]);
	if (((uintptr_t)data | bytes) & (gpu->physical.import_alignment - 1))
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "the Vulkan driver imports host memory only in aligned units of %s",
			    SIZE_TEXT(gpu->physical.import_alignment));
	/* A GPU's driver pins for writing, and may find out only at a submission that it cannot. */
	if (read_only && gpu->physical.public.kind != ACCEL_KIND_SOFTWARE)
		return fail(ACCEL_ERR_UNSUPPORTED, "Vulkan cannot import read-only host memory");

	result = gpu->GetMemoryHostPointerPropertiesEXT(gpu->handle, type, data, &properties);
	status = gpu_check(gpu, result, "vkGetMemoryHostPointerPropertiesEXT");
	if (status)
		return import_status(status, result);
	request.types = properties.memoryTypeBits;
	return create_memory(gpu, &request, out);
}

accel_status vulkan_import_dmabuf(struct backend_device *device, int fd, uint64_t bytes,
				  bool read_only, struct backend_memory **out)
{
	const VkExternalMemoryHandleTypeFlagBits type =
		VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT;
	VkMemoryFdPropertiesKHR properties = { .sType =
						       VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR };
	struct request request = {
		.kind = BACKEND_MEMORY_DEVICE,
		.bytes = bytes,
		.handle_type = type,
		.dmabuf = { VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR, NULL, type, -1 },
	};
	struct gpu *gpu = to_gpu(device);
	accel_status status;
	VkResult result;

	if (!gpu->physical.has[EXTENSION_DMABUF] || !gpu->physical.has[EXTENSION_FD])
		return fail(ACCEL_ERR_UNSUPPORTED, "the Vulkan driver lacks %s",
			    vulkan_extension_names[EXTENSION_DMABUF]);

	result = gpu->GetMemoryFdPropertiesKHR(gpu->handle, type, fd, &properties);
	status = gpu_check(gpu, result, "vkGetMemoryFdPropertiesKHR");
	if (status)
		return import_status(status, result);
	request.types = properties.memoryTypeBits;

	request.dmabuf.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (request.dmabuf.fd < 0)
		return fail_errno("cannot duplicate the dma-buf");
	status = create_memory(gpu, &request, out);
	if (request.dmabuf.fd >= 0)
		close(request.dmabuf.fd);
	return status;
}

accel_status vulkan_wrap(struct backend_device *device, const accel_native_buffer *native,
			 struct backend_memory **out)
{
	struct memory *memory;

	if (!native->vk_buffer || !native->address || (native->address - native->vk_offset) % 4)
		return fail(ACCEL_ERR_INVALID,
			    "Vulkan memory is wrapped by its VkBuffer, the offset within it, "
			    "and the device address at that offset");
	memory = calloc(1, sizeof(*memory));
	if (!memory)
		return fail_no_host_memory();
	memory->base = (struct backend_memory){
		.address = native->address,
		.bytes = native->bytes,
		.vk_buffer = native->vk_buffer,
		.vk_offset = native->vk_offset,
	};
	*out = &memory->base;
	return ACCEL_OK;
}

void vulkan_free(struct backend_device *device, struct backend_memory *base)
{
	struct memory *memory = container_of(base, struct memory, base);
	struct gpu *gpu = to_gpu(device);

	if (memory->handle) {
		gpu->DestroyBuffer(gpu->handle, (VkBuffer)base->vk_buffer, NULL);
		gpu->FreeMemory(gpu->handle, memory->handle, NULL);
		atomic_fetch_sub(&gpu->num_allocations, 1);
	}
	free(memory);
}

accel_status vulkan_free_bytes(struct backend_device *device, uint64_t *out)
{
	VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
		.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT,
	};
	VkPhysicalDeviceMemoryProperties2 all = {
		.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
		.pNext = &budget,
	};
	const struct physical *physical = &to_gpu(device)->physical;
	uint32_t heap = physical->heap;

	if (!physical->has[EXTENSION_BUDGET])
		return fail(ACCEL_ERR_UNSUPPORTED, "the Vulkan driver lacks %s",
			    vulkan_extension_names[EXTENSION_BUDGET]);
	vulkan.GetPhysicalDeviceMemoryProperties2(physical->handle, &all);
	*out = budget.heapBudget[heap] - MIN(budget.heapUsage[heap], budget.heapBudget[heap]);
	return ACCEL_OK;
}
