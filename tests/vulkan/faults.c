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

static void a_failed_start_is_tried_again(void **state)
{
	int32_t count;

	layer.error = VK_ERROR_OUT_OF_HOST_MEMORY;
	arm(1);
	assert_refused(accel_device_count(ACCEL_API_VULKAN, &count), ACCEL_ERR_NO_MEMORY,
		       "vkCreateInstance");
	assert_ok(accel_device_count(ACCEL_API_VULKAN, &count));
	assert_int_equal(count, 1);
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
		cmocka_unit_test(a_failed_start_is_tried_again),
		cmocka_unit_test(each_call_may_run_out_of_memory),
		cmocka_unit_test(each_call_may_lose_the_device),
	};

	return run_tap(tests);
}
