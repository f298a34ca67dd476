// SPDX-License-Identifier: MIT
/* A query pool costs an allocation on the GPU, so timers come in blocks and are reused. */
#include "gpu.h"

#include <stdlib.h>

#define TIMERS_PER_BLOCK 64

struct timer_block {
	SLIST_ENTRY(timer_block) link;
	struct backend_timer timers[TIMERS_PER_BLOCK];
};

/* The caller holds the device's lock. */
static accel_status add_block(struct gpu *gpu)
{
	const VkQueryPoolCreateInfo info = {
		.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
		.queryType = VK_QUERY_TYPE_TIMESTAMP,
		.queryCount = TIMERS_PER_BLOCK,
	};
	struct timer_block *block = malloc(sizeof(*block));
	accel_status status;
	VkQueryPool pool;

	if (!block)
		return fail_no_host_memory();
	status = gpu_call(gpu, CreateQueryPool, &info, NULL, &pool);
	if (status) {
		free(block);
		return status;
	}
	SLIST_INSERT_HEAD(&gpu->timer_blocks, block, link);
	for (uint32_t i = 0; i < TIMERS_PER_BLOCK; i++) {
		block->timers[i] = (struct backend_timer){ .pool = pool, .query = i };
		SLIST_INSERT_HEAD(&gpu->idle_timers, &block->timers[i], idle);
	}
	return ACCEL_OK;
}

accel_status vulkan_timer_create(struct backend_device *device, struct backend_timer **out)
{
	struct gpu *gpu = to_gpu(device);
	accel_status status = ACCEL_OK;

	if (!gpu->timestamp_bits)
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "the Vulkan driver has no timestamps: use an event that is not timed");

	pthread_mutex_lock(&gpu->lock);
	if (SLIST_EMPTY(&gpu->idle_timers))
		status = add_block(gpu);
	if (!status) {
		*out = SLIST_FIRST(&gpu->idle_timers);
		SLIST_REMOVE_HEAD(&gpu->idle_timers, idle);
	}
	pthread_mutex_unlock(&gpu->lock);
	return status;
}

void vulkan_timer_destroy(struct backend_device *device, struct backend_timer *timer)
{
	struct gpu *gpu = to_gpu(device);

	pthread_mutex_lock(&gpu->lock);
	SLIST_INSERT_HEAD(&gpu->idle_timers, timer, idle);
	pthread_mutex_unlock(&gpu->lock);
}

static accel_status read_ticks(struct gpu *gpu, const struct backend_timer *timer, uint64_t *ticks)
{
	return gpu_call(gpu, GetQueryPoolResults, timer->pool, timer->query, 1, sizeof(*ticks),
			ticks, sizeof(*ticks), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
}

accel_status vulkan_timer_elapsed(struct backend_device *device, struct backend_timer *start,
				  struct backend_timer *end, int64_t *ns)
{
	struct gpu *gpu = to_gpu(device);
	uint32_t unused_bits = 64 - gpu->timestamp_bits;
	uint64_t from, to;
	accel_status status;
	int64_t ticks;

	status = read_ticks(gpu, start, &from) ?: read_ticks(gpu, end, &to);
	if (status)
		return status;
	/* The counter wraps at its own width, and the end may have come first. */
	ticks = (int64_t)((to - from) << unused_bits) >> unused_bits;
	*ns = ticks * (double)gpu->physical.properties.limits.timestampPeriod;
	return ACCEL_OK;
}

void vulkan_timers_close(struct gpu *gpu)
{
	struct timer_block *block;

	while ((block = SLIST_FIRST(&gpu->timer_blocks))) {
		SLIST_REMOVE_HEAD(&gpu->timer_blocks, link);
		gpu->DestroyQueryPool(gpu->handle, block->timers[0].pool, NULL);
		free(block);
	}
}
