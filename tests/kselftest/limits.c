// SPDX-License-Identifier: MIT
/* The stated limits, the memory cgroup, and the cost of a charge among many clients. */
#include <sys/stat.h>

#include "fixture.h"

#define CGROUP "/sys/fs/cgroup/kaccel-limits"
/* Enough objects to drown what the slab caches had spare. */
#define SAMPLE_SIZE 3000

/* Makes objects until that is refused, and then one more in the place of the last. */
#define EXPECT_LIMIT(expected, make)                  \
	do {                                          \
		int count = 0, last = -1, fd;         \
                                                      \
		set_rlimit(RLIMIT_NOFILE, 40000);     \
		for (; (fd = (make)) >= 0; last = fd) \
			count++;                      \
		EXPECT_EQ(-ENOSPC, fd);               \
		EXPECT_EQ(expected, count);           \
		close(last);                          \
		EXPECT_LE(0, (make));                 \
	} while (0)

static int attach(void)
{
	int fd = MUST(node_open(&dev, NULL, O_RDWR));

	return CALL(fd, ATTACH, attach) ?: fd;
}

TEST_F(kaccel, clients)
{
	EXPECT_LIMIT(KACCEL_MAX_CLIENTS - 1, attach());
	/* One full node keeps nobody out of another. */
	slice_create(&dev, "a", MIB);
	EXPECT_EQ(0, charge(client_open(&dev, "a"), 1));
}

TEST_F(kaccel, fences)
{
	pid_t pid;

	EXPECT_LIMIT(KACCEL_MAX_FENCES, CALL(client, FENCE_CREATE, fence_create));
	EXPECT_EQ(-ENOSPC, CALL(client_open(&dev, NULL), FENCE_CREATE, fence_create));
	CHILD(pid)
		fence_create(client_open(&dev, NULL));
	EXPECT_EQ(0, reap(pid));
}

TEST_F(kaccel, regions)
{
	int memfd = memfd_sized(PAGE, 0, SEALS);

	EXPECT_LIMIT(KACCEL_MAX_REGIONS,
		     CALL(client, REGION_CREATE, region_create, memfd, .length = 1));
}

TEST_F(kaccel, handles_and_dmabufs)
{
	int fence = fence_create(client), region = region_create(client, PAGE);

	ASSERT_EQ(0, region_pin(region, NULL));
	EXPECT_LIMIT(KACCEL_MAX_HANDLES - 1, CALL(fence, FENCE_OPEN, open));
	EXPECT_LIMIT(KACCEL_MAX_HANDLES - 1, CALL(region, REGION_OPEN, open));
	EXPECT_LIMIT(KACCEL_MAX_DMABUFS, CALL(region, REGION_DMABUF, region_dmabuf));
}

TEST_F(kaccel, windows)
{
	set_rlimit(RLIMIT_NOFILE, 40000);
	ASSERT_EQ(0, seteuid(NOBODY));
	EXPECT_LIMIT(KACCEL_MAX_WINDOWS,
		     CALL(dev.fd, WINDOW_CREATE, window_create, KACCEL_LEVEL_DEVICE));
	ASSERT_EQ(0, seteuid(0));
	EXPECT_LE(0, CALL(dev.fd, WINDOW_CREATE, window_create, KACCEL_LEVEL_DEVICE));
}

TEST_F(kaccel, slices)
{
	char name[16];

	for (int i = 0; i < KACCEL_MAX_SLICES; i++) {
		sprintf(name, "%d", i);
		ASSERT_EQ(0, slice_try(&dev, name));
	}
	EXPECT_EQ(-ENOSPC, slice_try(&dev, "more"));
}

TEST_F(kaccel, registered_devices)
{
	for (int i = 1; i < KACCEL_MAX_REGISTERED; i++)
		EXPECT_EQ(0, CALL(dev.control, REGISTER, register, { 0xff, i }, -1));
	EXPECT_EQ(-ENOSPC, CALL(dev.control, REGISTER, register, { 0xfe }, -1));
	for (int i = 1; i < KACCEL_MAX_REGISTERED; i++)
		EXPECT_EQ(0, CALL(dev.control, UNREGISTER, unregister, { 0xff, i }));
}

TEST_F(kaccel, a_huge_pin_is_refused_before_any_work)
{
	int region = region_create(client, KACCEL_MAX_PIN_BYTES);

	set_limit(dev.fd, KACCEL_LEVEL_DEVICE, KACCEL_MEM_PINNED, MIB);
	EXPECT_EQ(-EDQUOT, CALL(region, REGION_PIN, region_pin, PAGE));
}

static long figure(const char *path, const char *key)
{
	return atol(strstr(read_file("%s", path), key) + strlen(key));
}

static long kernel_bytes(void)
{
	return figure(CGROUP "/memory.stat", "\nkernel ");
}

static void cgroup_create(void)
{
	MUST(write_file("+memory", "/sys/fs/cgroup/cgroup.subtree_control"));
	MUST(mkdir(CGROUP, 0755));
}

static void cgroup_enter(void)
{
	set_rlimit(RLIMIT_NOFILE, 40000);
	MUST(write_file("0", CGROUP "/cgroup.procs"));
}

TEST_F(kaccel, objects_are_charged_to_the_memory_cgroup)
{
	pid_t pid;

	cgroup_create();
	CHILD(pid) {
		cgroup_enter();
		for (int i = 0; i < 1000; i++)
			fence_create(MUST(attach()));
		EVENTUALLY(kernel_bytes() > 2000 * PAGE);

		/* At the cgroup's limit the tenant is refused or killed, well short of ours. */
		MUST(write_file("24M", CGROUP "/memory.max"));
		for (int fd = MUST(attach()), ret = 0; ret != -ENOMEM;) {
			ret = CALL(fd, FENCE_CREATE, fence_create);
			CHECK(ret != -ENOSPC);
		}
		raise(SIGKILL);
	}
	EXPECT_EQ(SIGKILL, reap(pid));
	EVENTUALLY(usage(dev.fd, KACCEL_LEVEL_DEVICE, 0).clients == 1);
	EVENTUALLY(!rmdir(CGROUP));
}

struct slab {
	long held, charged;
};

/* The kernel brings both figures up to date every two seconds. */
static struct slab slab_now(void)
{
	sleep(3);
	return (struct slab){ figure("/proc/meminfo", "\nSlab:") * 1024,
			      figure(CGROUP "/memory.stat", "\nslab ") };
}

static void check_charged(const char *what, struct slab *before)
{
	struct slab after = slab_now();
	long held = (after.held - before->held) / SAMPLE_SIZE;
	long charged = (after.charged - before->charged) / SAMPLE_SIZE;

	dprintf(STDOUT_FILENO, "# %s: %ld bytes of slab, %ld charged\n", what, held, charged);
	CHECK(charged > 0 && 2 * charged >= held);
	*before = after;
}

#define CHECK_CHARGED(what, before, make)             \
	do {                                          \
		for (int i = 0; i < SAMPLE_SIZE; i++) \
			MUST(make);                   \
		check_charged(what, before);          \
	} while (0)

/* The core's own structs for a file or a dma-buf are not all charged, and we cannot change that. */
TEST_F(kaccel, a_cgroup_pays_for_most_of_the_slab_behind_each_object)
{
	pid_t pid;

	if (!access("/sys/kernel/debug/kmemleak", F_OK))
		SKIP(return, "kmemleak keeps an uncharged record of each allocation");
	cgroup_create();
	CHILD(pid) {
		int own = client_open(&dev, NULL), memfd = memfd_sized(PAGE, 0, SEALS);
		int fence = fence_create(own), pinned[SAMPLE_SIZE / KACCEL_MAX_DMABUFS + 1];
		struct slab slab;

		for (size_t i = 0; i < ARRAY_SIZE(pinned); i++) {
			pinned[i] = region_create(own, PAGE);
			MUST(region_pin(pinned[i], NULL));
		}
		cgroup_enter();
		slab = slab_now();
		CHECK_CHARGED("observer", &slab, node_open(&dev, NULL, O_RDONLY));
		CHECK_CHARGED("client", &slab, attach());
		CHECK_CHARGED("window", &slab,
			      CALL(dev.fd, WINDOW_CREATE, window_create, KACCEL_LEVEL_DEVICE));
		CHECK_CHARGED("fence", &slab, CALL(own, FENCE_CREATE, fence_create));
		CHECK_CHARGED("fence handle", &slab, CALL(fence, FENCE_OPEN, open));
		CHECK_CHARGED("region", &slab,
			      CALL(own, REGION_CREATE, region_create, memfd, .length = 1));
		CHECK_CHARGED("region handle", &slab, CALL(pinned[0], REGION_OPEN, open));
		CHECK_CHARGED("dma-buf", &slab,
			      CALL(pinned[i / KACCEL_MAX_DMABUFS], REGION_DMABUF, region_dmabuf));
	}
	EXPECT_EQ(0, reap(pid));
	EVENTUALLY(!rmdir(CGROUP));
}

static int64_t time_charges(int fd)
{
	int64_t start = now();

	for (int i = 0; i < 100; i++) {
		MUST(CALL(fd, RESERVE, reserve, PAGE));
		MUST(CALL(fd, COMMIT, amount, PAGE));
		MUST(release(fd, PAGE));
	}
	return now() - start;
}

/* Returns the last of @count clients in one slice, each with a charge and a window. */
static int crowd(const struct device *device, int count)
{
	int fd = -1;

	slice_create(device, "crowd", 1ULL << 40);
	while (count--) {
		fd = client_open(device, "crowd");
		MUST(charge(fd, PAGE));
		MUST(CALL(fd, WINDOW_CREATE, window_create, KACCEL_LEVEL_SLICE));
	}
	return fd;
}

/* The best of many interleaved tries, which noise cannot make look worse. */
TEST_F(kaccel, a_charge_costs_the_same_among_1000_clients)
{
	int64_t best[2] = { INT64_MAX, INT64_MAX };
	struct device other;
	int fds[2];

	set_rlimit(RLIMIT_NOFILE, 40000);
	device_register(&other);
	fds[0] = crowd(&dev, 10);
	fds[1] = crowd(&other, 1000);
	for (int try = 0; try < 200; try++) {
		int64_t time = time_charges(fds[try % 2]);

		if (time < best[try % 2])
			best[try % 2] = time;
	}
	device_destroy(&other);
	TH_LOG("1000 clients against 10: %.2f times the cost", (double)best[1] / best[0]);
	EXPECT_GT(best[0] * 3 / 2, best[1]);
}

TEST_HARNESS_MAIN
