// SPDX-License-Identifier: MIT
/* Fails each Vulkan call in turn. The validation layer names any object that outlives its device.
 */
#include "layer.h"
#include "scenario.h"

static void arm(long nth)
{
	layer.failed_call = NULL;
	layer.countdown = nth;
}

static const char *disarm(void)
{
	return atomic_exchange(&layer.countdown, 0) > 0 ? NULL : layer.failed_call ?: "a call";
}

static bool leaked(void)
{
	return layer.num_devices;
}

static void fail_each(VkResult error, accel_status status, const char *words)
{
	const struct fault fault = { arm, disarm, leaked, status, words };
	long faults;

	scenario_run(test_device_id());
	layer.error = error;
	faults = scenario_fail_each(test_device_id(), &fault);
	print_message("# %ld calls failed in turn\n", faults);
	assert_true(faults > 50);
}

static void each_call_may_run_out_of_memory(void **state)
{
	fail_each(VK_ERROR_OUT_OF_HOST_MEMORY, ACCEL_ERR_NO_MEMORY, "VK_ERROR_OUT_OF_HOST_MEMORY");
}

static void each_call_may_lose_the_device(void **state)
{
	fail_each(VK_ERROR_DEVICE_LOST, ACCEL_ERR_DEVICE_LOST, "VK_ERROR_DEVICE_LOST");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_call_may_run_out_of_memory),
		cmocka_unit_test(each_call_may_lose_the_device),
	};

	return run_tap(tests);
}
