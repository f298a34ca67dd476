// SPDX-License-Identifier: MIT
/* The CPU backend beside OpenMP, PoCL and Random123, on as many threads. */
#include "cpu-peers.h"
#include "empty.kernel.h"
#include "harness.h"
#include "pipeline.h"
#include "saxpy.kernel.h"

#include <math.h>

#ifdef HAVE_OPENCL
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#endif

/* libgomp's threads spin for some milliseconds after a loop. */
#define REST_US 20000
#define MAX_QUEUES 64
#define SEED 0x0123456789abcdef

static accel_device *device;
static accel_queue *queue;
static accel_kernel *empty_kernel, *saxpy_kernel;
static uint32_t threads;

/* Work, and how often to do it between two readings of the clock. */
struct timed {
	void (*run)(void *data);
	void *data;
	int repeats;
};

static double sample(void *data)
{
	const struct timed *timed = data;
	int64_t start = bench_now();

	for (int i = 0; i < timed->repeats; i++)
		timed->run(timed->data);
	return (double)(bench_now() - start) / timed->repeats;
}

#define TIMED(name, run, data, repeats) \
	((struct contestant){ name, sample, &(struct timed){ run, data, repeats } })

static void race(const char *work, double goal, const struct contestant *contestants, size_t count)
{
	bench_run(&(struct contest){ work, goal, 30, 40, REST_US }, contestants, count);
}

/* One workgroup for each thread, as the OpenMP loop has one iteration for each. */
static void launch_empty(void *own_queue)
{
	check(accel_queue_launch(own_queue, empty_kernel, (accel_dim3){ threads, 1, 1 }, NULL, 0));
	check(accel_queue_synchronize(own_queue));
}

static void peer_empty(void *data)
{
	openmp_empty(threads);
}

#ifdef HAVE_OPENCL
static struct {
	cl_command_queue queue;
	cl_kernel kernel;
} pocl;

static void pocl_empty(void *data)
{
	size_t groups = threads, size = 1;

	if (clEnqueueNDRangeKernel(pocl.queue, pocl.kernel, 1, NULL, &groups, &size, 0, NULL,
				   NULL) ||
	    clFinish(pocl.queue))
		errx(1, "PoCL failed a launch");
}

static bool pocl_open(void)
{
	const char *source = "kernel void empty(void) {}";
	cl_platform_id platforms[16];
	cl_device_id cpu = NULL;
	cl_uint count = 0;
	cl_context context;
	cl_program program;

	clGetPlatformIDs(16, platforms, &count);
	for (cl_uint i = 0; i < count && i < 16 && !cpu; i++) {
		char name[128] = "";

		clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof(name), name, NULL);
		if (strstr(name, "Portable Computing Language"))
			clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &cpu, NULL);
	}
	if (!cpu)
		return false;
	context = clCreateContext(NULL, 1, &cpu, NULL, NULL, NULL);
	program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	clBuildProgram(program, 1, &cpu, NULL, NULL, NULL);
	pocl.kernel = clCreateKernel(program, "empty", NULL);
	pocl.queue = clCreateCommandQueue(context, cpu, 0, NULL);
	return pocl.kernel && pocl.queue;
}
#endif

static void bench_empty(void)
{
	const char *work = "CPU: empty launch and wait";
	struct contestant contestants[3] = { TIMED("libaccel", launch_empty, queue, 16),
					     TIMED("OpenMP", peer_empty, NULL, 16) };
	size_t count = 2;

	if (!bench_wants(work))
		return;
#ifdef HAVE_OPENCL
	contestants[2] = TIMED("PoCL", pocl_empty, NULL, 16);
	count += pocl_open();
#endif
	if (count == 2)
		bench_skip("CPU: empty launch and wait, PoCL", "PoCL is not installed");
	race(work, 1, contestants, count);
}

struct rotation {
	accel_queue *queues[MAX_QUEUES];
	unsigned int next;
};

static void launch_in_turn(void *data)
{
	struct rotation *rotation = data;

	launch_empty(rotation->queues[rotation->next++ % MAX_QUEUES]);
}

static void open_queues(struct rotation *rotation)
{
	for (int i = 0; i < MAX_QUEUES; i++) {
		check(accel_queue_create(device, 0, &rotation->queues[i]));
		launch_empty(rotation->queues[i]);
	}
}

/* The queues last for one sample, so that the other contestant's is the device's only one. */
static double sample_many_queues(void *data)
{
	struct rotation rotation = { 0 };
	double ns;

	open_queues(&rotation);
	ns = sample(&(struct timed){ launch_in_turn, &rotation, 16 * MAX_QUEUES });
	for (int i = 0; i < MAX_QUEUES; i++)
		accel_queue_destroy(rotation.queues[i]);
	return ns;
}

static void bench_queues(void)
{
	const struct contestant contestants[] = {
		{ "64 queues", sample_many_queues },
		TIMED("one queue", launch_empty, queue, 16 * MAX_QUEUES),
	};

	bench_run(&(struct contest){ "CPU: a launch with 64 queues", 0, 30, 4, 0 }, contestants, 2);
}

struct vectors {
	accel_buffer *y, *x;
	uint32_t count;
};

static void launch_saxpy(void *data)
{
	const struct vectors *v = data;
	const accel_arg args[] = { accel_arg_buffer(v->y, 0), accel_arg_buffer(v->x, 0),
				   accel_arg_f32(2), accel_arg_u32(v->count) };
	const accel_dim3 groups = { v->count / saxpy_spec.workgroup_size[0], 1, 1 };

	check(accel_queue_launch(queue, saxpy_kernel, groups, args, 4));
	check(accel_queue_synchronize(queue));
}

static void peer_saxpy(void *data)
{
	const struct vectors *v = data;

	openmp_saxpy(threads, accel_buffer_data(v->y), accel_buffer_data(v->x), 2, v->count);
}

static accel_buffer *ones(size_t count)
{
	const float one = 1;
	accel_buffer *buffer;

	check(accel_buffer_alloc(device, count * sizeof(one), &buffer));
	check(accel_queue_fill(queue, buffer, 0, count * sizeof(one), &one, sizeof(one)));
	check(accel_queue_synchronize(queue));
	return buffer;
}

static void bench_saxpy(const char *work, uint32_t count)
{
	struct vectors v = { .count = count };
	const struct contestant contestants[] = { TIMED("libaccel", launch_saxpy, &v, 1),
						  TIMED("OpenMP", peer_saxpy, &v, 1) };

	if (!bench_wants(work))
		return;
	v.y = ones(count);
	v.x = ones(count);
	race(work, 1 / 0.95, contestants, 2);
	accel_buffer_free(v.y);
	accel_buffer_free(v.x);
}

static void launch_resize(void *data)
{
	struct stages *stages = data;

	stages_resize(stages);
	check(accel_queue_synchronize(stages->queue));
}

static void peer_resize(void *data)
{
	const struct stages *stages = data;

	openmp_resize(threads, accel_buffer_data(stages->planes), (void *)stages->frame->pixels,
		      stages->frame->width, stages->frame->height);
}

static void bench_resize(void)
{
	static float ours[CHANNELS * SIDE * SIDE];
	struct stages stages;
	const struct contestant contestants[] = { TIMED("libaccel", launch_resize, &stages, 1),
						  TIMED("OpenMP", peer_resize, &stages, 1) };
	accel_region *region;
	const float *planes;

	check(accel_region_create(device, frame_bytes(GENERATED_WIDTH * GENERATED_HEIGHT), 0,
				  &region));
	stages_open(&stages, device, region);
	generate_frame(stages.frame, 1);
	planes = accel_buffer_data(stages.planes);
	launch_resize(&stages);
	memcpy(ours, planes, sizeof(ours));
	peer_resize(&stages);
	for (size_t i = 0; i < CHANNELS * SIDE * SIDE; i++)
		if (!(fabsf(ours[i] - planes[i]) < 0.01f))
			errx(1, "the two resizes differ at element %zu", i);

	race("CPU: resize of a 1080p frame", 1 / 0.95, contestants, 2);
	stages_close(&stages);
	accel_region_close(region);
}

#ifdef HAVE_RANDOM123
#define RANDOM_WORDS (1 << 20)

static void launch_random(void *buffer)
{
	check(accel_device_manual_seed(device, SEED));
	check(accel_queue_random_u32(queue, buffer, 0, RANDOM_WORDS));
	check(accel_queue_synchronize(queue));
}

static void peer_random(void *buffer)
{
	random123_fill(threads, accel_buffer_data(buffer), RANDOM_WORDS / 4, SEED);
}

static void bench_random(const char *work)
{
	accel_buffer *ours = ones(RANDOM_WORDS), *theirs = ones(RANDOM_WORDS);
	const struct contestant contestants[] = { TIMED("libaccel", launch_random, ours, 1),
						  TIMED("Random123", peer_random, theirs, 1) };

	launch_random(ours);
	peer_random(theirs);
	if (memcmp(accel_buffer_data(ours), accel_buffer_data(theirs), accel_buffer_size(ours)) !=
	    0)
		errx(1, "the random words differ from Random123's");
	race(work, 0.25, contestants, 2);
	accel_buffer_free(ours);
	accel_buffer_free(theirs);
}
#else
static void bench_random(const char *work)
{
	bench_skip(work, "Random123 is not installed");
}
#endif

int main(int argc, char **argv)
{
	accel_device_id id = bench_start(argc, argv).device;
	accel_device_properties properties;

	if (!accel_is_cpu(id))
		id = accel_cpu(ACCEL_WHOLE_MACHINE);
	check(accel_device_get_properties(id, &properties, sizeof(properties)));
	threads = properties.compute_units;
	check(accel_device_open(id, &device));
	check(accel_queue_create(device, 0, &queue));
	check(accel_kernel_create(device, &empty_spec, NULL, 0, &empty_kernel));
	check(accel_kernel_create(device, &saxpy_spec, NULL, 0, &saxpy_kernel));

	bench_empty();
	bench_queues();
	bench_saxpy("CPU: saxpy, 64 Ki elements", 1 << 16);
	bench_saxpy("CPU: saxpy, 1 Mi elements", 1 << 20);
	bench_saxpy("CPU: saxpy, 16 Mi elements", 1 << 24);
	bench_resize();
	bench_random("CPU: random fill, 1 Mi words");

	accel_kernel_close(saxpy_kernel);
	accel_kernel_close(empty_kernel);
	accel_queue_destroy(queue);
	accel_device_close(device);
	return 0;
}
