// SPDX-License-Identifier: MIT
#include "pool/lock.h"
#include "pool/tuning.h"

static void spin_for(int64_t ns)
{
	int64_t deadline = deadline_after(ns);

	while (!deadline_passed(deadline))
		cpu_relax();
}

void spin_lock_contended(struct spinlock *lock)
{
	const struct timespec nap = to_timespec(LOCK_SLEEP_NS);
	int64_t backoff = LOCK_FIRST_BACKOFF_NS, spun = 0;

	do {
		/* Yielding would not let a holder of lower real-time priority run. */
		if (spun >= LOCK_SPIN_NS) {
			nanosleep(&nap, NULL);
			continue;
		}
		spin_for(backoff);
		spun += backoff;
		backoff = MIN(2 * backoff, LOCK_MAX_BACKOFF_NS);
	} while (atomic_load_explicit(&lock->taken, memory_order_relaxed) ||
		 atomic_exchange_explicit(&lock->taken, true, memory_order_acquire));
}
