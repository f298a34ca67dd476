// SPDX-License-Identifier: MIT
/* Memory from blocks, each one allocation of the driver's, which can go back only when empty. */
#include "pool/state.h"

#include <inttypes.h>
#include <stdlib.h>

accel_status block_acquire(struct pool *pool, uint64_t bytes, void *data)
{
	accel_device *device = pool->device;
	accel_status status;
	uint64_t blocks;

	spin_lock(&pool->lock);
	blocks = pool->blocks;
	spin_unlock(&pool->lock);
	if (blocks >= device->backend->max_blocks)
		return fail(ACCEL_ERR_NO_MEMORY, "the driver allows only %" PRIu64 " allocations",
			    device->backend->max_blocks);
	status = device->ops->alloc(device->backend, BACKEND_MEMORY_DEVICE, bytes, data);
	if (status)
		return status;
	spin_lock(&pool->lock);
	pool->blocks++;
	spin_unlock(&pool->lock);
	return ACCEL_OK;
}

void block_release(struct pool *pool, struct backend_memory *memory, uint64_t bytes)
{
	pool->device->ops->free(pool->device->backend, memory);
	spin_lock(&pool->lock);
	pool->blocks--;
	spin_unlock(&pool->lock);
	budget_return(pool, bytes, 1);
}

static struct range *block_find(struct pool *pool, struct range *best, uint64_t size)
{
	(void)pool, (void)best, (void)size;
	return NULL;
}

static uint64_t block_trim(struct pool *pool, uint64_t bytes)
{
	LIST_HEAD(, segment) leaving = LIST_HEAD_INITIALIZER(leaving);
	struct segment *block, *after;
	uint64_t evicted = 0;

	spin_lock(&pool->lock);
	for (int i = NUM_HEAPS; i--;) {
		struct heap *heap = &pool->heaps[i];
		struct range *range = heap_first(heap, pool->page_bytes), *next;

		for (; range && evicted < bytes; range = next) {
			next = heap_next(heap, range);
			if (!range_is_whole(range))
				continue;
			evicted += range->size;
			LIST_INSERT_HEAD(&leaving, range->segment, entry);
			heap_remove(heap, range);
		}
	}
	spin_unlock(&pool->lock);
	for (block = LIST_FIRST(&leaving); block; block = after) {
		after = LIST_NEXT(block, entry);
		block_release(pool, block->memory, block->bytes);
		free(block);
	}
	return evicted;
}

static accel_status block_grow(struct pool *pool, uint64_t size, struct shortage *shortage,
			       struct range **out)
{
	struct segment *block = calloc(1, sizeof(*block));
	struct heap *heap = pool_heap(pool, size);
	accel_status status;

	if (!block)
		return fail_no_host_memory();
	block->bytes = align_up(MAX(size, GROWTH_BYTES), pool->page_bytes);
	status = budget_try(pool, block->bytes, block_acquire, &block->memory, shortage);
	if (shortage->of) {
		block->bytes = align_up(size, pool->page_bytes);
		status = budget_obtain(pool, block->bytes, block_acquire, &block->memory, shortage);
	}
	if (status)
		goto free_block;
	block->solid = block->bytes;
	status = pool_lock_stocked(pool, heap);
	if (status)
		goto release_memory;
	*out = heap_take(heap, heap_give(heap, heap_add(heap, block, 0, block->bytes)), size);
	spin_unlock(&pool->lock);
	return ACCEL_OK;

release_memory:
	block_release(pool, block->memory, block->bytes);
free_block:
	free(block);
	return status;
}

const struct source block_source = {
	.find = block_find,
	.grow = block_grow,
	.trim = block_trim,
};
