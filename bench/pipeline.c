// SPDX-License-Identifier: MIT
/* A 1080p frame to a worker and its means back: through a region and fences, and over a socket. */
#include "harness.h"
#include "pipeline.h"

#include <math.h>
#include <sys/wait.h>

#define FRAME_BYTES frame_bytes(GENERATED_WIDTH *GENERATED_HEIGHT)

struct route {
	int socket;
	struct frame *frame;
	accel_fence *ready, *done;
	uint64_t sent;
	double expected[CHANNELS];
};

/* The same stages on the same kind of memory, so that only the way there and back differs. */
static void worker(int socket, accel_device_id id, bool shared)
{
	accel_fence *ready, *done;
	accel_device *device;
	accel_region *region;
	struct stages stages;

	check(accel_device_open(id, &device));
	region = send_new_region(socket, device, FRAME_BYTES);
	stages_open(&stages, device, region);
	done = send_new_fence(socket, device);
	ready = receive_fence(socket);
	for (uint64_t n = 1; shared && !accel_fence_wait(ready, n, ACCEL_FOREVER); n++) {
		stages_run(&stages);
		check(accel_fence_signal(done, n));
	}
	while (!shared && recv(socket, stages.frame, FRAME_BYTES, MSG_WAITALL) > 0) {
		stages_run(&stages);
		send(socket, stages.frame->means, sizeof(stages.frame->means), 0);
	}
	_exit(0);
}

static void route_fork(struct route *route, accel_device_id id, bool shared)
{
	if (!fork_connected(&route->socket))
		worker(route->socket, id, shared);
}

static void route_open(struct route *route, accel_device *cpu, bool shared)
{
	accel_region *region = receive_region(route->socket);
	int buffer_bytes = FRAME_BYTES;

	route->done = receive_fence(route->socket);
	route->ready = send_new_fence(route->socket, cpu);
	if (!shared) {
		check(accel_region_create(cpu, FRAME_BYTES, 0, &region));
		/* As near to a whole frame as net.core.wmem_max allows. */
		setsockopt(route->socket, SOL_SOCKET, SO_SNDBUF, &buffer_bytes,
			   sizeof(buffer_bytes));
	}
	route->frame = accel_region_data(region);
	generate_frame(route->frame, 1);
	reference_means(route->frame, route->expected);
}

static double checked(struct route *route, int64_t start)
{
	double ns = bench_now() - start;

	if (!(fabs(route->frame->means[0] - route->expected[0]) < 1e-4))
		errx(1, "the worker's mean is wrong");
	route->frame->means[0] = NAN;
	return ns;
}

static double through_region(void *data)
{
	struct route *route = data;
	int64_t start = bench_now();

	check(accel_fence_signal(route->ready, ++route->sent));
	check(accel_fence_wait(route->done, route->sent, ACCEL_FOREVER));
	return checked(route, start);
}

static double over_socket(void *data)
{
	struct route *route = data;
	int64_t start = bench_now();

	if (send(route->socket, route->frame, FRAME_BYTES, 0) != (ssize_t)FRAME_BYTES ||
	    recv(route->socket, route->frame->means, sizeof(route->frame->means), MSG_WAITALL) <= 0)
		errx(1, "the worker has gone");
	return checked(route, start);
}

int main(int argc, char **argv)
{
	accel_device_id id = bench_start(argc, argv).device;
	struct route shared = { 0 }, copied = { 0 };
	const struct contestant contestants[] = { { "libaccel", through_region, &shared },
						  { "Unix socket", over_socket, &copied } };
	char label[32], work[80];
	accel_device *cpu;

	accel_device_id_format(id, label, sizeof(label));
	snprintf(work, sizeof(work), "Pipeline on %s: 1080p there and back", label);
	if (!bench_wants(work))
		return 0;
	route_fork(&shared, id, true);
	route_fork(&copied, id, false);
	cpu = open_device("cpu");
	route_open(&shared, cpu, true);
	route_open(&copied, cpu, false);

	bench_run(&(struct contest){ work, 1, 30, 30, 1000 }, contestants, 2);

	accel_fence_close(shared.ready);
	close(copied.socket);
	while (wait(NULL) > 0)
		continue;
	return 0;
}
