// SPDX-License-Identifier: MIT
/* The front process: it feeds frames to a worker, checks the answers and times them. */
#include "pipeline.h"

#include <getopt.h>
#include <math.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>

#define EXIT_USAGE 2
#define DEFAULT_FRAMES 100
#define MAX_FRAMES 10000000
/* The kernels sum in f32, and the reference in f64. */
#define TOLERANCE 1e-4

static const char usage[] =
	"Usage: pipeline [--device D] [--frames N] [--kill-worker] [IMAGE...]\n"
	"\n"
	"Decodes PNG or JPEG files, or generates 1080p frames, into shared memory. A worker\n"
	"process resizes each to 224 x 224, normalises it and reduces it to its channel means.\n"
	"\n"
	"  --device D     where the worker runs: cpu (the default), gpu:0, vulkan:0...\n"
	"  --frames N     how many frames, going round the images (default: each once, or 100)\n"
	"  --kill-worker  kill the worker half way, and report how soon that is seen\n"
	"  --help         print this\n";

struct options {
	const char *device;
	long frames;
	bool kill_worker;
	char **images;
	int num_images;
};

struct front {
	size_t max_pixels;
	pid_t worker;
	accel_device *cpu;
	accel_region *region;
	accel_fence *ready, *done;
	float *latencies; /* microseconds */
	long frames_done;
};

static volatile sig_atomic_t interrupted;

static void interrupt(int signal)
{
	interrupted = 1;
}

static double now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static long parse_frames(const char *text)
{
	char *end;
	long frames = strtol(text, &end, 10);

	if (end[strspn(end, " \t\r\n")] || frames < 1 || frames > MAX_FRAMES)
		errx(EXIT_USAGE, "--frames takes a whole number from 1 to %d, not \"%s\"",
		     MAX_FRAMES, printable(text));
	return frames;
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "device", required_argument, NULL, 'd' },
		{ "frames", required_argument, NULL, 'n' },
		{ "kill-worker", no_argument, NULL, 'k' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct options options = { 0 };
	int option;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1) {
		if (option == 'd') {
			options.device = optarg;
		} else if (option == 'n') {
			options.frames = parse_frames(optarg);
		} else if (option == 'k') {
			options.kill_worker = true;
		} else {
			fputs(usage, option == 'h' ? stdout : stderr);
			exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
		}
	}
	options.images = argv + optind;
	options.num_images = argc - optind;
	if (!options.frames)
		options.frames = options.num_images ? options.num_images : DEFAULT_FRAMES;
	return options;
}

static size_t largest_frame(const struct options *options)
{
	size_t largest = options->num_images ? 0 : GENERATED_WIDTH * GENERATED_HEIGHT;

	for (int i = 0; i < options->num_images; i++) {
		size_t pixels = image_pixels(options->images[i]);

		largest = MAX(largest, pixels);
	}
	return largest;
}

static void front_open(struct front *front, const struct options *options)
{
	int socket;

	front->max_pixels = largest_frame(options);
	/* Before any driver starts: none of them survives fork(). */
	front->worker = fork_connected(&socket);
	if (!front->worker) {
		/* Ctrl-C reaches both processes, and it is the front that winds up. */
		signal(SIGINT, SIG_IGN);
		worker_run(socket, options->device, front->max_pixels);
		exit(EXIT_SUCCESS);
	}
	front->cpu = open_device("cpu");
	front->ready = send_new_fence(socket, front->cpu);
	front->region = receive_region(socket);
	front->done = receive_fence(socket);
	close(socket);
	front->latencies = calloc(options->frames, sizeof(*front->latencies));
	if (!front->latencies)
		err(EXIT_FAILURE, "cannot keep %ld latencies", options->frames);
}

static void verify(const struct frame *frame, long number)
{
	double expected[CHANNELS];

	reference_means(frame, expected);
	for (int c = 0; c < CHANNELS; c++)
		if (!(fabs(frame->means[c] - expected[c]) <= TOLERANCE))
			errx(EXIT_FAILURE,
			     "frame %ld: the mean of channel %d is %f, but should be %f", number, c,
			     frame->means[c], expected[c]);
}

static void send_frame(struct front *front, const struct options *options)
{
	struct frame *frame = accel_region_data(front->region);
	long nth = front->frames_done, number = nth + 1;
	accel_status status;
	double start;

	if (options->num_images)
		image_decode(options->images[nth % options->num_images], frame, front->max_pixels);
	else
		generate_frame(frame, number);
	frame->means[0] = NAN;

	start = now_us();
	check(accel_fence_signal(front->ready, number));
	status = accel_fence_wait(front->done, number, ACCEL_FOREVER);
	if (status == ACCEL_ERR_OWNER_DEAD)
		errx(EXIT_FAILURE, "the worker died at frame %ld", number);
	check(status);
	front->latencies[front->frames_done++] = now_us() - start;

	verify(frame, number);
	if (nth < options->num_images)
		printf("%s: %d x %d, means %.4f %.4f %.4f\n", printable(options->images[nth]),
		       frame->width, frame->height, frame->means[0], frame->means[1],
		       frame->means[2]);
}

static int compare_floats(const void *a, const void *b)
{
	float left = *(const float *)a, right = *(const float *)b;

	return (left > right) - (left < right);
}

static void print_latency(struct front *front)
{
	long count = front->frames_done;

	if (!count)
		return;
	qsort(front->latencies, count, sizeof(*front->latencies), compare_floats);
	printf("frames: %ld, all matching the reference\n", count);
	printf("latency: median %.1f us, p99 %.1f us\n", front->latencies[(count - 1) / 2],
	       front->latencies[(count * 99 - 1) / 100]);
	fflush(stdout);
}

/* Nothing watches the worker but the wait that the next frame would make anyway. */
static void kill_worker(struct front *front)
{
	double start = now_us();
	accel_status status;

	kill(front->worker, SIGKILL);
	status = accel_fence_wait(front->done, front->frames_done + 1, ACCEL_FOREVER);
	if (status != ACCEL_ERR_OWNER_DEAD)
		errx(EXIT_FAILURE, "the worker was killed, but the wait gave %s",
		     accel_status_name(status));
	printf("worker died: %s, %.2f ms after SIGKILL\n", accel_status_name(status),
	       (now_us() - start) / 1e3);
	waitpid(front->worker, NULL, 0);
}

static void stop_worker(struct front *front)
{
	int status;

	check(accel_fence_fail(front->ready, ACCEL_ERR_CANCELLED));
	if (waitpid(front->worker, &status, 0) < 0 || status)
		errx(EXIT_FAILURE, "the worker did not end cleanly");
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	long frames = options.kill_worker ? (options.frames + 1) / 2 : options.frames;
	struct front front = { 0 };

	front_open(&front, &options);
	signal(SIGINT, interrupt);
	while (front.frames_done < frames && !interrupted)
		send_frame(&front, &options);
	print_latency(&front);
	if (options.kill_worker)
		kill_worker(&front);
	else
		stop_worker(&front);

	free(front.latencies);
	accel_fence_close(front.done);
	accel_fence_close(front.ready);
	accel_region_close(front.region);
	accel_device_close(front.cpu);
	return EXIT_SUCCESS;
}
