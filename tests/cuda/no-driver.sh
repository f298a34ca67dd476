#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: no-driver.sh ACCELCTL TOOLKIT
# What a user is told who has no usable libcuda.so.1.
set -eu

accelctl=$1
stub=$2/lib64/stubs/libcuda.so
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

says() {
	if ! said=$(LD_LIBRARY_PATH=$dir "$accelctl" info cuda:0 2>&1) &&
		echo "$said" | grep -q "$1"; then
		echo "ok - $2"
	else
		echo "not ok - $2"
		echo "$said" | sed 's/^/# /'
	fi
}

echo 1..2
# The loader stops at this file, which hides any driver that the machine has.
: >"$dir/libcuda.so.1"
says 'not installed.*libcuda\.so\.1' 'a missing driver is named'

if [ -e "$stub" ]; then
	ln -sf "$stub" "$dir/libcuda.so.1"
	says "toolkit's stub" "the toolkit's stub is recognised"
else
	echo "ok - the toolkit's stub is recognised # SKIP there is no $stub"
fi
