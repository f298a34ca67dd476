// SPDX-License-Identifier: MIT
/* A queue's life, its error, and waits for all of its work. */
#include "queue/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

accel_status queue_check(const accel_queue *queue)
{
	if (unlikely(!queue))
		return fail(ACCEL_ERR_INVALID, "the queue is NULL");
	return inherited(queue->epoch) ? fail_inherited("queue") : ACCEL_OK;
}

accel_device *queue_device(const accel_queue *queue)
{
	return queue->device;
}

void *accel_queue_native_handle(accel_queue *queue)
{
	return queue_check(queue) ? NULL : queue->stream->native;
}

void queue_fail(accel_queue *queue, accel_status status)
{
	if (queue->error)
		return;
	queue->error = status;
	snprintf(queue->error_text, sizeof(queue->error_text), "%s: the queue has failed: %s",
		 queue->device->label, accel_last_error());
	log_line("%s", queue->error_text);
}

accel_status queue_error(const accel_queue *queue)
{
	return unlikely(queue->error) ? fail(queue->error, "%s", queue->error_text) : ACCEL_OK;
}

bool queue_sleep(accel_queue *queue, int64_t deadline)
{
	struct timespec until = to_timespec(deadline);

	if (deadline == ACCEL_FOREVER)
		return !pthread_cond_wait(&queue->changed, &queue->lock);
	return deadline && !pthread_cond_timedwait(&queue->changed, &queue->lock, &until);
}

accel_status queue_create(accel_device *device, uint32_t flags, accel_queue **out)
{
	accel_queue *queue = calloc(1, sizeof(*queue));
	pthread_condattr_t monotonic;
	accel_status status;

	if (!queue)
		return fail_no_host_memory();
	status = device->ops->stream_create(device->backend, &queue->stream);
	if (status) {
		free(queue);
		return fail_within(status, "%s: cannot create a queue", device->label);
	}
	queue->device = device;
	queue->ops = device->ops;
	queue->epoch = device->epoch;
	queue->flags = flags;
	atomic_init(&queue->refs, 1);
	STAILQ_INIT(&queue->held);
	pthread_mutex_init(&queue->lock, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&queue->changed, &monotonic);
	pthread_condattr_destroy(&monotonic);
	pthread_cond_init(&queue->service.wake, NULL);
	*out = queue;
	return ACCEL_OK;
}

accel_status accel_queue_create(accel_device *device, uint32_t flags, accel_queue **out)
{
	accel_status status = out ? device_check(device) : fail_null();
	accel_queue *queue;

	if (status)
		return status;
	if (flags & ~ACCEL_QUEUE_BLOCKING)
		return fail(ACCEL_ERR_INVALID, "unknown queue flags %#x", flags);
	status = queue_create(device, flags, &queue);
	if (status)
		return status;
	device_get(device);
	pthread_mutex_lock(&device->queues_lock);
	queue->serial = ++device->num_queues_made;
	queue->is_listed = true;
	TAILQ_INSERT_TAIL(&device->queues, queue, listed);
	pthread_mutex_unlock(&device->queues_lock);
	*out = queue;
	return ACCEL_OK;
}

void queue_put(accel_queue *queue)
{
	if (!ref_put(&queue->refs))
		return;
	pthread_cond_destroy(&queue->service.wake);
	pthread_cond_destroy(&queue->changed);
	pthread_mutex_destroy(&queue->lock);
	free(queue->ring.slots);
	free(queue);
}

static void drain_locked(accel_queue *queue)
{
	uint64_t held = queue->held_in;

	while (queue->held_out < held)
		queue_sleep(queue, ACCEL_FOREVER);
	queue_wait(queue, queue->issued, ACCEL_FOREVER);
}

accel_status queue_drain(accel_queue *queue)
{
	accel_status status;

	queue_lock(queue);
	drain_locked(queue);
	status = queue_error(queue);
	queue_unlock(queue);
	return status;
}

accel_status check_may_wait(const accel_device *device)
{
	if (unlikely(in_callback_of == device))
		return fail(ACCEL_ERR_INVALID, "%s: a callback cannot wait on its own device",
			    device->label);
	return ACCEL_OK;
}

accel_status accel_queue_synchronize(accel_queue *queue)
{
	accel_status status = queue_check(queue);

	if (!status)
		status = check_may_wait(queue->device);
	return status ? status : queue_drain(queue);
}

void queue_destroy(accel_queue *queue)
{
	queue_lock(queue);
	/* A callback may add work to its own queue. */
	do
		drain_locked(queue);
	while (queue->held_out != queue->held_in || queue->done != queue->issued);
	while (queue->in_backend)
		queue_sleep(queue, ACCEL_FOREVER);
	queue_unlock(queue);
	service_stop(queue);
	accel_graph_close(queue->recording);
	queue->ops->stream_destroy(queue->stream);
	if (queue->staging.memory)
		queue->ops->free(queue->device->backend, queue->staging.memory);
	queue_put(queue);
}

void accel_queue_destroy(accel_queue *queue)
{
	accel_device *device;

	if (!queue || inherited(queue->epoch))
		return;
	device = queue->device;
	if (in_callback_of && pthread_equal(pthread_self(), queue->service.thread)) {
		set_error("%s: a callback cannot destroy its own queue", device->label);
		return;
	}
	/* It stays listed while it drains, so that the device's waits still cover it. */
	ref_get(&queue->refs);
	queue_destroy(queue);
	pthread_mutex_lock(&device->queues_lock);
	TAILQ_REMOVE(&device->queues, queue, listed);
	queue->is_listed = false;
	pthread_mutex_unlock(&device->queues_lock);
	queue_put(queue);
	device_put(device);
}

accel_status accel_queue_cancel(accel_queue *queue)
{
	accel_status status = queue_check(queue);
	accel_queue *other;

	if (status)
		return status;
	queue_lock(queue);
	queue_fail(queue, fail(ACCEL_ERR_CANCELLED, "it was cancelled"));
	if (queue->running)
		interrupt_raise(&queue->service.interrupt);
	/* Behind a callback or a transfer that has begun, nothing may be seen to end before it. */
	if (!queue->running || queue->running->type->is_wait)
		while (!STAILQ_EMPTY(&queue->held))
			queue_execute_held(queue, true);
	other = queue->service.waits_on;
	if (other)
		ref_get(&other->refs);
	queue_unlock(queue);

	if (other) {
		queue_lock(other);
		pthread_cond_broadcast(&other->changed);
		queue_unlock(other);
		queue_put(other);
	}
	return ACCEL_OK;
}

accel_status accel_queue_reset(accel_queue *queue)
{
	accel_status status = queue_check(queue);
	eventfd_t count;

	if (!status)
		status = check_may_wait(queue->device);
	if (status)
		return status;
	queue_lock(queue);
	while (queue->error && (queue->held_out != queue->held_in || queue->done != queue->issued))
		drain_locked(queue);
	if (!queue->lost) {
		queue->error = ACCEL_OK;
		if (atomic_exchange(&queue->service.interrupt.raised, false))
			eventfd_read(queue->service.interrupt.eventfd, &count);
	}
	status = queue_error(queue);
	queue_unlock(queue);
	return status;
}

/*
 * Walks the device's queues, holding no lock between steps: lets go of one and returns a reference
 * to the next. NULL starts and ends the walk.
 */
static accel_queue *next_queue(accel_device *device, accel_queue *queue)
{
	accel_queue *next;

	pthread_mutex_lock(&device->queues_lock);
	next = queue && queue->is_listed ? queue : TAILQ_FIRST(&device->queues);
	while (queue && next && next->serial <= queue->serial)
		next = TAILQ_NEXT(next, listed);
	if (next)
		ref_get(&next->refs);
	pthread_mutex_unlock(&device->queues_lock);
	if (queue)
		queue_put(queue);
	return next;
}

accel_status accel_device_synchronize(accel_device *device)
{
	accel_status status = device_check(device);

	if (!status)
		status = check_may_wait(device);
	if (status)
		return status;
	for (accel_queue *queue = NULL; (queue = next_queue(device, queue));) {
		accel_status error = queue_drain(queue);

		if (error)
			status = error;
	}
	return status;
}

void queues_reclaim(accel_device *device, int64_t deadline)
{
	/* This thread holds a queue's lock. */
	if (in_native_op)
		return;
	for (accel_queue *queue = NULL; (queue = next_queue(device, queue));) {
		queue_lock(queue);
		queue_wait(queue, queue->issued, deadline);
		queue_unlock(queue);
	}
}
