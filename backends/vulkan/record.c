// SPDX-License-Identifier: MIT
/*
 * Commands into command buffers. Kernels reach memory by address, so what one touches is unknown
 * and a global barrier stands between any two commands. It names only the stages of those two:
 * earlier writes were made available by earlier barriers, with which it forms a chain.
 */
#include "gpu.h"

#include <stdlib.h>

/* Some drivers keep a transfer's size in an int. */
#define MAX_TRANSFER_BYTES GiB

#define STAGE_ANY VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
#define STAGE_HOST VK_PIPELINE_STAGE_HOST_BIT
#define STAGE_KERNEL VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
#define STAGE_TRANSFER VK_PIPELINE_STAGE_TRANSFER_BIT

static const VkAccessFlags reads = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_MEMORY_READ_BIT |
				   VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

static VkAccessFlags accesses(VkPipelineStageFlags stage)
{
	switch (stage) {
	case STAGE_KERNEL:
		return VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT;
	case STAGE_TRANSFER:
		return VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
	case STAGE_HOST:
		return VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
	default:
		return VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
	}
}

static void barrier(const struct recorder *recorder, VkPipelineStageFlags stage)
{
	const VkMemoryBarrier memory = {
		.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
		.srcAccessMask = accesses(recorder->last_stage) & ~reads,
		.dstAccessMask = accesses(stage),
	};

	if (recorder->last_stage)
		recorder->gpu->CmdPipelineBarrier(recorder->commands, recorder->last_stage, stage,
						  0, 1, &memory, 0, NULL, 0, NULL);
}

static void enter_stage(struct recorder *recorder, VkPipelineStageFlags stage)
{
	barrier(recorder, stage);
	recorder->last_stage = stage;
}

static VkBuffer buffer_of(struct backend_ref ref)
{
	return (VkBuffer)ref.memory->vk_buffer;
}

static VkDeviceSize offset_of(struct backend_ref ref)
{
	return ref.memory->vk_offset + (ref.address - ref.memory->address);
}

static void record_copy(struct recorder *recorder, struct backend_ref dst, struct backend_ref src,
			uint64_t bytes)
{
	enter_stage(recorder, STAGE_TRANSFER);
	for (uint64_t at = 0; at < bytes; at += MAX_TRANSFER_BYTES) {
		const VkBufferCopy range = { offset_of(src) + at, offset_of(dst) + at,
					     MIN(bytes - at, MAX_TRANSFER_BYTES) };

		recorder->gpu->CmdCopyBuffer(recorder->commands, buffer_of(src), buffer_of(dst), 1,
					     &range);
	}
}

static void record_fill(struct recorder *recorder, struct backend_ref dst, uint64_t bytes,
			uint32_t word)
{
	struct backend_memory *values = recorder->gpu->byte_values;

	if (bytes == 1) {
		record_copy(recorder, dst,
			    (struct backend_ref){ values, values->address + (uint8_t)word }, 1);
		return;
	}
	enter_stage(recorder, STAGE_TRANSFER);
	for (uint64_t at = 0; at < bytes; at += MAX_TRANSFER_BYTES)
		recorder->gpu->CmdFillBuffer(recorder->commands, buffer_of(dst),
					     offset_of(dst) + at,
					     MIN(bytes - at, MAX_TRANSFER_BYTES), word);
}

static void record_launch(struct recorder *recorder, const struct command *command)
{
	VkPipeline pipeline = command->launch.kernel->pipeline;
	const uint32_t *groups = command->launch.groups;
	const struct gpu *gpu = recorder->gpu;

	enter_stage(recorder, STAGE_KERNEL);
	if (recorder->bound != pipeline)
		gpu->CmdBindPipeline(recorder->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
	recorder->bound = pipeline;
	if (command->launch.args_bytes)
		gpu->CmdPushConstants(recorder->commands, gpu->layout, VK_SHADER_STAGE_COMPUTE_BIT,
				      0, command->launch.args_bytes, command->launch.args);
	gpu->CmdDispatch(recorder->commands, groups[0], groups[1], groups[2]);
}

static void record_timestamp(const struct recorder *recorder, const struct backend_timer *timer)
{
	recorder->gpu->CmdResetQueryPool(recorder->commands, timer->pool, timer->query, 1);
	recorder->gpu->CmdWriteTimestamp(recorder->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
					 timer->pool, timer->query);
}

accel_status recorder_add(struct recorder *recorder, const struct command *command)
{
	switch (command->kind) {
	case COMMAND_COPY:
		record_copy(recorder, command->copy.dst, command->copy.src, command->copy.bytes);
		break;
	case COMMAND_FILL:
		record_fill(recorder, command->fill.dst, command->fill.bytes, command->fill.word);
		break;
	case COMMAND_LAUNCH:
		record_launch(recorder, command);
		break;
	case COMMAND_TIMESTAMP:
		record_timestamp(recorder, command->timer);
		break;
	case COMMAND_NATIVE:
		enter_stage(recorder, STAGE_ANY);
		recorder->bound = VK_NULL_HANDLE;
		return command->native.fn(recorder->commands, command->native.user);
	case COMMAND_GRAPH:
		break;
	}
	return ACCEL_OK;
}

accel_status recorder_begin(struct recorder *recorder, VkCommandBuffer commands,
			    VkCommandBufferUsageFlags usage)
{
	const VkCommandBufferBeginInfo info = {
		.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
		.flags = usage,
	};
	struct gpu *gpu = recorder->gpu;
	accel_status status;

	status = gpu_check(gpu, gpu->BeginCommandBuffer(commands, &info), "vkBeginCommandBuffer");
	if (status)
		return status;
	recorder->commands = commands;
	recorder->bound = VK_NULL_HANDLE;
	return ACCEL_OK;
}

VkResult recorder_end(struct recorder *recorder)
{
	VkCommandBuffer commands = recorder->commands;

	barrier(recorder, STAGE_HOST);
	recorder->commands = VK_NULL_HANDLE;
	return recorder->gpu->EndCommandBuffer(commands);
}

accel_status vulkan_command_pool(struct gpu *gpu, VkCommandPoolCreateFlags flags,
				 VkCommandPool *out)
{
	const VkCommandPoolCreateInfo info = {
		.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
		.flags = flags,
		.queueFamilyIndex = gpu->base.native.vk_queue_family,
	};

	return gpu_call(gpu, CreateCommandPool, &info, NULL, out);
}

accel_status vulkan_command_buffer(struct gpu *gpu, VkCommandPool pool, VkCommandBuffer *out)
{
	const VkCommandBufferAllocateInfo info = {
		.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
		.commandPool = pool,
		.level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
		.commandBufferCount = 1,
	};

	return gpu_call(gpu, AllocateCommandBuffers, &info, out);
}

/* A graph is a primary command buffer, since drivers copy a secondary one at each use. */
accel_status vulkan_graph_create(struct backend_device *device, const struct command *commands,
				 size_t count, struct backend_graph **out)
{
	struct backend_graph *graph = malloc(sizeof(*graph));
	struct gpu *gpu = to_gpu(device);
	struct recorder recorder = { .gpu = gpu, .last_stage = STAGE_ANY };
	accel_status status;

	if (!graph)
		return fail_no_host_memory();
	status = vulkan_command_pool(gpu, 0, &graph->pool);
	if (status)
		goto free_graph;
	status = vulkan_command_buffer(gpu, graph->pool, &graph->commands) ?:
			 recorder_begin(&recorder, graph->commands,
					VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
	if (status)
		goto destroy_pool;

	for (size_t i = 0; i < count; i++)
		recorder_add(&recorder, &commands[i]);
	status = gpu_check(gpu, recorder_end(&recorder), "vkEndCommandBuffer");
	if (status)
		goto destroy_pool;
	graph->last_stage = recorder.last_stage;
	*out = graph;
	return ACCEL_OK;

destroy_pool:
	gpu->DestroyCommandPool(gpu->handle, graph->pool, NULL);
free_graph:
	free(graph);
	return status;
}

void vulkan_graph_destroy(struct backend_device *device, struct backend_graph *graph)
{
	struct gpu *gpu = to_gpu(device);

	gpu->DestroyCommandPool(gpu->handle, graph->pool, NULL);
	free(graph);
}
