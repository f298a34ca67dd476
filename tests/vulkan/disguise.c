// SPDX-License-Identifier: MIT
/* The memory and the properties of a discrete GPU. */
#include "chain.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define MAPPABLE (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define HOST_HANDLE VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

struct allocation {
	VkDeviceMemory memory;
	uint64_t bytes;
	uint32_t type;
	uint32_t skew;
	void *dmabuf; /* its mapping */
	LIST_ENTRY(allocation) link;
};

static const VkPhysicalDeviceMemoryProperties memory_layout = {
	.memoryTypeCount = NUM_TYPES,
	.memoryTypes = {
		[TYPE_SYSTEM] = { 0, 1 },
		[TYPE_VRAM] = { LOCAL, 0 },
		[TYPE_UNCACHED] = { MAPPABLE, 1 },
		[TYPE_CACHED] = { MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1 },
		[TYPE_BAR] = { LOCAL | MAPPABLE, 2 },
	},
	.memoryHeapCount = 3,
	.memoryHeaps = {
		{ LAYER_VRAM_BYTES, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT },
		{ 4 * LAYER_VRAM_BYTES, 0 },
		{ 256 << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT },
	},
};

static const VkExtensionProperties added_extensions[] = {
	{ "VK_EXT_external_memory_dma_buf", 1 },
	{ "VK_EXT_memory_budget", 1 },
	{ "VK_EXT_pci_bus_info", 2 },
	{ "VK_KHR_external_memory_fd", 1 },
	{ "VK_NV_shader_sm_builtins", 1 },
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, allocation) allocations;

static struct allocation *find_allocation(VkDeviceMemory memory)
{
	struct allocation *allocation;

	pthread_mutex_lock(&lock);
	for (allocation = LIST_FIRST(&allocations); allocation && allocation->memory != memory;)
		allocation = LIST_NEXT(allocation, link);
	pthread_mutex_unlock(&lock);
	if (!allocation)
		abort();
	return allocation;
}

static VkResult CreateBuffer(VkDevice device, const VkBufferCreateInfo *info,
			     const VkAllocationCallbacks *host, VkBuffer *out)
{
	VkExternalMemoryBufferCreateInfo external = { TYPE(EXTERNAL_MEMORY_BUFFER_CREATE_INFO),
						      NULL, HOST_HANDLE };
	VkBufferCreateInfo below = *info;

	if (find_struct(info, external.sType))
		below.pNext = &external;
	return FORWARD(CreateBuffer, device, &below, host, out);
}

static void GetBufferMemoryRequirements2(VkDevice device,
					 const VkBufferMemoryRequirementsInfo2 *info,
					 VkMemoryRequirements2 *out)
{
	next.GetBufferMemoryRequirements2(device, info, out);
	out->memoryRequirements.memoryTypeBits = (1 << NUM_TYPES) - 1;
}

static VkResult GetMemoryHostPointerPropertiesEXT(VkDevice device,
						  VkExternalMemoryHandleTypeFlagBits type,
						  const void *data,
						  VkMemoryHostPointerPropertiesEXT *out)
{
	VkResult result = FORWARD(GetMemoryHostPointerPropertiesEXT, device, type, data, out);

	out->memoryTypeBits = 1 << TYPE_UNCACHED | 1 << TYPE_CACHED;
	return result;
}

static VkResult GetMemoryFdPropertiesKHR(VkDevice device, VkExternalMemoryHandleTypeFlagBits type,
					 int fd, VkMemoryFdPropertiesKHR *out)
{
	if (type != VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT || lseek(fd, 0, SEEK_END) <= 0)
		return VK_ERROR_INVALID_EXTERNAL_HANDLE;
	out->memoryTypeBits = 1 << TYPE_SYSTEM;
	return fault("vkGetMemoryFdPropertiesKHR");
}

/* The driver has one memory type, and takes a dma-buf as host memory. */
static VkResult allocate_below(VkDevice device, const VkMemoryAllocateInfo *info,
			       const VkAllocationCallbacks *host, struct allocation *allocation)
{
	const VkImportMemoryFdInfoKHR *dmabuf = find_struct(info, TYPE(IMPORT_MEMORY_FD_INFO_KHR));
	VkImportMemoryHostPointerInfoEXT import = { TYPE(IMPORT_MEMORY_HOST_POINTER_INFO_EXT), NULL,
						    HOST_HANDLE, NULL };
	VkMemoryAllocateFlagsInfo flags = { TYPE(MEMORY_ALLOCATE_FLAGS_INFO), &import,
					    VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT, 0 };
	VkMemoryAllocateInfo below = *info;

	below.memoryTypeIndex = 0;
	if (dmabuf) {
		allocation->dmabuf = mmap(NULL, info->allocationSize, PROT_READ | PROT_WRITE,
					  MAP_SHARED, dmabuf->fd, 0);
		if (allocation->dmabuf == MAP_FAILED)
			return VK_ERROR_INVALID_EXTERNAL_HANDLE;
		close(dmabuf->fd);
		import.pHostPointer = allocation->dmabuf;
		below.pNext = &flags;
	} else if (!find_struct(info, import.sType)) {
		allocation->skew = layer.skew;
		below.allocationSize += layer.skew;
	}
	return next.AllocateMemory(device, &below, host, &allocation->memory);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
			       const VkAllocationCallbacks *host, VkDeviceMemory *out)
{
	uint32_t type = info->memoryTypeIndex;
	uint64_t room = memory_layout.memoryHeaps[memory_layout.memoryTypes[type].heapIndex].size;
	struct allocation *allocation = calloc(1, sizeof(*allocation));
	VkResult result = allocation ? fault("vkAllocateMemory") : VK_ERROR_OUT_OF_HOST_MEMORY;

	if (!result && layer.bytes[type] + info->allocationSize > room)
		result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
	result = result ?: allocate_below(device, info, host, allocation);
	if (result) {
		free(allocation);
		return result;
	}
	allocation->bytes = info->allocationSize;
	allocation->type = type;
	layer.bytes[type] += allocation->bytes;
	*out = allocation->memory;

	pthread_mutex_lock(&lock);
	LIST_INSERT_HEAD(&allocations, allocation, link);
	pthread_mutex_unlock(&lock);
	return VK_SUCCESS;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *host)
{
	struct allocation *allocation = find_allocation(memory);

	pthread_mutex_lock(&lock);
	LIST_REMOVE(allocation, link);
	pthread_mutex_unlock(&lock);

	next.FreeMemory(device, memory, host);
	if (allocation->dmabuf)
		munmap(allocation->dmabuf, allocation->bytes);
	layer.bytes[allocation->type] -= allocation->bytes;
	free(allocation);
}

static VkResult BindBufferMemory(VkDevice device, VkBuffer buffer, VkDeviceMemory memory,
				 VkDeviceSize offset)
{
	return FORWARD(BindBufferMemory, device, buffer, memory,
		       offset + find_allocation(memory)->skew);
}

static VkResult MapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset,
			  VkDeviceSize bytes, VkMemoryMapFlags flags, void **out)
{
	const struct allocation *allocation = find_allocation(memory);

	if (!(memory_layout.memoryTypes[allocation->type].propertyFlags & MAPPABLE)) {
		fputs("vkMapMemory on memory that the host cannot see\n", stderr);
		abort();
	}
	return FORWARD(MapMemory, device, memory, offset + allocation->skew, bytes, flags, out);
}

static void disguise(VkPhysicalDeviceProperties *properties)
{
	properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
	properties->apiVersion = layer.api_version ?: properties->apiVersion;
	properties->limits.maxMemoryAllocationCount = layer.max_allocations ?: 4096;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *out)
{
	next.GetPhysicalDeviceProperties(physical, out);
	disguise(out);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice physical,
					 VkPhysicalDeviceProperties2 *out)
{
	VkPhysicalDevicePCIBusInfoPropertiesEXT *pci =
		find_struct(out, TYPE(PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT));
	VkPhysicalDeviceShaderSMBuiltinsPropertiesNV *cores =
		find_struct(out, TYPE(PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV));
	VkPhysicalDeviceMaintenance4Properties *limits =
		find_struct(out, TYPE(PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES));

	next.GetPhysicalDeviceProperties2(physical, out);
	disguise(&out->properties);
	if (pci)
		*pci = (typeof(*pci)){ pci->sType, pci->pNext, 0, 0xc1, 0x1f, 0 };
	if (cores)
		cores->shaderSMCount = LAYER_COMPUTE_UNITS;
	if (limits && layer.max_buffer_bytes)
		limits->maxBufferSize = layer.max_buffer_bytes;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *out)
{
	VkPhysicalDeviceVulkan12Features *v12 =
		find_struct(out, TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES));

	next.GetPhysicalDeviceFeatures2(physical, out);
	out->features.shaderInt64 &= !layer.no_int64;
	if (v12) {
		v12->timelineSemaphore &= !layer.no_timelines;
		v12->bufferDeviceAddress &= !layer.no_addresses;
	}
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice physical,
					       VkPhysicalDeviceMemoryProperties2 *out)
{
	VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
		find_struct(out, TYPE(PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT));

	out->memoryProperties = memory_layout;
	if (!budget)
		return;
	memset(budget->heapUsage, 0, sizeof(budget->heapUsage));
	for (int type = 0; type < NUM_TYPES; type++) {
		uint32_t heap = memory_layout.memoryTypes[type].heapIndex;

		budget->heapBudget[heap] = memory_layout.memoryHeaps[heap].size;
		budget->heapUsage[heap] += layer.bytes[type];
	}
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *name,
						   uint32_t *count, VkExtensionProperties *out)
{
	const uint32_t added = sizeof(added_extensions) / sizeof(added_extensions[0]);
	VkResult result;

	if (out && *count < added)
		return VK_INCOMPLETE;
	if (out) {
		memcpy(out, added_extensions, sizeof(added_extensions));
		out += added;
		*count -= added;
	}
	result = FORWARD(EnumerateDeviceExtensionProperties, physical, name, count, out);
	*count += added;
	return result;
}

PFN_vkVoidFunction disguise_hook(const char *name)
{
	RETURN_HOOK(AllocateMemory)
	RETURN_HOOK(BindBufferMemory)
	RETURN_HOOK(CreateBuffer)
	RETURN_HOOK(EnumerateDeviceExtensionProperties)
	RETURN_HOOK(FreeMemory)
	RETURN_HOOK(GetBufferMemoryRequirements2)
	RETURN_HOOK(GetMemoryFdPropertiesKHR)
	RETURN_HOOK(GetMemoryHostPointerPropertiesEXT)
	RETURN_HOOK(GetPhysicalDeviceFeatures2)
	RETURN_HOOK(GetPhysicalDeviceMemoryProperties2)
	RETURN_HOOK(GetPhysicalDeviceProperties)
	RETURN_HOOK(GetPhysicalDeviceProperties2)
	RETURN_HOOK(MapMemory)
	return NULL;
}
