/* SPDX-License-Identifier: MIT */
/*
 * A lock for sections of a few dozen instructions. Nobody is woken, so it costs one atomic exchange
 * where a mutex costs two, and unlocking touches nothing after the store that frees it.
 */
#ifndef POOL_LOCK_H
#define POOL_LOCK_H

#include "base/util.h"

struct spinlock {
	atomic_bool taken;
};

void spin_lock_contended(struct spinlock *lock);

static inline void spin_lock(struct spinlock *lock)
{
	if (unlikely(atomic_exchange_explicit(&lock->taken, true, memory_order_acquire)))
		spin_lock_contended(lock);
}

static inline void spin_unlock(struct spinlock *lock)
{
	atomic_store_explicit(&lock->taken, false, memory_order_release);
}

#endif
