// SPDX-License-Identifier: MIT
#include "accelctl.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

/* As the shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

static const char *device;

/* A slice of one name on each device. */
struct slices {
	char name[32];
	accel_node_info *nodes;
	size_t count;
};

static int create_slice(struct slices *slices, const char *node)
{
	if (accel_node_create_slice(node, slices->name, limit_values))
		return library_failure();
	snprintf(APPEND(slices->nodes, slices->count)->name, ACCEL_NODE_NAME_SIZE, "%.63s.%s", node,
		 slices->name);
	return 0;
}

static int create_slices(struct slices *slices)
{
	char node[ACCEL_NODE_NAME_SIZE];
	accel_node_info *nodes;
	uint16_t salt = 0;
	int status = 0;
	size_t count;

	/* A process id alone repeats across namespaces, and after a run that was killed. */
	if (getrandom(&salt, sizeof(salt), 0) < 0)
		return failure("cannot name a slice: %m");
	snprintf(slices->name, sizeof(slices->name), "run-%d-%04x", getpid(), salt);
	if (node_list(NULL, &nodes, &count))
		return failure("%s; without a slice, ACCEL_MEMORY_LIMIT limits one process",
			       accel_last_error());
	if (device)
		status = node_resolve(device, node) ? library_failure() :
						      create_slice(slices, node);
	for (size_t i = 0; !device && !status && i < count; i++)
		if (!*nodes[i].slice)
			status = create_slice(slices, nodes[i].name);
	free(nodes);
	if (!status && !slices->count)
		return failure("cannot make a slice: no whole device is visible from here");
	return status;
}

/* A process's client ends with its address space, which a reader of /proc can hold for a moment. */
static accel_status remove_when_idle(const char *node)
{
	accel_status status = accel_node_remove(node, 0);

	for (int tries = 0; status == ACCEL_ERR_INVALID && tries < 50; tries++) {
		usleep(10000);
		status = accel_node_remove(node, 0);
	}
	return status;
}

/* Takes each slice's last figures, and keeps those that it could read. */
static void destroy_slices(struct slices *slices)
{
	size_t kept = 0;

	for (size_t i = 0; i < slices->count; i++) {
		accel_node_info node = slices->nodes[i];

		if (accel_node_get_info(node.name, &node, sizeof(node))) {
			report("%s", accel_last_error());
			continue;
		}
		slices->nodes[kept++] = node;
		if (remove_when_idle(node.name))
			report("%s; 'accelctl slice destroy %s %s' removes it later",
			       accel_last_error(), node.device, node.slice);
	}
	slices->count = kept;
}

/* signals are blocked, so that none ends this process before it has removed its slices. */
static int wait_for(pid_t child, const sigset_t *signals)
{
	siginfo_t info;
	int status;

	while (waitpid(child, &status, WNOHANG) != child) {
		/* What the terminal sends has reached the child already. */
		if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
		    (info.si_code != SI_KERNEL || info.si_signo == SIGHUP))
			kill(child, info.si_signo);
	}
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
}

/* Returns 0 or an errno value. */
static int spawn(char **command, const sigset_t *mask, pid_t *child)
{
	posix_spawnattr_t attributes;
	int error;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawnattr_setsigmask(&attributes, mask);
	error = posix_spawnp(child, command[0], NULL, &attributes, command, environ);
	posix_spawnattr_destroy(&attributes);
	return error;
}

static void print_json(const struct slices *slices, int status, double seconds)
{
	json_object *document = json_document(), *array;

	json_add_uint(document, "status", status);
	json_add_double(document, "seconds", seconds);
	array = json_add_array(document, "slices");
	for (size_t i = 0; i < slices->count; i++)
		node_to_json(json_add_object(array, NULL), &slices->nodes[i]);
	json_print_line(stderr, document);
}

static void print_text(const struct slices *slices, double seconds)
{
	bool used = false;

	for (size_t i = 0; i < slices->count; i++) {
		const accel_node_info *node = &slices->nodes[i];
		const accel_counter *memory = &node->counters[ACCEL_COUNTER_DEVICE];

		if (!node->counters[ACCEL_COUNTER_TOTAL].peak_bytes && !node->num_refusals)
			continue;
		report("%s: peak %s, limit %s, pinned peak %s, %ju refused, %.2f s", node->device,
		       SIZE_TEXT(memory->peak_bytes), SIZE_TEXT(memory->limit_bytes),
		       SIZE_TEXT(node->counters[ACCEL_COUNTER_PINNED].peak_bytes),
		       (uintmax_t)node->num_refusals, seconds);
		used = true;
	}
	if (!used)
		report("peak 0 B, %.2f s: only memory that goes through libaccel is counted",
		       seconds);
}

static int run(char **command)
{
	static const int handled[] = {
		SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
	};
	struct slices slices = { 0 };
	sigset_t signals, mask;
	bool started = false;
	double start;
	int status;
	pid_t child;

	if (!limits_given())
		return usage_error("give a --limit, which may be \"none\"");
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(handled); i++)
		sigaddset(&signals, handled[i]);
	sigprocmask(SIG_BLOCK, &signals, &mask);
	/* If it was inherited as ignored, the child's status would be thrown away. */
	signal(SIGCHLD, SIG_DFL);

	status = create_slices(&slices);
	start = now_seconds();
	if (!status) {
		errno = setenv("ACCEL_SLICE", slices.name, 1) ? errno :
								spawn(command, &mask, &child);
		started = !errno;
		status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
		if (started)
			status = wait_for(child, &signals);
		else
			report("cannot run %s: %m", command[0]);
	}
	destroy_slices(&slices);
	if (started && json_output)
		print_json(&slices, status, now_seconds() - start);
	else if (started)
		print_text(&slices, now_seconds() - start);
	free(slices.nodes);
	return status;
}

static const struct cli_option options[] = {
	LIMIT_OPTIONS,
	{ "device", OPTION_TEXT, &device, "DEVICE", "make the slice on this device, not on each" },
	{ "json", OPTION_FLAG, &json_output, NULL, "write the report as one line of JSON" },
	{ 0 },
};

const struct command run_command = {
	.name = "run",
	.operands = "[--] COMMAND [ARGUMENT]...",
	.summary = "Run a command in a slice of its own, and report its peak",
	.details = "The report goes to standard error, and the exit status is the command's.",
	.options = options,
	.min_operands = 1,
	.max_operands = ANY_OPERANDS,
	.run = run,
};
