/* SPDX-License-Identifier: MIT */
#ifndef KERNEL_H
#define KERNEL_H

#include "device.h"

accel_status kernel_cache_create(accel_device *device, struct kernel_cache **out);
/* No kernel is held. */
void kernel_cache_destroy(struct kernel_cache *cache);

/* A held kernel keeps its device open; one that is only cached does not. */
void kernel_hold(accel_kernel *kernel); /* accel_kernel_close() undoes it */

#endif
