// SPDX-License-Identifier: MIT
#include "workload.h"

#include "scenario.h"

/* More than one of the driver's granules. */
#define BUFFER_BYTES (3 * MIB)
#define WORDS 8

struct work {
	accel_device *device, *peer;
	void (*check)(void);
	accel_queue *queue;
	accel_buffer *buffer, *uncached, *remote, *shared, *wrapped;
	accel_region *region;
	accel_kernel *kernel;
	accel_graph *graph;
	accel_event *start, *end;
	accel_fence *fence;
	uint32_t words[WORDS], got[WORDS];
};

#define STEP(call)                            \
	do {                                  \
		accel_status status = (call); \
		w->check();                   \
		if (status)                   \
			return status;        \
	} while (0)

static accel_status create(struct work *w)
{
	accel_kernel_spec spec = store_spec(PLAIN_PTX);
	accel_native_buffer native;
	accel_memory_stats stats;

	STEP(accel_device_memory_stats(w->device, &stats, sizeof(stats)));
	STEP(accel_queue_create(w->device, 0, &w->queue));
	STEP(accel_buffer_alloc(w->device, BUFFER_BYTES, &w->buffer));
	STEP(accel_buffer_alloc_uncached(w->device, 64, &w->uncached));
	STEP(accel_buffer_native(w->uncached, &native, sizeof(native)));
	STEP(accel_buffer_wrap(w->device, &native, sizeof(native), NULL, NULL, &w->wrapped));
	STEP(accel_buffer_alloc(w->peer, 64, &w->remote));
	STEP(accel_region_create(w->device, 4096, 0, &w->region));
	STEP(accel_buffer_from_region(w->device, w->region, &w->shared));
	STEP(accel_kernel_create(w->device, &spec, NULL, 0, &w->kernel));
	STEP(accel_event_create(w->device, ACCEL_EVENT_TIMED, &w->start));
	STEP(accel_event_create(w->device, ACCEL_EVENT_TIMED, &w->end));
	STEP(accel_fence_create(w->device, &w->fence));
	return ACCEL_OK;
}

static accel_status record(struct work *w)
{
	accel_arg arg = accel_arg_buffer(w->buffer, 4);

	STEP(accel_queue_begin_graph(w->queue));
	STEP(accel_queue_launch(w->queue, w->kernel, ONE_GROUP, &arg, 1));
	STEP(accel_queue_fill(w->queue, w->buffer, 8, 4, &(uint32_t){ 8 }, 4));
	STEP(accel_queue_copy(w->queue, w->wrapped, 0, w->buffer, 0, sizeof(w->words)));
	STEP(accel_queue_end_graph(w->queue, &w->graph));
	return ACCEL_OK;
}

/* The one call that is not the library's own to handle, so a failure is tried again. */
static accel_status fill_natively(void *stream, void *buffer)
{
	CUdeviceptr address = accel_buffer_address(buffer) + 12;

	if (cuMemsetD32Async(address, 9, 1, stream))
		assert_int_equal(cuMemsetD32Async(address, 9, 1, stream), CUDA_SUCCESS);
	return ACCEL_OK;
}

static accel_status run(struct work *w)
{
	accel_arg arg = accel_arg_buffer(w->buffer, 0);
	int64_t ns;

	STEP(accel_queue_record_event(w->queue, w->start));
	STEP(accel_queue_write(w->queue, w->buffer, 0, w->words, sizeof(w->words)));
	STEP(accel_queue_launch(w->queue, w->kernel, ONE_GROUP, &arg, 1));
	STEP(accel_queue_native(w->queue, fill_natively, w->buffer, &w->buffer, 1));
	STEP(accel_queue_fill(w->queue, w->buffer, 16, 1, &(uint8_t){ 10 }, 1));
	STEP(accel_queue_replay(w->queue, w->graph));
	STEP(accel_queue_copy(w->queue, w->remote, 0, w->wrapped, 0, sizeof(w->words)));
	STEP(accel_queue_copy(w->queue, w->shared, 0, w->remote, 0, sizeof(w->words)));
	STEP(accel_queue_read(w->queue, w->got, w->shared, 0, sizeof(w->got)));
	STEP(accel_queue_record_event(w->queue, w->end));
	STEP(accel_queue_signal_fence(w->queue, w->fence, 1));
	STEP(accel_queue_synchronize(w->queue));
	STEP(accel_fence_wait(w->fence, 1, PATIENCE));
	STEP(accel_event_elapsed(w->start, w->end, &ns));
	return ACCEL_OK;
}

static void destroy(struct work *w)
{
	accel_queue_destroy(w->queue);
	accel_graph_close(w->graph);
	accel_fence_close(w->fence);
	accel_event_destroy(w->end);
	accel_event_destroy(w->start);
	accel_kernel_close(w->kernel);
	accel_buffer_free(w->shared);
	accel_region_close(w->region);
	accel_buffer_free(w->remote);
	accel_buffer_free(w->wrapped);
	accel_buffer_free(w->uncached);
	accel_buffer_free(w->buffer);
	w->check();
}

accel_status workload(accel_device *device, accel_device *peer, void (*check)(void))
{
	static const uint32_t want[WORDS] = { 7, 7, 8, 9, 10, 5, 6, 7 };
	struct work w = { device, peer, check, .words = { 0, 1, 2, 3, 4, 5, 6, 7 } };
	accel_status status = create(&w);

	status = status ? status : record(&w);
	status = status ? status : run(&w);
	if (!status) {
		assert_memory_equal(w.got, want, sizeof(want));
		assert_memory_equal(accel_region_data(w.region), want, sizeof(want));
	}
	destroy(&w);
	return status;
}
