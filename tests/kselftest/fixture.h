/* SPDX-License-Identifier: MIT */
/* Each test gets a device of its own, with one client. */
#ifndef KSELFTEST_FIXTURE_H
#define KSELFTEST_FIXTURE_H

#include <kselftest_harness.h>

#include "support.h"

/* Emulation, KASAN and a busy host together. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 900

static struct device dev;
static int client;

FIXTURE(kaccel){};

FIXTURE_SETUP(kaccel)
{
	device_register(&dev);
	client = client_open(&dev, NULL);
}

FIXTURE_TEARDOWN(kaccel)
{
	device_destroy(&dev);
}

#endif
