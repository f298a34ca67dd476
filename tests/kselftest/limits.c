// SPDX-License-Identifier: MIT
/* The stated limits, the memory cgroup, and the cost of a charge among many clients. */
#include <sys/stat.h>

#include "fixture.h"

#define CGROUP "/sys/fs/cgroup/kaccel-limits"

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

static long kernel_bytes(void)
{
	return atol(strstr(read_file(CGROUP "/memory.stat"), "\nkernel ") + strlen("\nkernel "));
}

TEST_F(kaccel, objects_are_charged_to_the_memory_cgroup)
{
	pid_t pid;

	MUST(write_file("+memory", "/sys/fs/cgroup/cgroup.subtree_control"));
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	CHILD(pid) {
		set_rlimit(RLIMIT_NOFILE, 40000);
		MUST(write_file("0", CGROUP "/cgroup.procs"));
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
