// SPDX-License-Identifier: MIT
/* Sleeping and waking on the embedded link. tests/model/fence.pml checks this protocol. */
#include "base/clock.h"
#include "link/embedded.h"

#include <limits.h>
#include <linux/time_types.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

void bells_add(struct bells *bells, const atomic_uint *bell, unsigned int seen)
{
	bells->entries[bells->count++] =
		(struct futex_waitv){ .val = seen, .uaddr = (uintptr_t)bell, .flags = FUTEX_32 };
}

bool request_wake(struct timeline *timeline, uint64_t value)
{
	_Atomic uint64_t *wake_at = &timeline->page->wake_at;
	uint64_t present = atomic_load(wake_at);
	accel_status status;

	if (timeline_settled(timeline, value, &status))
		return false;
	while (value < present && !atomic_compare_exchange_weak(wake_at, &present, value))
		;
	return !timeline_settled(timeline, value, &status);
}

/*
 *	waiter				signaller
 *	W1 load bell			S1 store value
 *	W2 lower wake_at		S2 load wake_at; stop if it is higher
 *	W3 load value			S3 store all ones to wake_at
 *	W4 sleep if bell is as in W1	S4 add 1 to bell, and wake everyone
 *
 * Every access is sequentially consistent. If W3 misses S1, then W2 precedes S2, which sees the
 * threshold unless some S3 has erased it. That S3 followed W2, so its S4 follows W1 and ends W4.
 *
 * W2-W3 and S1-S2 are a store and then a load of another word, which release and acquire would not
 * order. On x86-64 the stores are locked instructions. On arm64 they are STLR or CASAL and the
 *loads are LDAR, which never passes an earlier store-release; an acquire load may be LDAPR, which
 *does.
 *
 * A waiter leaves nothing to undo, so one that is killed costs the signaller one needless wake.
 */
bool bells_add_goal(struct bells *bells, struct timeline *timeline, uint64_t value)
{
	atomic_uint *bell = &embedded_page(timeline)->bell;
	unsigned int seen = atomic_load(bell);

	if (!request_wake(timeline, value))
		return false;
	bells_add(bells, bell, seen);
	return true;
}

bool bells_sleep(const struct bells *bells, int64_t deadline)
{
	struct __kernel_timespec until64 = { deadline / NS_PER_S, deadline % NS_PER_S };
	struct timespec until = to_timespec(deadline);
	const struct futex_waitv *first = bells->entries;
	bool timed = deadline != ACCEL_FOREVER;

	if (bells->count == 1) {
		syscall(SYS_futex, (uintptr_t)first->uaddr, FUTEX_WAIT_BITSET, (uint32_t)first->val,
			timed ? &until : NULL, NULL, FUTEX_BITSET_MATCH_ANY);
		return true;
	}
	/* A seccomp filter that does not know the call may give EPERM. */
	return syscall(SYS_futex_waitv, first, bells->count, 0, timed ? &until64 : NULL,
		       CLOCK_MONOTONIC) >= 0 ||
	       (errno != ENOSYS && errno != EPERM);
}

void bell_wake_all(const atomic_uint *bell)
{
	syscall(SYS_futex, bell, FUTEX_WAKE, INT_MAX);
}

void bell_ring(atomic_uint *bell)
{
	atomic_fetch_add(bell, 1);
	bell_wake_all(bell);
}

void interrupt_raise(struct interrupt *interrupt)
{
	atomic_store(&interrupt->raised, true);
	eventfd_write(interrupt->eventfd, 1);
	pthread_mutex_lock(&interrupt->lock);
	if (interrupt->bell)
		bell_ring(interrupt->bell);
	pthread_mutex_unlock(&interrupt->lock);
}
