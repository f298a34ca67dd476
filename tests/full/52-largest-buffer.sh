#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
manifests=(/usr/share/vulkan/icd.d/lvp_icd*.json)
[ -e "${manifests[0]}" ] || { echo 'ok 1 - the largest buffer # SKIP lavapipe is not installed'; exit; }
VK_ICD_FILENAMES=$(IFS=: && echo "${manifests[*]}") ACCEL_TEST_DEVICE=vulkan:0 \
	exec "$1/tests/vulkan/vulkan-largest"
