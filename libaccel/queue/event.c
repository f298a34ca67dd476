// SPDX-License-Identifier: MIT
#include "queue/internal.h"

#include <stdlib.h>

/* One recording of an event. Waits bind to it, so that the event can be recorded again. */
struct record {
	atomic_uint refs;
	accel_device *device;
	accel_queue *queue;
	struct backend_timer *timer;

	/* Written under the queue's lock; constant once complete is set. */
	bool started;
	uint64_t position;
	accel_status status;
	char *error_text;
	atomic_bool complete;
};

struct accel_event {
	accel_device *device;
	uint32_t flags;
	pthread_mutex_t lock; /* guards latest; taken before a queue's */
	struct record *latest;
};

static void record_put(struct record *record)
{
	if (!record || !ref_put(&record->refs))
		return;
	if (record->timer)
		record->device->ops->timer_destroy(record->device->backend, record->timer);
	queue_put(record->queue);
	device_put(record->device);
	free(record->error_text);
	free(record);
}

static accel_status record_create(accel_queue *queue, bool timed, struct record **out)
{
	struct record *record = calloc(1, sizeof(*record));
	accel_status status;

	if (!record)
		return fail_no_host_memory();
	status = timed ? queue->ops->timer_create(queue->device->backend, &record->timer) :
			 ACCEL_OK;
	if (status) {
		free(record);
		return fail_within(status, "%s: cannot record a timed event", queue->device->label);
	}
	/* One for the event, and one for the queue. */
	atomic_init(&record->refs, 2);
	record->device = device_get(queue->device);
	record->queue = queue;
	ref_get(&queue->refs);
	*out = record;
	return ACCEL_OK;
}

static bool record_complete(const struct record *record)
{
	return atomic_load_explicit(&record->complete, memory_order_acquire);
}

/* An error outlasts the queue's reset, so the record keeps a copy. */
static void record_fail(struct record *record, accel_status status)
{
	if (status && !record->status) {
		record->status = status;
		record->error_text = strdup(record->queue->error_text);
	}
}

static accel_status record_wait(struct record *record, int64_t deadline,
				const struct interrupt *interrupt)
{
	accel_queue *queue = record->queue;

	if (!record_complete(record)) {
		queue_lock(queue);
		while (!record->started && !(interrupt && atomic_load(&interrupt->raised)) &&
		       queue_sleep(queue, deadline))
			continue;
		if (record->started)
			queue_wait(queue, record->position, deadline);
		queue_unlock(queue);
	}
	if (!record_complete(record))
		return fail(ACCEL_ERR_TIMEOUT, "%s: the event was not reached in time",
			    record->device->label);
	if (record->status)
		return fail(record->status, "%s",
			    record->error_text ? record->error_text :
						 "the event's queue has failed");
	return ACCEL_OK;
}

static void complete_record(accel_queue *queue, const struct completion *completion,
			    accel_status status)
{
	struct record *record = completion->object;

	record_fail(record, status);
	atomic_store_explicit(&record->complete, true, memory_order_release);
	record_put(record);
}

static void record_end(accel_queue *queue, struct op *op)
{
	/* Without a mark of its own, the record would have to wait for later work. */
	queue_mark(queue);
	op->record->started = true;
	op->record->position = queue->issued;
	record_fail(op->record, queue->error);
	ring_add(queue, (struct completion){ complete_record, .object = op->record });
}

static const struct op_type record_op = { .ready = op_always_ready, .end = record_end };

static bool wait_ready(accel_queue *queue, struct op *op)
{
	return record_complete(op->record) ? !op->record->status : op->record->queue == queue;
}

static accel_status wait_run(accel_queue *queue, struct op *op)
{
	accel_status status;

	queue->service.waits_on = op->record->queue;
	queue_unlock(queue);
	status = record_wait(op->record, ACCEL_FOREVER, &queue->service.interrupt);
	queue_lock(queue);
	queue->service.waits_on = NULL;
	return status ? fail_within(status, "it waited for an event") : ACCEL_OK;
}

static void wait_end(accel_queue *queue, struct op *op)
{
	record_put(op->record);
}

static const struct op_type wait_op = {
	.ready = wait_ready,
	.run = wait_run,
	.end = wait_end,
	.is_wait = true,
};

static accel_status event_check(const accel_event *event)
{
	if (!event)
		return fail(ACCEL_ERR_INVALID, "the event is NULL");
	return inherited(event->device->epoch) ? fail_inherited("event") : ACCEL_OK;
}

/* NULL if the event was never recorded. */
static struct record *get_latest(accel_event *event)
{
	struct record *record;

	pthread_mutex_lock(&event->lock);
	record = event->latest;
	if (record)
		ref_get(&record->refs);
	pthread_mutex_unlock(&event->lock);
	return record;
}

accel_status accel_event_create(accel_device *device, uint32_t flags, accel_event **out)
{
	accel_status status = out ? device_check(device) : fail_null();
	accel_event *event;

	if (status)
		return status;
	if (flags & ~ACCEL_EVENT_TIMED)
		return fail(ACCEL_ERR_INVALID, "unknown event flags %#x", flags);
	event = calloc(1, sizeof(*event));
	if (!event)
		return fail_no_host_memory();
	event->device = device_get(device);
	event->flags = flags;
	pthread_mutex_init(&event->lock, NULL);
	*out = event;
	return ACCEL_OK;
}

void accel_event_destroy(accel_event *event)
{
	if (!event || inherited(event->device->epoch))
		return;
	record_put(event->latest);
	pthread_mutex_destroy(&event->lock);
	device_put(event->device);
	free(event);
}

accel_status accel_queue_record_event(accel_queue *queue, accel_event *event)
{
	struct command timestamp = { .kind = COMMAND_TIMESTAMP };
	struct op op = { &record_op, .work = { .commands = &timestamp } };
	accel_status status = queue_check(queue);
	struct record *unused;

	if (!status)
		status = event_check(event);
	if (!status && event->device != queue->device)
		status = fail(ACCEL_ERR_INVALID, "cannot record an event of %s on a queue of %s",
			      event->device->label, queue->device->label);
	if (!status)
		status = record_create(queue, event->flags & ACCEL_EVENT_TIMED, &op.record);
	if (status)
		return status;
	timestamp.timer = op.record->timer;
	op.work.num_commands = timestamp.timer ? 1 : 0;

	pthread_mutex_lock(&event->lock);
	status = queue_add(queue, &op);
	if (op.accepted) {
		unused = event->latest;
		event->latest = op.record;
	} else {
		unused = op.record;
		atomic_store(&unused->refs, 1);
	}
	pthread_mutex_unlock(&event->lock);
	record_put(unused);
	return queue_settle(queue, status);
}

accel_status accel_queue_wait_event(accel_queue *queue, accel_event *event)
{
	accel_status status = queue_check(queue);
	struct op op = { .type = &wait_op };

	if (!status)
		status = event_check(event);
	if (status)
		return status;
	op.record = get_latest(event);
	if (op.record)
		status = queue_add(queue, &op);
	else
		status = queue_add_work(queue, &(struct work){ .no_graph = true });
	if (!op.accepted)
		record_put(op.record);
	return queue_settle(queue, status);
}

accel_status accel_event_wait(accel_event *event, int64_t timeout_ns)
{
	accel_status status = event_check(event);
	struct record *record;

	if (!status && timeout_ns < 0)
		status = fail(ACCEL_ERR_INVALID,
			      "the timeout is negative; ACCEL_FOREVER never expires");
	if (!status && timeout_ns)
		status = check_may_wait(event->device);
	if (status)
		return status;
	record = get_latest(event);
	if (record)
		status = record_wait(record, deadline_after(timeout_ns), NULL);
	record_put(record);
	return status;
}

static accel_status records_elapsed(struct record *start, struct record *end, int64_t *ns)
{
	accel_status status;

	if (!start || !end || !start->timer || !end->timer || start->device != end->device)
		return fail(
			ACCEL_ERR_INVALID,
			"time is measured between two recorded ACCEL_EVENT_TIMED events of one device");
	status = check_may_wait(start->device);
	if (!status)
		status = record_wait(start, ACCEL_FOREVER, NULL);
	if (!status)
		status = record_wait(end, ACCEL_FOREVER, NULL);
	if (status)
		return status;
	status = start->device->ops->timer_elapsed(start->device->backend, start->timer, end->timer,
						   ns);
	return status ? fail_within(status, "%s: cannot read the time", start->device->label) :
			ACCEL_OK;
}

accel_status accel_event_elapsed(accel_event *start, accel_event *end, int64_t *ns)
{
	accel_status status = ns ? event_check(start) : fail_null();
	struct record *from, *to;

	if (!status)
		status = event_check(end);
	if (status)
		return status;
	from = get_latest(start);
	to = get_latest(end);
	status = records_elapsed(from, to, ns);
	record_put(to);
	record_put(from);
	return status;
}
