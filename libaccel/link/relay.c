// SPDX-License-Identifier: MIT
/*
 * A relay is a thread that sleeps on futexes for those who cannot. It makes the eventfd of an armed
 * watch readable, and it keeps vigil over imported fences: it turns the kernel's mark of an owner's
 * death into a ring of the bell that waiters sleep on.
 */
#include "base/clock.h"
#include "base/process.h"
#include "link/embedded.h"

#include <stdlib.h>
#include <sys/eventfd.h>

/*
 * At a death the kernel wakes one vigil, which wakes the rest. If there are several, that one may
 * be stopped or killed first, so each also looks this often.
 */
#define RECHECK_NS (50 * NS_PER_MS)
/* How often to look at armed watches, where the kernel cannot sleep on several futexes. */
#define POLL_NS NS_PER_MS
/* A vigil takes two futexes, and the relay one of its own. */
#define MAX_WATCHES ((FUTEX_WAITV_MAX - 1) / 2)

struct relay {
	LIST_HEAD(, watch) watches;
	unsigned int count;
	atomic_uint bell; /* rung when there is more to sleep on */
	unsigned int epoch;
	struct relay *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the relays and their watches */
/* Newest first, so the inherited ones are last. Atomic, as another thread may fork at any point. */
static _Atomic(struct relay *) relays;
static atomic_uint num_pending;

static void reset_after_fork(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	num_pending = 0;
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, reset_after_fork);
}

static void set_state(struct watch *watch, bool pending, bool readable)
{
	eventfd_t count;

	/* Each arming that is met writes, so that edge-triggered epoll sees it too. */
	if (readable)
		eventfd_write(watch->fd, 1);
	else if (watch->readable)
		eventfd_read(watch->fd, &count);
	/* Last, since relay_flush() takes 0 to mean that every fd is up to date. */
	if (pending != watch->pending)
		atomic_fetch_add(&num_pending, pending ? 1 : -1);
	watch->pending = pending;
	watch->readable = readable;
}

static void leave(struct watch *watch)
{
	if (!watch->relay)
		return;
	LIST_REMOVE(watch, in_relay);
	watch->relay->count--;
	watch->relay = NULL;
}

/* Returns whether the vigil needs rechecking. */
static bool tend_vigil(struct watch *vigil, struct bells *bells)
{
	struct embedded_page *page = embedded_page(vigil->timeline);
	unsigned int life = atomic_load(&page->life), vigils = atomic_load(&page->vigils);

	if (!timeline_failure(vigil->timeline)) {
		bells_add(bells, &page->life, life);
		if (vigils == 1)
			bells_add(bells, &page->vigils, vigils);
		return vigils != 1;
	}
	bell_ring(&page->bell);
	bell_wake_all(&page->life);
	leave(vigil);
	return false;
}

/* Serves the watches that are due, and gathers the others' bells. Returns whether to recheck. */
static bool tend(struct relay *relay, struct bells *bells)
{
	struct watch *watch, *next;
	bool recheck = false;

	pthread_mutex_lock(&lock);
	bells->count = 0;
	bells_add(bells, &relay->bell, atomic_load(&relay->bell));
	for (watch = LIST_FIRST(&relay->watches); watch; watch = next) {
		next = LIST_NEXT(watch, in_relay);
		if (watch == &watch->timeline->vigil)
			recheck |= tend_vigil(watch, bells);
		else if (watch->pending && !bells_add_goal(bells, watch->timeline, watch->value))
			set_state(watch, false, true);
	}
	pthread_mutex_unlock(&lock);
	return recheck;
}

/* Only the kernel uses the bells' addresses, and it copes with one that has been unmapped. */
static void *run(void *data)
{
	struct bells bells;

	for (;;) {
		bool recheck = tend(data, &bells);

		if (bells_sleep(&bells, recheck ? deadline_after(RECHECK_NS) : ACCEL_FOREVER))
			continue;
		bells.count = 1;
		bells_sleep(&bells, deadline_after(num_pending ? POLL_NS : RECHECK_NS));
	}
	return NULL;
}

static accel_status relay_start(struct relay **out)
{
	struct relay *relay = calloc(1, sizeof(*relay));
	accel_status status;
	pthread_t thread;

	if (!relay)
		return fail_no_host_memory();
	relay->epoch = process_epoch;
	relay->next = relays;
	status = thread_start(&thread, "accel-relay", run, relay);
	if (status) {
		free(relay);
		return status;
	}
	pthread_detach(thread);
	relays = relay;
	*out = relay;
	return ACCEL_OK;
}

static accel_status join(struct watch *watch)
{
	struct relay *relay = relays;

	if (watch->relay)
		return ACCEL_OK;
	while (relay && relay->count == MAX_WATCHES)
		relay = relay->next;
	if (!relay || inherited(relay->epoch)) {
		accel_status status = relay_start(&relay);

		if (status)
			return status;
	}
	LIST_INSERT_HEAD(&relay->watches, watch, in_relay);
	relay->count++;
	watch->relay = relay;
	return ACCEL_OK;
}

accel_status relay_keep_vigil(struct timeline *timeline)
{
	accel_status status = ACCEL_OK;

	if (timeline->owner || atomic_load_explicit(&timeline->under_vigil, memory_order_acquire))
		return ACCEL_OK;
	pthread_mutex_lock(&lock);
	if (!timeline->under_vigil) {
		timeline->vigil.timeline = timeline;
		status = join(&timeline->vigil);
	}
	if (!status && !timeline->under_vigil) {
		bell_ring(&embedded_page(timeline)->vigils);
		bell_ring(&timeline->vigil.relay->bell);
		timeline->under_vigil = true;
	}
	pthread_mutex_unlock(&lock);
	return status;
}

void relay_end_vigil(struct timeline *timeline)
{
	if (!timeline->under_vigil)
		return;
	pthread_mutex_lock(&lock);
	/* Asleep on the futexes, the relay would keep the page. */
	if (timeline->vigil.relay)
		bell_ring(&timeline->vigil.relay->bell);
	leave(&timeline->vigil);
	pthread_mutex_unlock(&lock);
}

static accel_status await_value(struct watch *watch, uint64_t value)
{
	accel_status status = join(watch);

	if (status)
		return status;
	watch->value = value;
	/* Pending first, for relay_flush() in a signaller that has seen the threshold. */
	set_state(watch, true, false);
	if (request_wake(watch->timeline, value))
		bell_ring(&watch->relay->bell);
	else
		set_state(watch, false, true);
	return ACCEL_OK;
}

accel_status relay_arm(struct watch *watch, uint64_t value)
{
	accel_status status = relay_keep_vigil(watch->timeline), outcome;

	if (status)
		return status;
	pthread_mutex_lock(&lock);
	if (timeline_settled(watch->timeline, value, &outcome))
		set_state(watch, false, true);
	else
		status = await_value(watch, value);
	pthread_mutex_unlock(&lock);
	return status;
}

void relay_disarm(struct watch *watch)
{
	pthread_mutex_lock(&lock);
	set_state(watch, false, false);
	leave(watch);
	pthread_mutex_unlock(&lock);
}

void relay_flush(const struct timeline *timeline)
{
	struct watch *watch;

	if (!num_pending)
		return;
	pthread_mutex_lock(&lock);
	for (struct relay *relay = relays; relay && !inherited(relay->epoch); relay = relay->next)
		LIST_FOREACH(watch, &relay->watches, in_relay)
			if (watch->pending && watch->timeline->inode == timeline->inode &&
			    !request_wake(watch->timeline, watch->value))
				set_state(watch, false, true);
	pthread_mutex_unlock(&lock);
}
