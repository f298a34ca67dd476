#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: no-driver.sh ACCELCTL TOOLKIT
# What a user is told who has no usable libcuda.so.1.
# shellcheck disable=SC2317 # check calls the functions
set -eu
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

accelctl=$1
stub=$2/lib64/stubs/libcuda.so

says() {
	LD_LIBRARY_PATH=$work "$accelctl" info cuda:0 2>"$work/said" && return 1
	cat "$work/said"
	grep -q "$1" "$work/said"
}

# The loader stops at the empty file, which hides any driver that the machine has.
missing() {
	: >"$work/libcuda.so.1"
	says 'not installed.*libcuda\.so\.1'
}

stubbed() {
	[ -e "$stub" ] || { echo "there is no $stub"; exit 77; }
	ln -sf "$stub" "$work/libcuda.so.1"
	says "toolkit's stub"
}

check 'a missing driver is named' missing
check "the toolkit's stub is recognised" stubbed
finish
