/* SPDX-License-Identifier: MIT */
#ifndef POOL_POOL_H
#define POOL_POOL_H

#include "device.h"

/* The device's backend, link and properties are ready. Reads ACCEL_MEMORY_LIMIT. */
accel_status pool_create(accel_device *device, struct pool **out);
/* No buffer is left. */
void pool_destroy(struct pool *pool);

#endif
