/* SPDX-License-Identifier: MIT */
#ifndef TESTS_WORKLOAD_H
#define TESTS_WORKLOAD_H

#include <accel/accel.h>

/*
 * Uses every part of the backend on two devices, up to the first error, and closes what it made.
 * Asserts that the results are right if there was no error, and calls check after every step.
 */
accel_status workload(accel_device *device, accel_device *peer, void (*check)(void));

#endif
