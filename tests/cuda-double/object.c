// SPDX-License-Identifier: MIT
#include <search.h>

#include "driver.h"

struct object_list handles;

/* The same handles by address, so that a stale one is refused without being read. */
static void *handle_tree;

static int compare_addresses(const void *a, const void *b)
{
	return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void *object_new(size_t size, void (*destroy)(void *self))
{
	struct object *object = zalloc(size);

	object->refs = 1;
	object->destroy = destroy;
	return object;
}

void *object_get(void *self)
{
	struct object *object = self;

	if (object)
		object->refs++;
	return object;
}

void object_put(void *self)
{
	struct object *object = self;

	if (!object || --object->refs)
		return;
	if (object->destroy)
		object->destroy(object);
	free(object);
}

/* The handle takes over the caller's reference. */
void handle_open(void *self, enum kind kind, CUcontext context, void (*close)(void *self))
{
	struct object *object = self;

	object->kind = kind;
	object->context = context;
	object->close = close;
	must(tsearch(object, &handle_tree, compare_addresses));
	LIST_INSERT_HEAD(&handles, object, link);
	driver.stats.objects++;
}

void handle_close(void *self)
{
	struct object *object = self;

	tdelete(object, &handle_tree, compare_addresses);
	LIST_REMOVE(object, link);
	driver.stats.objects--;
	object->kind = 0;
	if (object->close)
		object->close(object);
	object_put(object);
}

bool handle_is(const void *self, enum kind kind)
{
	const struct object *object = self;

	return object && tfind(object, &handle_tree, compare_addresses) && object->kind == kind;
}

CUresult handle_check(const void *self, enum kind kind)
{
	const struct object *object = self;

	REQUIRE(handle_is(self, kind), CUDA_ERROR_INVALID_HANDLE, "not a live handle of that type");
	return object->context ? object->context->fault : CUDA_SUCCESS;
}

/* Oldest first: what owns other handles is opened before them, and closes them itself. */
static struct object *oldest_handle(CUcontext context)
{
	struct object *object, *oldest = NULL;

	LIST_FOREACH(object, &handles, link)
		if (object->context == context) // NOLINT(clang-analyzer-unix.Malloc): unlinked
			oldest = object;
	return oldest;
}

unsigned int handle_close_all(CUcontext context)
{
	struct object *object;
	unsigned int count = 0;

	for (; (object = oldest_handle(context)); count++)
		handle_close(object);
	return count;
}
