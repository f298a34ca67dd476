/* SPDX-License-Identifier: MIT */
/* What the parts of the embedded link's fences share. */
#ifndef LINK_EMBEDDED_H
#define LINK_EMBEDDED_H

#include "link/timeline.h"

#include <sys/syscall.h>

/* For the headers of Linux 5.15. The call has this number on every architecture that we run on. */
#ifndef FUTEX_WAITV_MAX
#define FUTEX_WAITV_MAX 128
#define FUTEX_32 2
struct futex_waitv {
	uint64_t val, uaddr;
	uint32_t flags, reserved;
};
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

#define EMBEDDED_FENCE_MAGIC 0x31636e6566636361ull /* "accfenc1" */

/* Processes with different versions of the library share this page: its layout is frozen. */
struct embedded_page {
	struct timeline_page common;
	atomic_uint bell; /* the futex that waiters sleep on; it grows with each wake */
	atomic_uint life; /* a robust futex, held by the owner's keeper */
	uint64_t magic;
	uint64_t robust_next; /* for the owner's kernel; no process reads it */
	atomic_uint vigils; /* how many importers have ever slept on life */
	uint32_t pad;
};

static inline struct embedded_page *embedded_page(const struct timeline *timeline)
{
	return (struct embedded_page *)timeline->page;
}

/* Futexes to sleep on, any of which ends the sleep. */
struct bells {
	struct futex_waitv entries[FUTEX_WAITV_MAX];
	unsigned int count;
};

void bells_add(struct bells *bells, const atomic_uint *bell, unsigned int seen);
/* Asks the owner to ring the bell at value; false if a wait for it is already over. */
bool request_wake(struct timeline *timeline, uint64_t value);
/* The same, and adds that bell. */
bool bells_add_goal(struct bells *bells, struct timeline *timeline, uint64_t value);
/* May return early. False if the kernel cannot sleep on several futexes, as before Linux 5.16. */
bool bells_sleep(const struct bells *bells, int64_t deadline);
void bell_wake_all(const atomic_uint *bell);
/* Also ends the sleep of anyone who has read the bell and is not yet asleep. */
void bell_ring(atomic_uint *bell);

/* From now on, this process's exit or exec marks the timeline's life. May be repeated. */
accel_status keeper_hold(struct timeline *timeline);
void keeper_drop(struct timeline *timeline);

/* From now on, the owner's death rings the timeline's bell. May be repeated. */
accel_status relay_keep_vigil(struct timeline *timeline);
void relay_end_vigil(struct timeline *timeline);
accel_status relay_arm(struct watch *watch, uint64_t value);
void relay_disarm(struct watch *watch);
/* Brings this process's watches of a timeline up to date, without waiting for a relay. */
void relay_flush(const struct timeline *timeline);

#endif
