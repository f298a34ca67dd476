// SPDX-License-Identifier: MIT
/* A round trip between two processes, on two cores and on one, and what an idle waiter costs. */
#include "../libaccel/base/util.h"
#include "harness.h"

#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef HAVE_XSHMFENCE
#include <X11/xshmfence.h>
#endif

#define TRIPS_PER_SAMPLE 100
#define WARM_UP_TRIPS 4
#define MAX_CONTESTANTS 6

enum {
	PING,
	PONG
};

/* One way to tell the other process something: it has a direction for each of the two. */
struct channel {
	const struct method *method;
	pid_t echo;
	int start; /* an eventfd, which starts a sample in the echo */
	uint64_t trips;

	atomic_uint *words[2];
	int fds[2];
	void *fences[2];
};

struct method {
	const char *name;
	void (*open)(struct channel *channel);
	void (*join)(struct channel *channel, int side); /* after fork(); may be NULL */
	void (*send)(struct channel *channel, int direction, uint64_t trip);
	void (*receive)(struct channel *channel, int direction, uint64_t trip);
};

static void need(bool done, const char *what)
{
	if (done)
		return;
	perror(what);
	exit(1);
}

static void open_words(struct channel *channel, size_t apart)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	need(page != MAP_FAILED, "mmap");
	channel->words[PING] = (atomic_uint *)page;
	channel->words[PONG] = (atomic_uint *)(page + apart);
}

static void open_one_line(struct channel *channel)
{
	open_words(channel, sizeof(atomic_uint));
}

static void open_two_lines(struct channel *channel)
{
	open_words(channel, 2048);
}

static void spin_send(struct channel *channel, int direction, uint64_t trip)
{
	atomic_store_explicit(channel->words[direction], trip, memory_order_release);
}

static void spin_receive(struct channel *channel, int direction, uint64_t trip)
{
	while (atomic_load_explicit(channel->words[direction], memory_order_acquire) != trip)
		cpu_relax();
}

/* The low bit says that the receiver sleeps, so that a wake is made only when one is needed. */
static void futex_send(struct channel *channel, int direction, uint64_t trip)
{
	if (atomic_exchange(channel->words[direction], trip << 1) & 1)
		syscall(SYS_futex, channel->words[direction], FUTEX_WAKE, 1);
}

static void futex_receive(struct channel *channel, int direction, uint64_t trip)
{
	unsigned int seen;

	while ((seen = atomic_fetch_or(channel->words[direction], 1)) >> 1 != trip)
		syscall(SYS_futex, channel->words[direction], FUTEX_WAIT, seen | 1, NULL);
}

static void eventfd_open(struct channel *channel)
{
	for (int i = 0; i < 2; i++) {
		channel->fds[i] = eventfd(0, 0);
		need(channel->fds[i] >= 0, "eventfd");
	}
}

static void eventfd_send(struct channel *channel, int direction, uint64_t trip)
{
	eventfd_write(channel->fds[direction], 1);
}

static void eventfd_receive(struct channel *channel, int direction, uint64_t trip)
{
	eventfd_read(channel->fds[direction], &trip);
}

#ifdef HAVE_XSHMFENCE
static void xshm_open(struct channel *channel)
{
	for (int i = 0; i < 2; i++) {
		channel->fences[i] = xshmfence_map_shm(xshmfence_alloc_shm());
		need(channel->fences[i], "xshmfence");
	}
}

static void xshm_send(struct channel *channel, int direction, uint64_t trip)
{
	xshmfence_trigger(channel->fences[direction]);
}

static void xshm_receive(struct channel *channel, int direction, uint64_t trip)
{
	xshmfence_await(channel->fences[direction]);
	xshmfence_reset(channel->fences[direction]);
}
#endif

static accel_fence *new_fence(void)
{
	accel_device *device;
	accel_fence *fence;

	bench_check(accel_device_open(accel_cpu(ACCEL_WHOLE_MACHINE), &device));
	bench_check(accel_fence_create(device, &fence));
	accel_device_close(device);
	return fence;
}

static void fence_open(struct channel *channel)
{
	need(!socketpair(AF_UNIX, SOCK_DGRAM, 0, channel->fds), "socketpair");
}

/* Each side makes the fence that it signals, and they swap fds. */
static void fence_join(struct channel *channel, int side)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	int *fd = (int *)CMSG_DATA(&control.header);
	accel_fence *theirs;

	channel->fences[side] = new_fence();
	bench_check(accel_fence_export(channel->fences[side], fd));
	need(!sendmsg(channel->fds[side], &message, 0), "sendmsg");
	need(!recvmsg(channel->fds[side], &message, 0), "recvmsg");
	bench_check(accel_fence_import(*fd, &theirs));
	channel->fences[!side] = theirs;
}

static void fence_send(struct channel *channel, int direction, uint64_t trip)
{
	bench_check(accel_fence_signal(channel->fences[direction], trip));
}

static void fence_receive(struct channel *channel, int direction, uint64_t trip)
{
	bench_check(accel_fence_wait(channel->fences[direction], trip, ACCEL_FOREVER));
}

static const struct method libaccel = { "libaccel", fence_open, fence_join, fence_send,
					fence_receive };
static const struct method one_line = { "spinning on one cache line", open_one_line, NULL,
					spin_send, spin_receive };
static const struct method two_lines = { "spinning on a cache line each way", open_two_lines, NULL,
					 spin_send, spin_receive };
static const struct method futex = { "futex", open_two_lines, NULL, futex_send, futex_receive };
static const struct method event = { "eventfd", eventfd_open, NULL, eventfd_send, eventfd_receive };
#ifdef HAVE_XSHMFENCE
static const struct method xshm = { "xshmfence", xshm_open, NULL, xshm_send, xshm_receive };
#define SLEEPERS &futex, &event, &xshm
#else
#define SLEEPERS &futex, &event
#endif

static void move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	need(!sched_setaffinity(0, sizeof(set), &set), "sched_setaffinity");
}

static void echo(struct channel *channel)
{
	eventfd_t count;

	while (!eventfd_read(channel->start, &count)) {
		for (int i = 0; i < WARM_UP_TRIPS + TRIPS_PER_SAMPLE; i++) {
			channel->method->receive(channel, PING, ++channel->trips);
			channel->method->send(channel, PONG, channel->trips);
		}
	}
}

static void channel_open(struct channel *channel, const struct method *method, int echo_cpu)
{
	*channel = (struct channel){ .method = method, .start = eventfd(0, 0) };
	need(channel->start >= 0, "eventfd");
	method->open(channel);
	fflush(NULL);
	channel->echo = fork();
	need(channel->echo >= 0, "fork");
	if (method->join)
		method->join(channel, channel->echo ? PING : PONG);
	if (channel->echo)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	move_to(echo_cpu);
	echo(channel);
	_exit(1);
}

static void make_trips(struct channel *channel, int count)
{
	while (count--) {
		channel->method->send(channel, PING, ++channel->trips);
		channel->method->receive(channel, PONG, channel->trips);
	}
}

static double sample(void *data)
{
	struct channel *channel = data;
	int64_t start;

	eventfd_write(channel->start, 1);
	make_trips(channel, WARM_UP_TRIPS);
	start = bench_now();
	make_trips(channel, TRIPS_PER_SAMPLE);
	return (double)(bench_now() - start) / TRIPS_PER_SAMPLE;
}

/* methods ends with NULL. */
static void compare(const char *work, double goal, const struct method *const *methods,
		    int echo_cpu)
{
	struct contest contest = { .work = work, .goal = goal, .rounds = 50, .burst = 10 };
	struct contestant contestants[MAX_CONTESTANTS];
	struct channel channels[MAX_CONTESTANTS];
	size_t count;

	if (!bench_wants(work))
		return;
	if (echo_cpu < 0) {
		bench_skip(work, "only one CPU is allowed");
		return;
	}
	for (count = 0; methods[count]; count++) {
		channel_open(&channels[count], methods[count], echo_cpu);
		contestants[count] = (struct contestant){ methods[count]->name, sample,
							  &channels[count] };
	}
	bench_run(&contest, contestants, count);
	while (count--) {
		kill(channels[count].echo, SIGKILL);
		waitpid(channels[count].echo, NULL, 0);
	}
}

static int64_t cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return used.tv_sec * 1000000000ll + used.tv_nsec;
}

/* The whole process's time, library threads included, with one waiter and one waiting queue. */
static void measure_idling(const char *work)
{
	accel_fence *owner, *fence;
	int64_t start, used;
	accel_device *device;
	accel_queue *queue;
	int fd;

	if (!bench_wants(work))
		return;
	owner = new_fence();
	bench_check(accel_fence_export(owner, &fd));
	bench_check(accel_fence_import(fd, &fence));
	bench_check(accel_device_open(accel_cpu(ACCEL_WHOLE_MACHINE), &device));
	bench_check(accel_queue_create(device, 0, &queue));
	bench_check(accel_queue_wait_fence(queue, fence, 1));
	used = cpu_time();
	start = bench_now();
	need(accel_fence_wait(fence, 1, 1000000000) == ACCEL_ERR_TIMEOUT, "accel_fence_wait");
	bench_figure(work, 100.0 * (cpu_time() - used) / (bench_now() - start), "% of a core");
	bench_check(accel_fence_signal(owner, 1));
	accel_queue_destroy(queue);
	accel_device_close(device);
}

int main(int argc, char **argv)
{
	int cpus[2] = { -1, -1 };
	cpu_set_t allowed;

	bench_start(argc, argv);
	measure_idling("An idle fence waiter and an idle queue");
	need(!sched_getaffinity(0, sizeof(allowed), &allowed), "sched_getaffinity");
	for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[found++] = cpu;
	move_to(cpus[0]);
	compare("Fence round trip, two cores", 1.5,
		(const struct method *[]){ &libaccel, &one_line, &two_lines, SLEEPERS, NULL },
		cpus[1]);
	compare("Fence round trip, one core", 1.25,
		(const struct method *[]){ &libaccel, SLEEPERS, NULL }, cpus[0]);
	return 0;
}
