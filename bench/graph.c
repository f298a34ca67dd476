// SPDX-License-Identifier: MIT
/* What a graph saves the caller, and how soon a new process has run a kernel. Any device. */
#include "harness.h"
#include "touch.kernel.h"

#include <err.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCHES 100
#define STARTS 5
#define STARTUP "process start to first launch done"

static accel_queue *queue;
static accel_kernel *kernel;
static accel_buffer *word;
static accel_graph *graph;

static void set_up(accel_device_id id)
{
	accel_device *device;

	bench_check(accel_device_open(id, &device));
	bench_check(accel_queue_create(device, 0, &queue));
	bench_check(accel_kernel_create(device, &touch_spec, NULL, 0, &kernel));
	bench_check(accel_buffer_alloc(device, 4, &word));
	accel_device_close(device);
}

static void launch(int count)
{
	accel_arg arg = accel_arg_buffer(word, 0);

	for (int i = 0; i < count; i++)
		bench_check(accel_queue_launch(queue, kernel, (accel_dim3){ 1, 1, 1 }, &arg, 1));
}

static double enqueue(void *replay)
{
	int64_t start = bench_now(), ns;

	if (replay)
		bench_check(accel_queue_replay(queue, graph));
	else
		launch(LAUNCHES);
	ns = bench_now() - start;
	bench_check(accel_queue_synchronize(queue));
	return ns;
}

/* The child writes to the pipe once its launch is done, so that its exit is not timed. */
static double time_start(char *device)
{
	char *argv[] = { "bench-graph", "--first-launch", device, NULL };
	posix_spawn_file_actions_t actions;
	int64_t start, ns;
	int ends[2], status;
	char byte;
	pid_t child;

	if (pipe(ends))
		err(1, "pipe");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	start = bench_now();
	if (posix_spawn(&child, "/proc/self/exe", &actions, NULL, argv, environ))
		errx(1, "cannot start a child");
	close(ends[1]);
	ns = read(ends[0], &byte, 1) == 1 ? bench_now() - start : -1;
	if (waitpid(child, &status, 0) != child || status || ns < 0)
		errx(1, "the child failed");
	close(ends[0]);
	posix_spawn_file_actions_destroy(&actions);
	return ns;
}

static void report_start(accel_device_id id)
{
	double times[STARTS];
	char device[24];

	accel_device_id_format(id, device, sizeof(device));
	for (int i = 0; i < STARTS; i++)
		times[i] = time_start(device);
	bench_figure(STARTUP, bench_median(times, STARTS) / 1e6, "ms");
}

int main(int argc, char **argv)
{
	accel_device_id id;

	if (argc == 3 && !strcmp(argv[1], "--first-launch")) {
		bench_check(accel_device_id_parse(argv[2], &id));
		set_up(id);
		launch(1);
		bench_check(accel_queue_synchronize(queue));
		return write(STDOUT_FILENO, "", 1) != 1;
	}
	id = bench_start(argc, argv).device;
	if (bench_wants(STARTUP))
		report_start(id);

	set_up(id);
	bench_check(accel_queue_begin_graph(queue));
	launch(LAUNCHES);
	bench_check(accel_queue_end_graph(queue, &graph));
	bench_run(
		&(struct contest){ "graph of 100 launches, caller's time", 0.2, 50, 10 },
		(struct contestant[]){ { "libaccel", enqueue, graph }, { "one by one", enqueue } },
		2);
	return 0;
}
