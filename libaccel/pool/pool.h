/* SPDX-License-Identifier: MIT */
#ifndef POOL_POOL_H
#define POOL_POOL_H

#include "device.h"

/* The device's backend, link and properties are ready. Reads ACCEL_MEMORY_LIMIT. */
accel_status pool_create(accel_device *device, struct pool **out);
/* No buffer is left. */
void pool_destroy(struct pool *pool);

/* accel_buffer_free() and the end of the last use, for a buffer that the pool counts. */
void pool_drop_hold(accel_buffer *buffer);
void pool_retire(accel_buffer *buffer);

/* The regions that a device has imported. */
struct imports {
	pthread_mutex_t lock;
	LIST_HEAD(, import) list;
};

struct imports *pool_imports(struct pool *pool);

#endif
