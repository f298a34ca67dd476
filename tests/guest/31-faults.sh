#!/bin/bash
# SPDX-License-Identifier: MIT
# Each host allocation and allocating ioctl fails in turn, on the module link.
VK_ICD_FILENAMES=/nonexistent ACCEL_LINK=module ACCEL_TEST_DEVICE=cpu exec "$1/tests/faults/host-faults"
