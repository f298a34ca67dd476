// SPDX-License-Identifier: MIT
/*
 * The layer's place in the chain, its faults, and its care for the validation layer below it.
 * That one (1.3.239, at least) stalls and reports a bug of its own at two valid uses of a timeline:
 * reading it while vkQueueSubmit() has yet to return, and waiting for a value that is skipped.
 */
#include "chain.h"

#include <pthread.h>
#include <stdlib.h>
#include <vulkan/vk_layer.h>

#define RECENT_SIGNALS 4096

struct layer layer;
struct calls next;

/* Guards what follows, and the use of the queue and of the timelines. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VkQueue busy_queue;
static bool lost;
static unsigned int num_signals;
static struct signal {
	VkSemaphore timeline;
	uint64_t value;
} signals[RECENT_SIGNALS];

VkResult fault(const char *call)
{
	static _Thread_local const char *previous;
	bool spinning = call == previous && !strcmp(call, "vkGetSemaphoreCounterValue");

	previous = call;
	if (spinning || atomic_fetch_sub(&layer.countdown, 1) != 1)
		return VK_SUCCESS;
	previous = NULL;
	layer.failed_call = call;
	/* A lost device touches no more memory. */
	pthread_mutex_lock(&lock);
	lost = layer.error == VK_ERROR_DEVICE_LOST;
	if (lost && busy_queue)
		next.QueueWaitIdle(busy_queue);
	pthread_mutex_unlock(&lock);
	return layer.error;
}

#define CREATE_HOOK(name)                                                               \
	static VkResult Create##name(VkDevice device, const Vk##name##CreateInfo *info, \
				     const VkAllocationCallbacks *host, Vk##name *out)  \
	{                                                                               \
		return FORWARD(Create##name, device, info, host, out);                  \
	}

CREATE_HOOK(CommandPool)
CREATE_HOOK(PipelineLayout)
CREATE_HOOK(QueryPool)
CREATE_HOOK(Semaphore)
CREATE_HOOK(ShaderModule)

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
				       const VkComputePipelineCreateInfo *infos,
				       const VkAllocationCallbacks *host, VkPipeline *out)
{
	return FORWARD(CreateComputePipelines, device, cache, count, infos, host, out);
}

static VkResult AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
				       VkCommandBuffer *out)
{
	layer.num_command_buffers += info->commandBufferCount;
	return FORWARD(AllocateCommandBuffers, device, info, out);
}

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info)
{
	return FORWARD(BeginCommandBuffer, commands, info);
}

static VkResult EndCommandBuffer(VkCommandBuffer commands)
{
	return FORWARD(EndCommandBuffer, commands);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, VkPipelineStageFlags from,
			       VkPipelineStageFlags to, VkDependencyFlags flags, uint32_t count,
			       const VkMemoryBarrier *memory, uint32_t num_buffers,
			       const VkBufferMemoryBarrier *buffers, uint32_t num_images,
			       const VkImageMemoryBarrier *images)
{
	layer.num_barriers++;
	next.CmdPipelineBarrier(commands, from, to, flags, count, memory, num_buffers, buffers,
				num_images, images);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence)
{
	const VkTimelineSemaphoreSubmitInfo *values =
		find_struct(infos, TYPE(TIMELINE_SEMAPHORE_SUBMIT_INFO));
	VkResult result = fault("vkQueueSubmit");

	if (result)
		return result;
	layer.num_submits++;
	pthread_mutex_lock(&lock);
	busy_queue = queue;
	result = lost ? VK_ERROR_DEVICE_LOST : next.QueueSubmit(queue, count, infos, fence);
	if (!result && values)
		signals[num_signals++ % RECENT_SIGNALS] = (struct signal){
			infos->pSignalSemaphores[0], values->pSignalSemaphoreValues[0]
		};
	pthread_mutex_unlock(&lock);
	return result;
}

static VkResult GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore, uint64_t *out)
{
	VkResult result = fault("vkGetSemaphoreCounterValue");

	pthread_mutex_lock(&lock);
	result = result ?: next.GetSemaphoreCounterValue(device, semaphore, out);
	pthread_mutex_unlock(&lock);
	return result;
}

static VkResult WaitSemaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout)
{
	VkSemaphoreWaitInfo below = *info;
	uint64_t value = UINT64_MAX;

	pthread_mutex_lock(&lock);
	for (const struct signal *signal = signals; signal < signals + RECENT_SIGNALS; signal++)
		if (signal->timeline == info->pSemaphores[0] && signal->value >= info->pValues[0] &&
		    signal->value < value)
			value = signal->value;
	pthread_mutex_unlock(&lock);
	if (value != UINT64_MAX)
		below.pValues = &value;
	return FORWARD(WaitSemaphores, device, &below, timeout);
}

static VkResult GetQueryPoolResults(VkDevice device, VkQueryPool pool, uint32_t first,
				    uint32_t count, size_t size, void *out, VkDeviceSize stride,
				    VkQueryResultFlags flags)
{
	return FORWARD(GetQueryPoolResults, device, pool, first, count, size, out, stride, flags);
}

static void DestroyDevice(VkDevice device, const VkAllocationCallbacks *host)
{
	pthread_mutex_lock(&lock);
	busy_queue = VK_NULL_HANDLE;
	pthread_mutex_unlock(&lock);
	next.DestroyDevice(device, host);
	layer.num_devices--;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
			     const VkAllocationCallbacks *host, VkDevice *out)
{
	VkLayerDeviceCreateInfo *link = find_struct(info, TYPE(LOADER_DEVICE_CREATE_INFO));
	VkResult result;

	while (link->function != VK_LAYER_LINK_INFO)
		link = find_struct(link->pNext, link->sType);
	next.GetDeviceProcAddr = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;

	result = FORWARD(CreateDevice, physical, info, host, out);
	if (result)
		return result;
#define FIND_IN_DEVICE(name) next.name = (PFN_vk##name)next.GetDeviceProcAddr(*out, "vk" #name);
	DEVICE_CALLS(FIND_IN_DEVICE)
	lost = false;
	layer.num_devices++;
	return VK_SUCCESS;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *host,
			       VkInstance *out)
{
	VkLayerInstanceCreateInfo *link = find_struct(info, TYPE(LOADER_INSTANCE_CREATE_INFO));
	PFN_vkCreateInstance create;
	VkResult result;

	while (link->function != VK_LAYER_LINK_INFO)
		link = find_struct(link->pNext, link->sType);
	next.GetInstanceProcAddr = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
	link->u.pLayerInfo = link->u.pLayerInfo->pNext;

	create = (PFN_vkCreateInstance)next.GetInstanceProcAddr(NULL, "vkCreateInstance");
	result = fault("vkCreateInstance") ?: create(info, host, out);
	if (result)
		return result;
#define FIND_IN_INSTANCE(name) next.name = (PFN_vk##name)next.GetInstanceProcAddr(*out, "vk" #name);
	INSTANCE_CALLS(FIND_IN_INSTANCE)
	return VK_SUCCESS;
}

static PFN_vkVoidFunction find_hook(const char *name)
{
	RETURN_HOOK(AllocateCommandBuffers)
	RETURN_HOOK(BeginCommandBuffer)
	RETURN_HOOK(CmdPipelineBarrier)
	RETURN_HOOK(CreateCommandPool)
	RETURN_HOOK(CreateComputePipelines)
	RETURN_HOOK(CreateDevice)
	RETURN_HOOK(CreateInstance)
	RETURN_HOOK(CreatePipelineLayout)
	RETURN_HOOK(CreateQueryPool)
	RETURN_HOOK(CreateSemaphore)
	RETURN_HOOK(CreateShaderModule)
	RETURN_HOOK(DestroyDevice)
	RETURN_HOOK(EndCommandBuffer)
	RETURN_HOOK(GetQueryPoolResults)
	RETURN_HOOK(GetSemaphoreCounterValue)
	RETURN_HOOK(QueueSubmit)
	RETURN_HOOK(WaitSemaphores)
	return getenv("ACCEL_TEST_DISCRETE") ? disguise_hook(name) : NULL;
}

static PFN_vkVoidFunction GetDeviceProcAddr(VkDevice device, const char *name)
{
	RETURN_HOOK(GetDeviceProcAddr)
	return find_hook(name) ?: next.GetDeviceProcAddr(device, name);
}

static PFN_vkVoidFunction GetInstanceProcAddr(VkInstance instance, const char *name)
{
	RETURN_HOOK(GetInstanceProcAddr)
	return find_hook(name) ?: instance ? next.GetInstanceProcAddr(instance, name) : NULL;
}

VkResult vkNegotiateLoaderLayerInterfaceVersion(VkNegotiateLayerInterface *interface)
{
	interface->loaderLayerInterfaceVersion = 2;
	interface->pfnGetInstanceProcAddr = GetInstanceProcAddr;
	interface->pfnGetDeviceProcAddr = GetDeviceProcAddr;
	interface->pfnGetPhysicalDeviceProcAddr = NULL;
	return VK_SUCCESS;
}
