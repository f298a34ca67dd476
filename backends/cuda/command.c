// SPDX-License-Identifier: MIT
/* Commands as driver calls, and the graphs and timers that they name. */
#include "base/clock.h"
#include "gpu.h"

#include <pthread.h>
#include <stdlib.h>

struct cuda_graph {
	pthread_mutex_t lock; /* the driver does not synchronise calls on one graph */
	CUgraphExec executable;
};

static accel_status launch_kernel(CUstream stream, const struct command *command)
{
	const struct cuda_kernel *kernel = (const struct cuda_kernel *)command->launch.kernel;
	const uint32_t *grid = command->launch.groups, *block = kernel->block;
	size_t bytes = command->launch.args_bytes;
	void *extra[] = {
		CU_LAUNCH_PARAM_BUFFER_POINTER,
		(void *)command->launch.args,
		CU_LAUNCH_PARAM_BUFFER_SIZE,
		&bytes,
		CU_LAUNCH_PARAM_END,
	};

	return CU(LaunchKernel, kernel->function, grid[0], grid[1], grid[2], block[0], block[1],
		  block[2], 0, stream, NULL, bytes ? extra : NULL);
}

static accel_status launch_graph(CUstream stream, struct cuda_graph *graph)
{
	accel_status status;

	pthread_mutex_lock(&graph->lock);
	status = CU(GraphLaunch, graph->executable, stream);
	pthread_mutex_unlock(&graph->lock);
	return status;
}

accel_status cuda_encode(CUstream stream, const struct command *command)
{
	switch (command->kind) {
	case COMMAND_LAUNCH:
		return launch_kernel(stream, command);
	case COMMAND_COPY:
		return CU(MemcpyAsync, command->copy.dst.address, command->copy.src.address,
			  command->copy.bytes, stream);
	case COMMAND_FILL:
		if (command->fill.bytes == 1)
			return CU(MemsetD8Async, command->fill.dst.address, command->fill.word, 1,
				  stream);
		return CU(MemsetD32Async, command->fill.dst.address, command->fill.word,
			  command->fill.bytes / 4, stream);
	case COMMAND_GRAPH:
		return launch_graph(stream, (struct cuda_graph *)command->graph);
	case COMMAND_TIMESTAMP:
		return CU(EventRecord, (CUevent)command->timer, stream);
	case COMMAND_NATIVE:
		return command->native.fn(stream, command->native.user);
	}
	__builtin_unreachable();
}

static accel_status capture(CUstream stream, const struct command *commands, size_t count,
			    CUgraphExec *out)
{
	/* Relaxed, so that it forbids no call in any other thread. */
	accel_status status = CU(StreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
	CUgraph graph = NULL;
	CUresult ended;

	if (status)
		return status;
	for (size_t i = 0; i < count && !status; i++)
		status = cuda_encode(stream, &commands[i]);
	ended = cu.StreamEndCapture(stream, &graph);
	if (!status)
		status = cuda_check(ended, "cuStreamEndCapture");
	if (!status)
		status = CU(GraphInstantiateWithFlags, out, graph, 0);
	if (graph)
		cu.GraphDestroy(graph);
	return status;
}

static accel_status build_graph(const struct command *commands, size_t count, CUgraphExec *out)
{
	CUstream stream;
	accel_status status = CU(StreamCreate, &stream, CU_STREAM_NON_BLOCKING);

	if (status)
		return status;
	status = capture(stream, commands, count, out);
	cu.StreamDestroy(stream);
	return status;
}

accel_status cuda_graph_create(struct backend_device *device, const struct command *commands,
			       size_t count, struct backend_graph **out)
{
	struct cuda_graph *graph = calloc(1, sizeof(*graph));
	accel_status status;

	if (!graph)
		return fail_no_host_memory();
	status = IN_CONTEXT(to_cuda(device)->context,
			    build_graph(commands, count, &graph->executable));
	if (status) {
		free(graph);
		return status;
	}
	pthread_mutex_init(&graph->lock, NULL);
	*out = (struct backend_graph *)graph;
	return ACCEL_OK;
}

void cuda_graph_destroy(struct backend_device *device, struct backend_graph *base)
{
	struct cuda_graph *graph = (struct cuda_graph *)base;

	CLEAN_UP(to_cuda(device)->context, cu.GraphExecDestroy(graph->executable));
	pthread_mutex_destroy(&graph->lock);
	free(graph);
}

accel_status cuda_timer_create(struct backend_device *device, struct backend_timer **out)
{
	CUevent event;
	accel_status status = IN_CONTEXT(to_cuda(device)->context,
					 CU(EventCreate, &event, CU_EVENT_DEFAULT));

	if (!status)
		*out = (struct backend_timer *)event;
	return status;
}

void cuda_timer_destroy(struct backend_device *device, struct backend_timer *timer)
{
	CLEAN_UP(to_cuda(device)->context, cu.EventDestroy((CUevent)timer));
}

accel_status cuda_timer_elapsed(struct backend_device *device, struct backend_timer *start,
				struct backend_timer *end, int64_t *ns)
{
	float ms = 0;
	accel_status status = IN_CONTEXT(to_cuda(device)->context,
					 CU(EventElapsedTime, &ms, (CUevent)start, (CUevent)end));

	if (!status)
		*ns = (int64_t)((double)ms * NS_PER_MS);
	return status;
}
