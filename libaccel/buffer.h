/* SPDX-License-Identifier: MIT */
#ifndef BUFFER_H
#define BUFFER_H

#include "device.h"

/*
 * A buffer has holders (the caller, graphs, exported tensors) and uses (unfinished work). It counts
 * as live while it has a holder; its memory is reused only once it has neither. Until then it keeps
 * its device open.
 */
struct accel_buffer {
	accel_device *device;
	struct backend_memory *memory; /* may be NULL if bytes is 0 */
	uint64_t address;
	size_t bytes;
	bool read_only;
};

void buffer_hold(accel_buffer *buffer); /* accel_buffer_free() undoes it */
/* The caller has a hold. */
void buffer_use(accel_buffer *buffer);
/* Called with a queue's lock held; it may take the pool's. */
void buffer_unuse(accel_buffer *buffer);

/* Refuses NULL, an inherited buffer, a range beyond its end and, unless NULL, another device. */
accel_status buffer_check(const accel_buffer *buffer, const accel_device *device, size_t offset,
			  size_t bytes);
/* The same, and refuses a read-only one. */
accel_status buffer_check_writable(const accel_buffer *buffer, const accel_device *device,
				   size_t offset, size_t bytes);

static inline struct backend_ref buffer_ref(const accel_buffer *buffer, size_t offset)
{
	return (struct backend_ref){ buffer->memory, buffer->address + offset };
}

/* NULL where the host cannot reach the buffer. */
static inline char *buffer_host(const accel_buffer *buffer)
{
	const struct backend_memory *memory = buffer->memory;

	if (!memory || !memory->host)
		return NULL;
	return (char *)memory->host + (buffer->address - memory->address);
}

#endif
