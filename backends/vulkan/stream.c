// SPDX-License-Identifier: MIT
/*
 * A stream gathers command buffers into a batch, and a mark submits the batch to signal a timeline
 * semaphore with the position. Nothing that is submitted waits on a semaphore, so streams can
 * share a hardware queue.
 */
#include "gpu.h"

#include "base/clock.h"

#include <sched.h>
#include <stdlib.h>

/* Short work ends sooner than a sleeping thread can be woken. */
#define SPIN_NS (100 * NS_PER_US)
/* Finished command buffers beyond this many go back to the driver. */
#define MAX_SPARE_RECORDINGS 16
/* A wait that fails for lack of memory is tried again, a millisecond apart. */
#define MAX_WAIT_FAILURES 1000
#define UNSUBMITTED UINT64_MAX

struct recording {
	VkCommandBuffer commands;
	uint64_t position; /* free for reuse once this is complete */
	TAILQ_ENTRY(recording) link;
};

TAILQ_HEAD(recordings, recording);

struct stream {
	struct backend_stream base;
	struct gpu *gpu;
	struct hardware_queue *queue;
	VkSemaphore timeline;
	_Atomic uint64_t done; /* the latest position seen complete */

	/* The rest belongs to submit() and mark(). */
	uint64_t marked;
	VkCommandPool pool;
	struct recordings recordings; /* in order of position */
	size_t num_recordings;
	struct recorder recorder;
	VkCommandBuffer *batch;
	uint32_t batch_count;
	uint32_t batch_capacity;
	VkResult batch_result; /* of ending its command buffers */
	bool only_if_idle; /* a mark gives ACCEL_ERR_CANCELLED on a busy hardware queue */
};

static struct stream *to_stream(struct backend_stream *base)
{
	return container_of(base, struct stream, base);
}

static accel_status fail_lost(void)
{
	return fail(ACCEL_ERR_DEVICE_LOST,
		    "the Vulkan device is lost (VK_ERROR_DEVICE_LOST), as after a kernel that "
		    "faults or runs too long: close it and its objects, and open it again");
}

static void note_done(struct stream *stream, uint64_t position)
{
	uint64_t seen = atomic_load(&stream->done);

	while (seen < position && !atomic_compare_exchange_weak(&stream->done, &seen, position))
		;
}

static VkResult poll_timeline(struct stream *stream)
{
	uint64_t value;
	VkResult result;

	result = stream->gpu->GetSemaphoreCounterValue(stream->gpu->handle, stream->timeline,
						       &value);
	if (result)
		return result;
	/* How some drivers release the waiters of a lost device. */
	if (value == UINT64_MAX)
		return VK_ERROR_DEVICE_LOST;
	note_done(stream, value);
	return VK_SUCCESS;
}

static VkResult sleep_on_timeline(struct stream *stream, uint64_t position, int64_t deadline)
{
	const VkSemaphoreWaitInfo info = {
		.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
		.semaphoreCount = 1,
		.pSemaphores = &stream->timeline,
		.pValues = &position,
	};
	uint64_t timeout = UINT64_MAX;
	VkResult result;

	if (deadline != ACCEL_FOREVER) {
		int64_t now = clock_now();

		timeout = MAX(deadline, now) - now;
	}
	result = stream->gpu->WaitSemaphores(stream->gpu->handle, &info, timeout);
	/* A wait may succeed on a lost device; the counter tells. */
	return result < 0 ? result : poll_timeline(stream);
}

static VkResult wait_once(struct stream *stream, uint64_t position, int64_t deadline)
{
	int64_t spin_until;

	if (!deadline)
		return poll_timeline(stream);

	spin_until = clock_now() + SPIN_NS;
	do {
		VkResult result = poll_timeline(stream);

		if (result || atomic_load(&stream->done) >= position)
			return result;
		/* A software renderer may need this very core. */
		if (stream->gpu->physical.public.kind == ACCEL_KIND_SOFTWARE)
			sched_yield();
		else
			cpu_relax();
	} while (!deadline_passed(MIN(spin_until, deadline)));
	return sleep_on_timeline(stream, position, deadline);
}

/* An error lets the caller free what the commands use, so only a loss may be one. */
accel_status vulkan_wait(struct backend_stream *base, uint64_t position, int64_t deadline,
			 uint64_t *done)
{
	struct stream *stream = to_stream(base);
	struct gpu *gpu = stream->gpu;
	int failures = 0;

	do {
		VkResult result;

		if (unlikely(atomic_load(&gpu->lost)))
			return fail_lost();
		result = wait_once(stream, position, deadline);
		if (likely(!result))
			continue;
		if (result == VK_ERROR_DEVICE_LOST || ++failures == MAX_WAIT_FAILURES) {
			atomic_store(&gpu->lost, true);
			return fail_lost();
		}
		if (deadline)
			nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	} while (atomic_load(&stream->done) < position && !deadline_passed(deadline));

	*done = atomic_load(&stream->done);
	return ACCEL_OK;
}

static void free_recording(struct stream *stream, struct recording *recording)
{
	struct gpu *gpu = stream->gpu;

	TAILQ_REMOVE(&stream->recordings, recording, link);
	stream->num_recordings--;
	gpu->FreeCommandBuffers(gpu->handle, stream->pool, 1, &recording->commands);
	free(recording);
}

/* Puts an unused recording at the head of the list. */
static accel_status add_recording(struct stream *stream)
{
	struct recording *recording = calloc(1, sizeof(*recording));
	accel_status status;

	if (!recording)
		return fail_no_host_memory();
	status = vulkan_command_buffer(stream->gpu, stream->pool, &recording->commands);
	if (status) {
		free(recording);
		return status;
	}
	TAILQ_INSERT_HEAD(&stream->recordings, recording, link);
	stream->num_recordings++;
	return ACCEL_OK;
}

static accel_status begin_recording(struct stream *stream)
{
	struct recording *oldest = TAILQ_FIRST(&stream->recordings);
	uint64_t done = atomic_load(&stream->done);
	struct recording *next;
	accel_status status;

	if (!oldest || oldest->position > done) {
		status = add_recording(stream);
		if (status)
			return status;
		oldest = TAILQ_FIRST(&stream->recordings);
	}
	next = TAILQ_NEXT(oldest, link);
	if (stream->num_recordings > MAX_SPARE_RECORDINGS && next && next->position <= done)
		free_recording(stream, next);

	status = recorder_begin(&stream->recorder, oldest->commands,
				VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
	if (status) {
		free_recording(stream, oldest);
		return status;
	}
	/* A submission sees the writes of all work that has finished, with no barrier. */
	if (!stream->batch_count && done == stream->marked)
		stream->recorder.last_stage = 0;

	oldest->position = UNSUBMITTED;
	TAILQ_REMOVE(&stream->recordings, oldest, link);
	TAILQ_INSERT_TAIL(&stream->recordings, oldest, link);
	stream->batch[stream->batch_count++] = oldest->commands;
	return ACCEL_OK;
}

static void end_recording(struct stream *stream)
{
	if (stream->recorder.commands)
		stream->batch_result = recorder_end(&stream->recorder) ?: stream->batch_result;
}

static accel_status make_room_in_batch(struct stream *stream)
{
	uint32_t capacity = MAX(2 * stream->batch_capacity, 4);
	VkCommandBuffer *batch;

	if (stream->batch_count < stream->batch_capacity)
		return ACCEL_OK;
	batch = reallocarray(stream->batch, capacity, sizeof(*batch));
	if (!batch)
		return fail_no_host_memory();
	stream->batch = batch;
	stream->batch_capacity = capacity;
	return ACCEL_OK;
}

accel_status vulkan_submit(struct backend_stream *base, const struct command *command)
{
	struct stream *stream = to_stream(base);
	accel_status status;

	if (likely(stream->recorder.commands && command->kind != COMMAND_GRAPH))
		return recorder_add(&stream->recorder, command);

	if (unlikely(atomic_load(&stream->gpu->lost)))
		return fail_lost();
	status = make_room_in_batch(stream);
	if (status)
		return status;
	if (command->kind != COMMAND_GRAPH)
		return begin_recording(stream) ?: recorder_add(&stream->recorder, command);

	end_recording(stream);
	stream->batch[stream->batch_count++] = command->graph->commands;
	stream->recorder.last_stage = command->graph->last_stage;
	return ACCEL_OK;
}

/* The caller holds the queue's lock. */
static bool is_busy(const struct hardware_queue *queue)
{
	struct stream *last = queue->last_stream;

	return last && (poll_timeline(last) || atomic_load(&last->done) < queue->last_position);
}

static accel_status submit_batch(struct stream *stream, uint64_t position)
{
	const VkTimelineSemaphoreSubmitInfo timeline = {
		.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
		.signalSemaphoreValueCount = 1,
		.pSignalSemaphoreValues = &position,
	};
	const VkSubmitInfo info = {
		.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
		.pNext = &timeline,
		.commandBufferCount = stream->batch_count,
		.pCommandBuffers = stream->batch,
		.signalSemaphoreCount = 1,
		.pSignalSemaphores = &stream->timeline,
	};
	struct hardware_queue *queue = stream->queue;
	accel_status status = ACCEL_ERR_CANCELLED;
	struct gpu *gpu = stream->gpu;

	if (unlikely(atomic_load(&gpu->lost)))
		return fail_lost();
	if (stream->batch_result)
		return gpu_check(gpu, stream->batch_result, "vkEndCommandBuffer");

	pthread_mutex_lock(&queue->lock);
	if (!stream->only_if_idle || !is_busy(queue))
		status = gpu_check(gpu, gpu->QueueSubmit(queue->handle, 1, &info, VK_NULL_HANDLE),
				   "vkQueueSubmit");
	if (!status) {
		queue->last_stream = stream;
		queue->last_position = position;
	}
	pthread_mutex_unlock(&queue->lock);
	return status;
}

/* On failure the batch is dropped: none of its commands runs, and the stream stays usable. */
accel_status vulkan_mark(struct backend_stream *base, uint64_t position)
{
	struct stream *stream = to_stream(base);
	struct recording *recording, *before;
	accel_status status;

	end_recording(stream);
	status = submit_batch(stream, position);

	recording = TAILQ_LAST(&stream->recordings, recordings);
	for (; recording && recording->position == UNSUBMITTED; recording = before) {
		before = TAILQ_PREV(recording, recordings, link);
		if (status)
			free_recording(stream, recording);
		else
			recording->position = position;
	}
	if (status)
		stream->recorder.last_stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
	else
		stream->marked = position;
	stream->batch_count = 0;
	stream->batch_result = VK_SUCCESS;
	return status;
}

static struct hardware_queue *join_quietest_queue(struct gpu *gpu)
{
	struct hardware_queue *queue = &gpu->queues[0];

	pthread_mutex_lock(&gpu->lock);
	for (uint32_t i = 1; i < gpu->num_queues; i++)
		if (gpu->queues[i].num_streams < queue->num_streams)
			queue = &gpu->queues[i];
	queue->num_streams++;
	pthread_mutex_unlock(&gpu->lock);
	return queue;
}

accel_status vulkan_stream_create(struct backend_device *device, struct backend_stream **out)
{
	const VkSemaphoreTypeCreateInfo type = {
		.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
		.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE,
	};
	const VkSemaphoreCreateInfo info = { VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type, 0 };
	struct stream *stream = calloc(1, sizeof(*stream));
	struct gpu *gpu = to_gpu(device);
	accel_status status;

	if (!stream)
		return fail_no_host_memory();
	status = gpu_call(gpu, CreateSemaphore, &info, NULL, &stream->timeline);
	if (status)
		goto free_stream;
	status = vulkan_command_pool(gpu,
				     VK_COMMAND_POOL_CREATE_TRANSIENT_BIT |
					     VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
				     &stream->pool);
	if (status)
		goto destroy_timeline;

	TAILQ_INIT(&stream->recordings);
	stream->gpu = gpu;
	stream->recorder.gpu = gpu;
	stream->queue = join_quietest_queue(gpu);
	stream->base.native = stream->queue->handle;
	*out = &stream->base;
	return ACCEL_OK;

destroy_timeline:
	gpu->DestroySemaphore(gpu->handle, stream->timeline, NULL);
free_stream:
	free(stream);
	return status;
}

void vulkan_stream_destroy(struct backend_stream *base)
{
	struct stream *stream = to_stream(base);
	struct recording *recording, *next;
	struct gpu *gpu = stream->gpu;

	pthread_mutex_lock(&stream->queue->lock);
	if (stream->queue->last_stream == stream)
		stream->queue->last_stream = NULL;
	pthread_mutex_unlock(&stream->queue->lock);

	for (recording = TAILQ_FIRST(&stream->recordings); recording; recording = next) {
		next = TAILQ_NEXT(recording, link);
		free(recording);
	}
	gpu->DestroyCommandPool(gpu->handle, stream->pool, NULL);
	gpu->DestroySemaphore(gpu->handle, stream->timeline, NULL);

	pthread_mutex_lock(&gpu->lock);
	stream->queue->num_streams--;
	pthread_mutex_unlock(&gpu->lock);
	free(stream->batch);
	free(stream);
}

accel_status vulkan_run_if_idle(struct gpu *gpu, const struct command *command)
{
	struct backend_stream *base;
	accel_status status = vulkan_stream_create(&gpu->base, &base);
	uint64_t done;

	if (status)
		return status;
	to_stream(base)->only_if_idle = true;
	status = vulkan_submit(base, command) ?:
			 vulkan_mark(base, 1) ?:
						vulkan_wait(base, 1, ACCEL_FOREVER, &done);
	vulkan_stream_destroy(base);
	return status == ACCEL_ERR_CANCELLED ? ACCEL_OK : status;
}
