// SPDX-License-Identifier: MIT
/*
 * Streams, and the crew of threads that runs them.
 *
 * A stream's oldest command is its job. The job's units are dealt into lanes, one for each thread
 * that it can use. A thread joins a job, empties its own lane, steals from the others and leaves;
 * the last to leave starts the next job. A thread's lane is the same from job to job, so it finds
 * the data of a repeated launch in its own cache.
 *
 * The crew has a worker for each CPU. A thread that waits for a stream helps to run it, in place of
 * a worker, so a short launch and its wait need no other thread at all.
 *
 * One lock guards everything here but the lanes, and orders each job's writes before the next job.
 */
#include "cpu.h"
#include "base/clock.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>

/* How long an idle thread spins: a few times the cost of sleeping and being woken. */
#define SPIN_NS (50 * NS_PER_US)
/* Time for whoever submitted a job to come and wait for it, before a sleeper takes its CPU. */
#define GRACE_NS (2 * NS_PER_US)
/* How long a worker stays with one job while others want a thread. */
#define SLICE_NS (200 * NS_PER_US)
/* The most units that a worker claims before it has seen how long they take. */
#define FIRST_PIECE 128
/* Each thread that joins a job wakes this many more, so a large crew wakes in logarithmic time. */
#define FAN_OUT 2
#define MAX_SPARE_ENTRIES 1024

struct entry {
	STAILQ_ENTRY(entry) link;
	uint64_t position; /* of the latest mark just after it, or 0 */
	struct command command;
};

struct lane {
	_Alignas(CACHE_LINE) _Atomic uint64_t next;
	uint64_t end;
};

struct stream {
	struct backend_stream base;
	struct crew *crew;
	STAILQ_HEAD(, entry) entries;
	struct entry *last;
	STAILQ_HEAD(, entry) spare;
	unsigned int num_spare;

	/* Constant while the job has members. */
	const struct command *job;
	size_t step; /* within a graph */
	unsigned int num_lanes;
	uint64_t min_piece;

	unsigned int members;
	bool drained; /* every unit has been claimed */
	TAILQ_ENTRY(stream) offer;
	unsigned int sleepers;

	/* Written under the lock, and polled without it. */
	_Alignas(CACHE_LINE) _Atomic uint64_t done;
	atomic_uint progress; /* changes when a job ends */

	struct lane lanes[];
};

enum {
	WORKER_UNBORN,
	WORKER_ASLEEP,
	WORKER_AWAKE
};

struct worker {
	struct crew *crew;
	pthread_t thread;
	atomic_uint state; /* written under the lock; its futex */
};

struct crew {
	struct cpu_device *device;
	unsigned int size;

	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	TAILQ_HEAD(, stream) offers; /* streams whose job has room for another thread */
	unsigned int vacancies; /* over all of them */
	unsigned int running; /* members of jobs, workers or not */
	unsigned int seeking; /* workers that are awake, and in no job */
	bool closing;

	/* Set on unlocking, for threads that do not hold the lock. */
	_Alignas(CACHE_LINE) atomic_bool wanted; /* a worker could join a job */
	_Alignas(CACHE_LINE) atomic_bool crowded; /* there is more to run than there are CPUs */

	_Alignas(CACHE_LINE) struct worker workers[];
};

static struct stream *to_stream(struct backend_stream *stream)
{
	return container_of(stream, struct stream, base);
}

static void crew_lock(struct crew *crew)
{
	pthread_mutex_lock(&crew->lock);
}

static bool worker_wanted(const struct crew *crew)
{
	return crew->vacancies && crew->running < crew->size;
}

/* A store of the same value would still take the line from every thread that polls it. */
static void publish(atomic_bool *flag, bool value)
{
	if (atomic_load_explicit(flag, memory_order_relaxed) != value)
		atomic_store_explicit(flag, value, memory_order_relaxed);
}

static void crew_unlock(struct crew *crew)
{
	publish(&crew->wanted, worker_wanted(crew) || crew->closing);
	publish(&crew->crowded, crew->running + crew->vacancies > crew->size);
	pthread_mutex_unlock(&crew->lock);
}

/* Jobs. */

static unsigned int job_vacancies(const struct stream *stream)
{
	return stream->job && !stream->drained ? stream->num_lanes - stream->members : 0;
}

/* These two bracket each change to a job. An offer goes to the back, so streams take turns. */
static void job_withdraw(struct stream *stream)
{
	if (!job_vacancies(stream))
		return;
	stream->crew->vacancies -= job_vacancies(stream);
	TAILQ_REMOVE(&stream->crew->offers, stream, offer);
}

static void job_offer(struct stream *stream)
{
	if (!job_vacancies(stream))
		return;
	stream->crew->vacancies += job_vacancies(stream);
	TAILQ_INSERT_TAIL(&stream->crew->offers, stream, offer);
}

static void job_start(struct stream *stream)
{
	const struct command *job = &STAILQ_FIRST(&stream->entries)->command;
	uint64_t units, share, longer, next = 0;

	if (job->kind == COMMAND_GRAPH)
		job = &job->graph->commands[stream->step];
	units = command_units(job);
	stream->job = job;
	stream->drained = false;
	stream->num_lanes = MIN(units, stream->crew->size);
	share = units / stream->num_lanes;
	longer = units % stream->num_lanes;
	stream->min_piece = stream->num_lanes > 1 ? share / 16 + 1 : share;
	for (unsigned int i = 0; i < stream->num_lanes; i++) {
		atomic_store_explicit(&stream->lanes[i].next, next, memory_order_relaxed);
		next += share + (i < longer);
		stream->lanes[i].end = next;
	}
}

static void entry_retire(struct stream *stream, struct entry *entry)
{
	STAILQ_REMOVE_HEAD(&stream->entries, link);
	if (entry->position)
		atomic_store_explicit(&stream->done, entry->position, memory_order_release);
	if (stream->num_spare == MAX_SPARE_ENTRIES) {
		free(entry);
		return;
	}
	STAILQ_INSERT_HEAD(&stream->spare, entry, link);
	stream->num_spare++;
}

static void job_end(struct stream *stream)
{
	struct entry *entry = STAILQ_FIRST(&stream->entries);
	unsigned int progress = atomic_load_explicit(&stream->progress, memory_order_relaxed);
	bool marked = false;

	stream->job = NULL;
	if (entry->command.kind != COMMAND_GRAPH || ++stream->step == entry->command.graph->count) {
		stream->step = 0;
		marked = entry->position;
		entry_retire(stream, entry);
	}
	atomic_store_explicit(&stream->progress, progress + 1, memory_order_relaxed);
	if (marked && stream->sleepers)
		futex_wake(&stream->progress, INT_MAX);
	if (!STAILQ_EMPTY(&stream->entries))
		job_start(stream);
}

static void job_join(struct stream *stream)
{
	job_withdraw(stream);
	stream->members++;
	stream->crew->running++;
	job_offer(stream);
}

static void job_leave(struct stream *stream, bool drained)
{
	job_withdraw(stream);
	stream->crew->running--;
	stream->drained |= drained;
	if (!--stream->members && stream->drained)
		job_end(stream);
	job_offer(stream);
}

/*
 * Each claim waits for the stores of the piece before, so pieces are large. They shrink towards the
 * end of a lane, so that the threads finish together.
 */
static uint64_t lane_claim(struct lane *lane, uint64_t least, uint64_t most, uint64_t *first)
{
	uint64_t left, count;

	*first = atomic_load_explicit(&lane->next, memory_order_relaxed);
	do {
		left = lane->end - *first;
		count = MIN(MAX(left / 2, least), MIN(left, most));
	} while (count && !atomic_compare_exchange_weak_explicit(&lane->next, first, *first + count,
								 memory_order_relaxed,
								 memory_order_relaxed));
	return count;
}

/* A thread's stay with a job. */
struct turn {
	uint64_t max_piece;
	int64_t start, piece_start; /* 0 for a waiter, whose turn lasts as long as the job */
};

/* Called after each piece. Lets pieces grow only while they stay well within a slice. */
static bool turn_over(struct turn *turn, struct crew *crew, uint64_t units)
{
	int64_t now;

	if (!turn->start)
		return false;
	now = clock_now();
	if (units == turn->max_piece && now - turn->piece_start < SLICE_NS / 8)
		turn->max_piece *= 4;
	turn->piece_start = now;
	return now - turn->start >= SLICE_NS &&
	       atomic_load_explicit(&crew->crowded, memory_order_relaxed);
}

/* Called by a member, without the lock. False if it stopped early to give other streams a turn. */
static bool job_run(struct stream *stream, unsigned int own_lane, struct turn turn)
{
	const struct command *job = stream->job;
	unsigned int num_lanes = stream->num_lanes;
	uint64_t min_piece = stream->min_piece, first, count;
	struct crew *crew = stream->crew;

	for (unsigned int i = 0; i < num_lanes; i++) {
		struct lane *lane = &stream->lanes[(own_lane + i) % num_lanes];

		while ((count = lane_claim(lane, min_piece, turn.max_piece, &first))) {
			command_run(job, first, count);
			if (turn_over(&turn, crew, count))
				return false;
		}
	}
	return true;
}

/* Workers. */

static unsigned int workers_needed(const struct crew *crew, unsigned int cpus)
{
	unsigned int awake = crew->running + crew->seeking;

	if (crew->vacancies <= crew->seeking || awake >= cpus)
		return 0;
	return MIN(crew->vacancies - crew->seeking, cpus - awake);
}

/* All CPUs but the one that the submitting thread is on, if there is another. */
static unsigned int other_cpus(const struct crew *crew)
{
	return MAX(crew->size - 1, 1);
}

/* A worker wakes, and so may start, other workers. */
static void *worker_main(void *data);

static accel_status worker_start(struct worker *worker)
{
	accel_status status = thread_start(&worker->thread, "accel-cpu", worker_main, worker);

	if (!status)
		atomic_store(&worker->state, WORKER_ASLEEP);
	return status;
}

/*
 * Unlocks, and wakes workers for the vacancies while fewer than cpus threads are awake. The first
 * worker exists as long as any stream does, so jobs still run if no other can be started.
 */
static void unlock_and_recruit(struct crew *crew, unsigned int cpus)
{
	unsigned int needed = MIN(workers_needed(crew, cpus), FAN_OUT), count = 0;
	struct worker *woken[FAN_OUT];

	for (unsigned int i = 0; count < needed && i < crew->size; i++) {
		struct worker *worker = &crew->workers[i];
		unsigned int state = atomic_load(&worker->state);

		if (state == WORKER_AWAKE)
			continue;
		if (state == WORKER_UNBORN && worker_start(worker))
			break;
		atomic_store(&worker->state, WORKER_AWAKE);
		crew->seeking++;
		woken[count++] = worker;
	}
	crew_unlock(crew);
	while (count)
		futex_wake(&woken[--count]->state, 1);
}

/* Spins, without the lock, until the crew's wanted flag has this value. False if it never did. */
static bool spin_for_wanted(struct crew *crew, bool value, int64_t timeout_ns)
{
	int64_t deadline;
	bool seen;

	crew_unlock(crew);
	deadline = clock_now() + timeout_ns;
	while (!(seen = atomic_load_explicit(&crew->wanted, memory_order_relaxed) == value) &&
	       !deadline_passed(deadline))
		cpu_relax();
	crew_lock(crew);
	return seen;
}

static void worker_run_job(struct worker *worker, struct stream *stream)
{
	struct crew *crew = worker->crew;
	bool drained;
	int64_t now;

	crew->seeking--;
	job_join(stream);
	if (workers_needed(crew, crew->size) && !workers_needed(crew, other_cpus(crew)))
		spin_for_wanted(crew, false, GRACE_NS);
	unlock_and_recruit(crew, crew->size);
	now = clock_now();
	/* Lane 0 is for a waiter, or else for the worker that is woken last. */
	drained = job_run(stream, worker - crew->workers + 1,
			  (struct turn){ FIRST_PIECE, now, now });
	crew_lock(crew);
	job_leave(stream, drained);
	crew->seeking++;
}

static void worker_await_call(struct worker *worker)
{
	while (atomic_load(&worker->state) == WORKER_ASLEEP)
		futex_wait(&worker->state, WORKER_ASLEEP, ACCEL_FOREVER);
}

static void worker_sleep(struct worker *worker)
{
	struct crew *crew = worker->crew;

	crew->seeking--;
	atomic_store(&worker->state, WORKER_ASLEEP);
	crew_unlock(crew);
	worker_await_call(worker);
	crew_lock(crew);
}

/* Spinning must leave a CPU for each running thread, and for the one that will submit. */
static bool worker_may_spin(const struct crew *crew)
{
	return crew->seeking + MAX(crew->running, 1) <= crew->size;
}

static void *worker_main(void *data)
{
	struct worker *worker = data;
	struct crew *crew = worker->crew;
	bool hopeful = true;

	hwloc_set_cpubind(crew->device->topology, crew->device->cpus, HWLOC_CPUBIND_THREAD);
	/* On a single CPU, preempting the submitter would only add two switches to each launch. */
	if (crew->size == 1 && sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	/* Its starter sets the state under the lock. */
	crew_lock(crew);
	crew_unlock(crew);
	worker_await_call(worker);

	crew_lock(crew);
	while (!crew->closing) {
		if (worker_wanted(crew)) {
			worker_run_job(worker, TAILQ_FIRST(&crew->offers));
			hopeful = true;
		} else if (hopeful && worker_may_spin(crew)) {
			hopeful = spin_for_wanted(crew, true, SPIN_NS);
		} else {
			worker_sleep(worker);
			hopeful = true;
		}
	}
	crew_unlock(crew);
	return NULL;
}

static void *alloc_lines(size_t bytes)
{
	size_t size = align_up(bytes, CACHE_LINE);
	void *data = aligned_alloc(CACHE_LINE, size);

	return data ? memset(data, 0, size) : NULL;
}

accel_status crew_create(struct cpu_device *device, struct crew **out)
{
	struct crew *crew = alloc_lines(sizeof(*crew) + device->threads * sizeof(struct worker));

	if (!crew)
		return fail_no_host_memory();
	crew->device = device;
	crew->size = device->threads;
	crew->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	TAILQ_INIT(&crew->offers);
	for (unsigned int i = 0; i < crew->size; i++)
		crew->workers[i].crew = crew;
	*out = crew;
	return ACCEL_OK;
}

void crew_destroy(struct crew *crew)
{
	crew_lock(crew);
	crew->closing = true;
	crew_unlock(crew);
	for (unsigned int i = 0; i < crew->size; i++) {
		struct worker *worker = &crew->workers[i];

		if (atomic_exchange(&worker->state, WORKER_AWAKE) == WORKER_UNBORN)
			break;
		futex_wake(&worker->state, 1);
		pthread_join(worker->thread, NULL);
	}
	pthread_mutex_destroy(&crew->lock);
	free(crew);
}

/* Streams. */

accel_status cpu_stream_create(struct backend_device *device, struct backend_stream **out)
{
	struct crew *crew = to_cpu_device(device)->crew;
	accel_status status = ACCEL_OK;
	struct stream *stream;

	crew_lock(crew);
	if (atomic_load(&crew->workers[0].state) == WORKER_UNBORN)
		status = worker_start(&crew->workers[0]);
	crew_unlock(crew);
	if (status)
		return status;

	stream = alloc_lines(sizeof(*stream) + crew->size * sizeof(struct lane));
	if (!stream)
		return fail_no_host_memory();
	stream->crew = crew;
	STAILQ_INIT(&stream->entries);
	STAILQ_INIT(&stream->spare);
	*out = &stream->base;
	return ACCEL_OK;
}

void cpu_stream_destroy(struct backend_stream *base)
{
	struct stream *stream = to_stream(base);
	struct entry *entry;

	/* The thread that ended the last job may not have unlocked yet. */
	crew_lock(stream->crew);
	crew_unlock(stream->crew);
	while ((entry = STAILQ_FIRST(&stream->spare))) {
		STAILQ_REMOVE_HEAD(&stream->spare, link);
		free(entry);
	}
	free(stream);
}

static struct entry *entry_get(struct stream *stream)
{
	struct entry *entry = STAILQ_FIRST(&stream->spare);

	if (!entry)
		return malloc(sizeof(*entry));
	STAILQ_REMOVE_HEAD(&stream->spare, link);
	stream->num_spare--;
	return entry;
}

accel_status cpu_submit(struct backend_stream *base, const struct command *command)
{
	struct stream *stream = to_stream(base);
	struct crew *crew = stream->crew;
	struct entry *entry;

	crew_lock(crew);
	entry = entry_get(stream);
	if (!entry) {
		crew_unlock(crew);
		return fail_no_host_memory();
	}
	entry->position = 0;
	entry->command = *command;
	STAILQ_INSERT_TAIL(&stream->entries, entry, link);
	stream->last = entry;
	if (!stream->job) {
		job_start(stream);
		job_offer(stream);
	}
	/* The last CPU is left to a worker that joins a job; here, none may be about to. */
	unlock_and_recruit(crew, crew->running && !crew->seeking ? crew->size : other_cpus(crew));
	return ACCEL_OK;
}

accel_status cpu_mark(struct backend_stream *base, uint64_t position)
{
	struct stream *stream = to_stream(base);

	crew_lock(stream->crew);
	if (stream->job)
		stream->last->position = position;
	else
		atomic_store_explicit(&stream->done, position, memory_order_release);
	crew_unlock(stream->crew);
	return ACCEL_OK;
}

static bool reached(struct stream *stream, uint64_t position)
{
	return atomic_load_explicit(&stream->done, memory_order_acquire) >= position;
}

static bool on_device(const struct cpu_device *device)
{
	return hwloc_bitmap_isset(device->cpus, sched_getcpu());
}

static void waiter_help(struct stream *stream)
{
	struct crew *crew = stream->crew;

	job_join(stream);
	unlock_and_recruit(crew, crew->size);
	job_run(stream, 0, (struct turn){ .max_piece = UINT64_MAX });
	crew_lock(crew);
	job_leave(stream, true);
}

/* Waits for a job to end, or for the deadline. Called with the lock, and returns without it. */
static void waiter_pause(struct stream *stream, int64_t deadline)
{
	unsigned int seen = atomic_load_explicit(&stream->progress, memory_order_relaxed);
	struct crew *crew = stream->crew;
	int64_t spin_end = 0;

	if (MAX(crew->running, crew->seeking) < crew->size && crew->size > 1)
		spin_end = clock_now() + SPIN_NS;
	unlock_and_recruit(crew, crew->size);
	while (!deadline_passed(MIN(spin_end, deadline))) {
		if (atomic_load_explicit(&stream->progress, memory_order_relaxed) != seen)
			return;
		cpu_relax();
	}

	crew_lock(crew);
	stream->sleepers++;
	crew_unlock(crew);
	futex_wait(&stream->progress, seen, deadline);
	crew_lock(crew);
	stream->sleepers--;
	crew_unlock(crew);
}

accel_status cpu_wait(struct backend_stream *base, uint64_t position, int64_t deadline,
		      uint64_t *done)
{
	struct stream *stream = to_stream(base);
	struct crew *crew = stream->crew;

	while (!reached(stream, position) && !deadline_passed(deadline)) {
		/* A workgroup cannot be interrupted, so helping could overrun a deadline. */
		bool may_help = deadline == ACCEL_FOREVER && on_device(crew->device);

		crew_lock(crew);
		while (may_help && !reached(stream, position) && job_vacancies(stream))
			waiter_help(stream);
		if (reached(stream, position))
			unlock_and_recruit(crew, crew->size);
		else
			waiter_pause(stream, deadline);
	}
	*done = atomic_load_explicit(&stream->done, memory_order_acquire);
	return ACCEL_OK;
}
