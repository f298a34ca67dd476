#!/bin/bash
# SPDX-License-Identifier: MIT
# The conformance suite on the module link.
set -u
status=0

# Emulated, a Vulkan driver is slow to start, and each of these programs lists all devices.
export VK_ICD_FILENAMES=/nonexistent ACCEL_LINK=module ACCEL_TEST_DEVICE=cpu
for program in "$1"/tests/conformance/test_*; do
	[ -f "$program" ] || continue
	"$program" || status=1
done
exit $status
