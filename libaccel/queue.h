/* SPDX-License-Identifier: MIT */
/* What the rest of the library asks of queues. */
#ifndef QUEUE_H
#define QUEUE_H

#include "device.h"

/* One operation's commands for the queue's own device, and what they use. */
struct work {
	const struct command *commands;
	size_t num_commands;
	accel_buffer *const *buffers;
	size_t num_buffers;
	accel_kernel *kernel; /* or NULL */
	bool no_graph; /* refuse it while the queue records a graph */
};

/* Ends a queue, but leaves its reference to the device to the caller. */
void queue_destroy(accel_queue *queue);
/* Refuses NULL and inherited queues. */
accel_status queue_check(const accel_queue *queue);
accel_device *queue_device(const accel_queue *queue);
/*
 * Adds the work, whole or not at all, and keeps its buffers and kernel until it is done. Never
 * waits for it: a public call ends with queue_settle(), once it holds no lock.
 */
accel_status queue_add_work(accel_queue *queue, const struct work *work);
/* Passes an error on; otherwise, on a blocking queue, waits for its work. */
accel_status queue_settle(accel_queue *queue, accel_status status);

/*
 * Lets go of the buffers of finished work, on all of the device's queues, after waiting until the
 * deadline at most for the work that has reached the device. It calls into the pool, so the caller
 * holds no pool lock. It takes no reference to the device.
 */
void queues_reclaim(accel_device *device, int64_t deadline);

/* Copies outside any of the caller's queues, and waits. */
accel_status transfer_upload(accel_buffer *dst, size_t offset, const void *src, size_t bytes);
accel_status transfer_download(void *dst, accel_buffer *src, size_t offset, size_t bytes);

#endif
