// SPDX-License-Identifier: MIT
#include "base/error.h"
#include "link/embedded.h"
#include "link/memfd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

/* Closes the fd if it fails. */
static accel_status map_page(struct timeline *timeline)
{
	struct embedded_page *page = MAP_FAILED;
	struct stat st;

	if (!fstat(timeline->fd, &st))
		page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, timeline->fd,
			    0);
	if (page == MAP_FAILED) {
		accel_status status = fail_errno("cannot map the fence");

		close(timeline->fd);
		return status;
	}
	timeline->page = &page->common;
	timeline->life = &page->life;
	timeline->inode = st.st_ino;
	return ACCEL_OK;
}

static accel_status embedded_create(struct timeline *timeline, int client)
{
	accel_status status;

	status = memfd_make("accel-fence", 0, sizeof(struct embedded_page), &timeline->fd);
	if (!status)
		status = map_page(timeline);
	if (status)
		return status;
	atomic_store(&timeline->page->wake_at, UINT64_MAX);
	embedded_page(timeline)->magic = EMBEDDED_FENCE_MAGIC;
	return ACCEL_OK;
}

static bool is_fence(int fd)
{
	struct stat st;
	uint64_t magic;

	return memfd_is_sealed(fd, &st) && st.st_size == getpagesize() &&
	       (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR &&
	       pread(fd, &magic, sizeof(magic), offsetof(struct embedded_page, magic)) ==
		       sizeof(magic) &&
	       magic == EMBEDDED_FENCE_MAGIC;
}

static accel_status embedded_import(struct timeline *timeline, int fd)
{
	accel_status status;

	if (!is_fence(fd))
		return fail(ACCEL_ERR_INVALID,
			    "fd %d is not a fence: import what accel_fence_export() gave", fd);
	status = memfd_duplicate(fd, &timeline->fd);
	return status ? status : map_page(timeline);
}

static accel_status embedded_export(struct timeline *timeline, int *fd)
{
	accel_status status = timeline->owner ? keeper_hold(timeline) : ACCEL_OK;

	return status ? status : memfd_duplicate(timeline->fd, fd);
}

static void embedded_close(struct timeline *timeline)
{
	keeper_drop(timeline);
	relay_end_vigil(timeline);
	munmap(timeline->page, sizeof(struct embedded_page));
	close(timeline->fd);
}

/* Steps S3 and S4 of the protocol in bell.c. */
static void embedded_wake(struct timeline *timeline)
{
	atomic_store(&timeline->page->wake_at, UINT64_MAX);
	bell_ring(&embedded_page(timeline)->bell);
	relay_flush(timeline);
}

static void embedded_set_error(struct timeline *timeline, uint32_t error)
{
	unsigned int none = 0;

	if (atomic_compare_exchange_strong(&timeline->page->error, &none, error))
		embedded_wake(timeline);
}

static void set_interrupt_bell(struct interrupt *interrupt, atomic_uint *bell)
{
	pthread_mutex_lock(&interrupt->lock);
	interrupt->bell = bell;
	pthread_mutex_unlock(&interrupt->lock);
}

static accel_status embedded_sleep(const struct timeline_wait *wait)
{
	struct interrupt *interrupt = wait->interrupt;
	struct bells bells;

	bells.count = 0;
	for (size_t i = 0; i < wait->count; i++) {
		accel_status status = relay_keep_vigil(wait->goals[i].timeline);

		if (status ||
		    !bells_add_goal(&bells, wait->goals[i].timeline, wait->goals[i].value))
			return status;
	}
	if (!interrupt)
		return bells_sleep(&bells, wait->deadline) ? ACCEL_OK : ACCEL_ERR_UNSUPPORTED;
	/* Whoever raises it after this test finds the bell, and rings it after it was read. */
	set_interrupt_bell(interrupt, &embedded_page(wait->goals[0].timeline)->bell);
	if (!atomic_load(&interrupt->raised))
		bells_sleep(&bells, wait->deadline);
	set_interrupt_bell(interrupt, NULL);
	return ACCEL_OK;
}

static accel_status embedded_watch_open(struct timeline *timeline, struct watch *watch)
{
	watch->timeline = timeline;
	watch->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return watch->fd < 0 ? fail_errno("cannot make an eventfd") : ACCEL_OK;
}

static void embedded_watch_close(struct watch *watch)
{
	relay_disarm(watch);
	close(watch->fd);
}

const struct timeline_ops embedded_timeline_ops = {
	.create = embedded_create,
	.import = embedded_import,
	.export = embedded_export,
	.close = embedded_close,
	.wake = embedded_wake,
	.set_error = embedded_set_error,
	.sleep = embedded_sleep,
	.watch_open = embedded_watch_open,
	.watch_arm = relay_arm,
	.watch_disarm = relay_disarm,
	.watch_close = embedded_watch_close,
};
