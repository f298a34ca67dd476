/* SPDX-License-Identifier: MIT */
/* What queues ask of fences. */
#ifndef FENCE_H
#define FENCE_H

#include "link/interrupt.h"

#include <accel/accel.h>

enum fence_role {
	FENCE_WAITER,
	FENCE_SIGNALLER, /* the owner's close takes effect once the last of these is gone */
};

/* Refuses NULL, an inherited fence and, for a signaller, an imported one. */
accel_status fence_get(accel_fence *fence, enum fence_role role);
void fence_put(accel_fence *fence, enum fence_role role);
/* Waits with no deadline; ACCEL_ERR_CANCELLED once the interrupt is raised. */
accel_status fence_wait_interruptible(accel_fence *fence, uint64_t value,
				      struct interrupt *interrupt);

#endif
