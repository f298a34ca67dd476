/* SPDX-License-Identifier: MIT */
/* A tour of the public API in small steps, for tests that make one thing fail at a time. */
#ifndef TESTS_SCENARIO_H
#define TESTS_SCENARIO_H

#include "add.kernel.h"
#include "support.h"

struct fault {
	/* Makes the nth operation from now fail, once. */
	void (*arm)(long nth);
	/* Names the operation that failed; NULL if the nth never came. */
	const char *(*disarm)(void);
	/* Whether anything is held that was not when all devices were last closed. */
	bool (*leaked)(void);
	accel_status status; /* what a call that meets the fault gives */
	const char *words; /* in its message */
};

/*
 * Runs each step on a newly opened device, with each of its operations failing in turn. The step
 * gives the right result or the fault's error; unless the device is lost, it then works on the
 * same device and queues. Returns how many faults there were.
 */
long scenario_fail_each(accel_device_id id, const struct fault *fault);
/* Runs every step with no fault, which also starts whatever lasts until exit. */
void scenario_run(accel_device_id id);

#endif
