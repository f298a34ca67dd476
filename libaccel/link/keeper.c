// SPDX-License-Identifier: MIT
/*
 * Makes an owner's death visible without the module. A keeper is a thread that does nothing but
 * hold the robust futexes of exported fences. It ends only at exit or exec, and the kernel then
 * marks each one, before it tears the address space down. No descriptor or PID is involved, so
 * forked children and PID namespaces make no difference.
 */
#include "base/clock.h"
#include "base/process.h"
#include "link/embedded.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NO_TID UINT32_MAX

struct keeper {
	struct robust_list_head robust;
	TAILQ_HEAD(held_timelines, timeline) held; /* the robust list, out of peers' reach */
	unsigned int count;
	atomic_uint tid; /* 0 until the thread runs */
	unsigned int epoch;
	struct keeper *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Newest first, so the inherited ones are last. Atomic, as another thread may fork at any point. */
static _Atomic(struct keeper *) keepers;

static void reset_lock(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_lock);
}

static void *keep(void *data)
{
	struct keeper *keeper = data;
	bool working = !syscall(SYS_set_robust_list, &keeper->robust, sizeof(keeper->robust));

	atomic_store(&keeper->tid, working ? (unsigned int)gettid() : NO_TID);
	futex_wake(&keeper->tid, 1);
	if (!working)
		return NULL;
	for (;;)
		pause();
}

static accel_status keeper_start(struct keeper *keeper)
{
	accel_status status;
	pthread_t thread;

	keeper->robust.list.next = &keeper->robust.list;
	keeper->robust.futex_offset = (long)offsetof(struct embedded_page, life) -
				      (long)offsetof(struct embedded_page, robust_next);
	TAILQ_INIT(&keeper->held);
	keeper->epoch = process_epoch;
	status = thread_start(&thread, "accel-keeper", keep, keeper);
	if (status)
		return status;
	while (!atomic_load(&keeper->tid))
		futex_wait(&keeper->tid, 0, ACCEL_FOREVER);
	if (keeper->tid == NO_TID) {
		pthread_join(thread, NULL);
		return fail(ACCEL_ERR_UNSUPPORTED,
			    "sharing a fence without the module needs set_robust_list(): allow it");
	}
	pthread_detach(thread);
	return ACCEL_OK;
}

static accel_status keeper_with_room(struct keeper **out)
{
	struct keeper *keeper;
	accel_status status;

	for (keeper = keepers; keeper && !inherited(keeper->epoch); keeper = keeper->next) {
		if (keeper->count < ROBUST_LIST_LIMIT) {
			*out = keeper;
			return ACCEL_OK;
		}
	}
	keeper = calloc(1, sizeof(*keeper));
	if (!keeper)
		return fail_no_host_memory();
	status = keeper_start(keeper);
	if (status) {
		free(keeper);
		return status;
	}
	keeper->next = keepers;
	keepers = keeper;
	*out = keeper;
	return ACCEL_OK;
}

/* NULL stands for the list's head. */
static struct robust_list *robust_entry(struct keeper *keeper, struct timeline *timeline)
{
	return timeline ? (struct robust_list *)&embedded_page(timeline)->robust_next :
			  &keeper->robust.list;
}

/* The process may be killed between any two stores, and the list is whole after each. */
static void point(struct keeper *keeper, struct timeline *from, struct timeline *to)
{
	__atomic_store_n(&robust_entry(keeper, from)->next, robust_entry(keeper, to),
			 __ATOMIC_SEQ_CST);
}

accel_status keeper_hold(struct timeline *timeline)
{
	accel_status status = ACCEL_OK;
	struct keeper *keeper = NULL;

	pthread_mutex_lock(&lock);
	if (!timeline->keeper)
		status = keeper_with_room(&keeper);
	if (keeper) {
		atomic_store(&embedded_page(timeline)->life, keeper->tid | FUTEX_WAITERS);
		point(keeper, timeline, TAILQ_FIRST(&keeper->held));
		point(keeper, NULL, timeline);
		TAILQ_INSERT_HEAD(&keeper->held, timeline, in_keeper);
		keeper->count++;
		timeline->keeper = keeper;
	}
	pthread_mutex_unlock(&lock);
	return status;
}

void keeper_drop(struct timeline *timeline)
{
	struct keeper *keeper = timeline->keeper;

	if (!keeper)
		return;
	pthread_mutex_lock(&lock);
	point(keeper, TAILQ_PREV(timeline, held_timelines, in_keeper),
	      TAILQ_NEXT(timeline, in_keeper));
	TAILQ_REMOVE(&keeper->held, timeline, in_keeper);
	keeper->count--;
	pthread_mutex_unlock(&lock);
}
