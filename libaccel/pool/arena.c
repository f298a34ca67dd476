// SPDX-License-Identifier: MIT
/*
 * Memory from reserved address space. The heap places buffers as if all of it had memory, and pages
 * are mapped under them afterwards, so a sequence that is repeated lands on the same pages.
 */
#include "pool/bitmap.h"
#include "pool/state.h"

#include <stdlib.h>
#include <sys/resource.h>

/* Pages of an arena to map. */
struct extent {
	struct segment *arena;
	struct span pages;
};

/* The pages under a range, widened to multiples of step bytes. */
static struct span pages_under(const struct pool *pool, const struct range *range, uint64_t size,
			       uint64_t step)
{
	return (struct span){ align_down(range->start, step) / pool->page_bytes,
			      align_up(range->start + size, step) / pool->page_bytes };
}

static bool is_mapped(const struct pool *pool, const struct range *range, uint64_t size)
{
	struct span pages = pages_under(pool, range, size, pool->page_bytes);

	return bitmap_find(range->segment->mapped, pages, false) == pages.end;
}

/* Only trimming leaves holes; without any, the best fit lacks pages only if every fit does. */
static struct range *arena_find(struct pool *pool, struct range *best, uint64_t size)
{
	const struct heap *heap = best->segment->heap;
	struct range *range = best;

	for (int left = MAPPED_CANDIDATES; range && left; range = heap_next(heap, range), left--)
		if (range->size >= size && is_mapped(pool, range, size))
			return range;
	return NULL;
}

static uint64_t growth_step(const struct pool *pool)
{
	return MAX(GROWTH_BYTES, pool->page_bytes);
}

/* Enough that most processes need one arena, yet leaving a limited address space to others. */
static uint64_t preferred_arena_bytes(const struct pool *pool)
{
	uint64_t bytes = MIN(pool->device->properties.total_bytes, ARENA_MAX_BYTES);
	struct rlimit space;

	if (!getrlimit(RLIMIT_AS, &space))
		bytes = MIN(bytes, space.rlim_cur / 8);
	return bytes;
}

static void arena_destroy(struct pool *pool, struct segment *arena)
{
	pool->device->ops->free(pool->device->backend, arena->memory);
	free(arena);
}

static accel_status arena_create(struct pool *pool, uint64_t size, struct segment **out)
{
	uint64_t step = growth_step(pool), wish = preferred_arena_bytes(pool), bytes;
	accel_device *device = pool->device;
	struct backend_memory *memory;
	struct segment *arena;
	accel_status status;
	size_t words;

	do {
		bytes = align_up(MAX(wish, size), step);
		status = device->ops->reserve(device->backend, bytes, &memory);
		wish /= 2;
	} while (status == ACCEL_ERR_NO_MEMORY && bytes > align_up(size, step));
	if (status)
		return status;

	words = bitmap_words(bytes / pool->page_bytes);
	arena = calloc(1, sizeof(*arena) + 2 * words * sizeof(uint64_t));
	if (!arena) {
		device->ops->free(device->backend, memory);
		return fail_no_host_memory();
	}
	arena->memory = memory;
	arena->bytes = bytes;
	arena->mapped = (uint64_t *)(arena + 1);
	arena->leaving = arena->mapped + words;
	*out = arena;
	return ACCEL_OK;
}

/* Marks up to bytes of the mapped pages within a free range as leaving. Under both locks. */
static uint64_t evict_range(struct pool *pool, const struct range *range, uint64_t bytes)
{
	uint64_t page = pool->page_bytes, evicted = 0;
	struct segment *arena = range->segment;
	struct span rest = { align_up(range->start, page) / page,
			     MIN((range->start + range->size) / page, arena->top) };
	struct span run;

	while (evicted < bytes && bitmap_next_run(arena->mapped, &rest, true, &run)) {
		/* Buffers are cut from a range's start, so its end is missed least. */
		if ((run.end - run.first) * page > bytes - evicted)
			run.first = run.end - howmany(bytes - evicted, page);
		bitmap_assign(arena->mapped, run, false);
		bitmap_assign(arena->leaving, run, true);
		arena->solid = MIN(arena->solid, run.first * page);
		evicted += (run.end - run.first) * page;
	}
	return evicted;
}

/* Adds to evicted until it reaches bytes. Largest first: best fit comes to those last. */
static uint64_t evict_heap(struct pool *pool, struct heap *heap, uint64_t bytes, uint64_t evicted)
{
	for (struct range *range = heap_last(heap);
	     range && range->size >= pool->page_bytes && evicted < bytes;
	     range = heap_previous(heap, range))
		evicted += evict_range(pool, range, bytes - evicted);
	return evicted;
}

/* Under both locks. */
static void note_mapped(const struct pool *pool, const struct extent *extent)
{
	struct segment *arena = extent->arena;
	struct span rest;

	bitmap_assign(arena->mapped, extent->pages, true);
	arena->top = MAX(arena->top, extent->pages.end);
	rest = (struct span){ arena->solid / pool->page_bytes, arena->top };
	arena->solid = bitmap_find(arena->mapped, rest, false) * pool->page_bytes;
}

/* Unmaps the pages that are leaving, or takes them back. Returns the calls to the driver. */
static uint64_t settle_leaving(struct pool *pool, struct segment *arena, bool unmap)
{
	struct span rest = { 0, arena->top }, run;
	accel_device *device = pool->device;
	uint64_t calls = 0;

	while (bitmap_next_run(arena->leaving, &rest, true, &run)) {
		bitmap_assign(arena->leaving, run, false);
		if (unmap) {
			device->ops->unmap(device->backend, arena->memory,
					   run.first * pool->page_bytes,
					   (run.end - run.first) * pool->page_bytes);
			calls++;
		} else {
			spin_lock(&pool->lock);
			note_mapped(pool, &(struct extent){ arena, run });
			spin_unlock(&pool->lock);
		}
	}
	return calls;
}

/* It stays if the caller has taken a range of it, and has yet to map the pages. */
static void destroy_if_bare(struct pool *pool, struct segment *arena)
{
	struct range *range;

	if (bitmap_find(arena->mapped, (struct span){ 0, arena->top }, true) < arena->top)
		return;
	spin_lock(&pool->lock);
	range = heap_first(arena->heap, arena->bytes);
	while (range && !(range->segment == arena && range_is_whole(range)))
		range = heap_next(arena->heap, range);
	if (range)
		heap_remove(arena->heap, range);
	spin_unlock(&pool->lock);
	if (range) {
		LIST_REMOVE(arena, entry);
		arena_destroy(pool, arena);
	}
}

/* A thread that wants an evicted page finds it missing, and waits for driver_lock to map it. */
static uint64_t arena_trim(struct pool *pool, struct zone *zone, uint64_t least, uint64_t most)
{
	uint64_t bytes = MIN(least, align_down(most, pool->page_bytes)), evicted, calls = 0;
	struct segment *arena, *next;

	spin_lock(&pool->lock);
	evicted = evict_heap(pool, &zone->large, bytes, 0);
	evicted = evict_heap(pool, &zone->small, bytes, evicted);
	spin_unlock(&pool->lock);
	if (evicted && !zone_drain(pool, zone))
		evicted = 0;

	for (arena = LIST_FIRST(&pool->arenas); arena; arena = next) {
		next = LIST_NEXT(arena, entry);
		calls += settle_leaving(pool, arena, evicted);
		destroy_if_bare(pool, arena);
	}
	budget_return(pool, evicted, calls);
	return evicted;
}

static uint64_t missing_bytes(const struct pool *pool, const struct extent *extent)
{
	struct span rest = extent->pages, run;
	uint64_t pages = 0;

	while (bitmap_next_run(extent->arena->mapped, &rest, false, &run))
		pages += run.end - run.first;
	return pages * pool->page_bytes;
}

static accel_status map_missing(struct pool *pool, uint64_t bytes, void *data)
{
	const struct extent *extent = data;
	struct span rest = extent->pages, run;
	struct segment *arena = extent->arena;
	accel_device *device = pool->device;
	uint64_t page = pool->page_bytes;
	accel_status status = ACCEL_OK;

	(void)bytes;
	while (!status && bitmap_next_run(arena->mapped, &rest, false, &run))
		status = device->ops->map(device->backend, arena->memory, run.first * page,
					  (run.end - run.first) * page);
	if (!status)
		return ACCEL_OK;
	rest = (struct span){ extent->pages.first, run.first };
	while (bitmap_next_run(arena->mapped, &rest, false, &run))
		device->ops->unmap(device->backend, arena->memory, run.first * page,
				   (run.end - run.first) * page);
	return status;
}

static accel_status back_range(struct pool *pool, struct range *range, struct shortage *shortage)
{
	struct extent extent = { range->segment,
				 pages_under(pool, range, range->size, growth_step(pool)) };
	accel_status status;

	status = budget_try(pool, missing_bytes(pool, &extent), map_missing, &extent, shortage);
	if (shortage->of) {
		extent.pages = pages_under(pool, range, range->size, pool->page_bytes);
		status = budget_obtain(pool, missing_bytes(pool, &extent), map_missing, &extent,
				       shortage);
	}
	if (status)
		return status;
	spin_lock(&pool->lock);
	note_mapped(pool, &extent);
	spin_unlock(&pool->lock);
	return ACCEL_OK;
}

static accel_status take_from_new_arena(struct pool *pool, struct heap *heap, uint64_t size,
					struct range **out)
{
	struct segment *arena;
	accel_status status = arena_create(pool, size, &arena);

	/* Empty arenas may be what has used up the address space. */
	if (status == ACCEL_ERR_NO_MEMORY) {
		pool_trim(pool, UINT64_MAX, UINT64_MAX);
		status = arena_create(pool, size, &arena);
	}
	if (status)
		return status;
	status = pool_lock_stocked(pool, heap);
	if (status) {
		arena_destroy(pool, arena);
		return status;
	}
	arena->heap = heap;
	*out = heap_take(heap, heap_give(heap, heap_add(heap, arena, 0, arena->bytes)), size);
	spin_unlock(&pool->lock);
	LIST_INSERT_HEAD(&pool->arenas, arena, entry);
	return ACCEL_OK;
}

static accel_status arena_grow(struct pool *pool, struct heap *heap, uint64_t size,
			       struct shortage *shortage, struct range **out)
{
	accel_status status = pool_lock_stocked(pool, heap);
	struct range *range;

	if (status)
		return status;
	range = heap_find(heap, size);
	if (range)
		range = heap_take(heap, range, size);
	spin_unlock(&pool->lock);
	if (!range) {
		status = take_from_new_arena(pool, heap, size, &range);
		if (status)
			return status;
	}

	status = back_range(pool, range, shortage);
	if (status) {
		spin_lock(&pool->lock);
		heap_give(heap, range);
		spin_unlock(&pool->lock);
		return status;
	}
	*out = range;
	return ACCEL_OK;
}

const struct source arena_source = {
	.find = arena_find,
	.grow = arena_grow,
	.trim = arena_trim,
};
