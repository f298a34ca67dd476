// SPDX-License-Identifier: MIT
/* What only a new process shows. This one never starts Vulkan, so that its children can. */
#include "scenario.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

static bool hide_loader;
static int output;
static int exit_delay_us;

void *__real_dlopen(const char *name, int flags);

void *__wrap_dlopen(const char *name, int flags)
{
	return __real_dlopen(hide_loader ? "libvulkan.so.absent" : name, flags);
}

static int run_with_output_kept(void *fn)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	for (int number = 1; number < SIGSYS; number++)
		signal(number, SIG_DFL);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	return ((int (*)(void))fn)();
}

/* With no words, the child must print nothing. */
static void assert_child(int (*fn)(void), int status, const char *words)
{
	char text[4096] = "";
	int got;

	output = memfd_create("output", MFD_CLOEXEC);
	got = test_join(test_fork(run_with_output_kept, fn));
	assert_true(pread(output, text, sizeof(text) - 1, 0) >= 0);
	close(output);
	if (got != status || (words ? !strstr(text, words) : text[0]))
		fail_msg("the child ended with %d, and printed: %s", got, text);
}

static int open_expecting(const char *words)
{
	accel_device *device;

	if (accel_device_open(accel_vulkan(0), &device) == ACCEL_ERR_NOT_FOUND &&
	    strstr(accel_last_error(), words))
		return 0;
	return dprintf(STDERR_FILENO, "%s", accel_last_error()) | 1;
}

static int open_without_loader(void)
{
	hide_loader = true;
	return open_expecting("the Vulkan loader is absent");
}

static int open_without_driver(void)
{
	setenv("VK_ICD_FILENAMES", "/dev/null/none.json", 1);
	return open_expecting("no Vulkan driver is installed");
}

static void says_what_is_not_installed(void **state)
{
	assert_child(open_without_loader, 0, NULL);
	assert_child(open_without_driver, 0, NULL);
}

/* The children exit with everything open, and the driver at work. */
int __lsan_is_turned_off(void)
{
	return 1;
}

static accel_device *device;
static accel_queue *queue;
static accel_buffer *buffer;
static accel_kernel *kernel;

static accel_status open_all(void)
{
	return accel_device_open(test_device_id(), &device)	    ?:
		       accel_queue_create(device, 0, &queue)	    ?:
		       accel_buffer_alloc(device, 1 << 20, &buffer) ?:
		       accel_kernel_create(device, &add_spec, NULL, 0, &kernel);
}

static accel_status launch_many(int count)
{
	const accel_arg args[] = { accel_arg_buffer(buffer, 0), accel_arg_u32(1) };
	accel_status status = ACCEL_OK;

	while (!status && count--)
		status = accel_queue_launch(queue, kernel, (accel_dim3){ 65535, 65535 / 4, 1 },
					    args, 2);
	return status;
}

/* The work would take hours. */
static int exit_while_busy(void)
{
	accel_status status;

	unsetenv("VK_INSTANCE_LAYERS");
	alarm(PATIENCE / (1000 * MS));
	status = open_all() ?: launch_many(1000);
	usleep(exit_delay_us);
	exit(status);
}

static void exit_neither_waits_nor_prints(void **state)
{
	if (strstr(getenv("VK_ICD_FILENAMES") ?: "", "swiftshader"))
		skip_because(
			"SwiftShader's own threads can crash when a process exits while they work");
	/* Before, as and after the driver takes up the work. */
	for (exit_delay_us = 1; exit_delay_us < 100000; exit_delay_us *= 10)
		assert_child(exit_while_busy, 0, NULL);
}

static int build_while_busy(void)
{
	accel_kernel *second;

	unsetenv("VK_INSTANCE_LAYERS");
	alarm(PATIENCE / (1000 * MS));
	return open_all()		 ?:
		       launch_many(1000) ?:
					   accel_kernel_create(device, &add_spec, NULL, 0, &second);
}

static void building_a_kernel_waits_for_no_other_work(void **state)
{
	assert_child(build_while_busy, 0, NULL);
}

static accel_status fill_twice_unordered(void *commands, void *user)
{
	PFN_vkCmdFillBuffer fill = dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkCmdFillBuffer");
	const accel_native_buffer *native = user;

	for (int i = 0; i < 2; i++)
		fill(commands, (VkBuffer)native->vk_buffer, native->vk_offset, 4, i);
	return ACCEL_OK;
}

static int omit_a_barrier(void)
{
	accel_native_buffer native;

	return open_all()								    ?:
		       accel_buffer_native(buffer, &native, sizeof(native))		    ?:
		       accel_queue_native(queue, fill_twice_unordered, &native, &buffer, 1) ?:
		       accel_queue_synchronize(queue);
}

static void a_validation_message_stops_a_test(void **state)
{
	if (!strstr(getenv("VK_INSTANCE_LAYERS") ?: "", "validation"))
		skip_because("the validation layer is not installed");
	assert_child(omit_a_barrier, 128 + SIGTRAP, "SYNC-HAZARD-WRITE-AFTER-WRITE");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(says_what_is_not_installed),
		cmocka_unit_test(exit_neither_waits_nor_prints),
		cmocka_unit_test(building_a_kernel_waits_for_no_other_work),
		cmocka_unit_test(a_validation_message_stops_a_test),
	};

	return run_tap(tests);
}
