// SPDX-License-Identifier: MIT
/* The model traces on a real backend. The memory is never touched. */
#include "replay.h"

static void meets_its_figures(void **state)
{
	const struct model_trace *model = *state;
	accel_device *device;

	if (test_properties().total_bytes < model->peak_live_bytes * 1.25)
		skip_because("the trace does not fit the device");
	assert_ok(accel_device_open(test_device_id(), &device));
	(accel_is_cpu(test_device_id()) ? check_trace_on_pages : check_trace_on_blocks)(device,
											model);
	accel_device_close(device);
}

int main(void)
{
	struct CMUnitTest tests[NUM_MODEL_TRACES];

	for (size_t i = 0; i < NUM_MODEL_TRACES; i++)
		tests[i] = (struct CMUnitTest){ model_traces[i].name, meets_its_figures,
						.initial_state = (void *)&model_traces[i] };
	return run_tap(tests);
}
