// SPDX-License-Identifier: MIT
#include "scenario.h"

/* By default it sleeps for a second in each process that exits with a thread running. */
__attribute__((visibility("default"))) const char *__tsan_default_options(void)
{
	return "atexit_sleep_ms=0";
}

static int run_in_child(void *data)
{
	const struct scenario *scenario = data;

	/* A failed assertion must end the child, and not go on to the parent's next test. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setenv("CUDA_DOUBLE_ABORT", "1", 1);
	for (char *const *setting = scenario->environment; *setting; setting++)
		putenv(*setting);
	scenario->run();
	/* Unlike a return, this runs the leak checker. */
	exit(0);
}

void scenario_run(void **state)
{
	assert_int_equal(test_join(test_fork(run_in_child, *state)), 0);
}

struct fixture open_cuda(int32_t index)
{
	struct fixture fixture;

	assert_ok(accel_device_open(accel_cuda(index), &fixture.device));
	assert_ok(accel_queue_create(fixture.device, 0, &fixture.queue));
	return fixture;
}

void close_cuda(struct fixture fixture)
{
	accel_queue_destroy(fixture.queue);
	accel_device_close(fixture.device);
}

accel_kernel_spec store_spec(const char *ptx)
{
	static const accel_kernel_param param = { "address", ACCEL_TYPE_BUFFER };
	static const accel_kernel_constant constant = { "value", { ACCEL_TYPE_U32, NULL, 7 } };

	return (accel_kernel_spec){
		.size = sizeof(accel_kernel_spec),
		.name = "store",
		.params = &param,
		.num_params = 1,
		.constants = &constant,
		.num_constants = 1,
		.workgroup_size = { 1, 1, 1 },
		.cuda = ptx,
		.cuda_size = strlen(ptx),
	};
}
