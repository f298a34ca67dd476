#!/usr/bin/env bash
# SPDX-License-Identifier: MIT
# abi.sh BUILD_DIR: the library keeps its ABI, and the check tells a break from an addition.
# shellcheck disable=SC2317 # check calls the functions
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1
# shellcheck source=tests/support/tap.sh
. "$root/tests/support/tap.sh"

# after_edit SED_SCRIPT [WORD]: the check passes, or fails and names the word.
after_edit() {
	need abidiff gcc
	rm -rf "$work/include"
	cp -r "$root/libaccel/include" "$work/include"
	sed -i "$1" "$work/include/accel/accel.h"
	[ -z "$1" ] || ! diff -rq "$root/libaccel/include" "$work/include" || return
	"$root/scripts/abi-check" --headers "$work/include" "$build" | tee "$work/report" &&
		{ [ $# = 1 ]; return; }
	[ $# = 2 ] && grep -q "$2" "$work/report"
}

grow='s/^} accel_memory_stats;/uint64_t more;\n&/'
check "the ABI is compatible with the baseline" after_edit ''
check "a sized struct and an enum may grow" after_edit "$grow; s/^} accel_status;/\tACCEL_NEW,\n&/"
check "growth hides no other change" after_edit "$grow; s/uint64_t free_bytes/double free_bytes/" \
	free_bytes
check "another struct may not grow" after_edit 's/^} accel_dim3;/int w;\n&/' accel_dim3
check "a constant may not move" after_edit 's/^\tACCEL_API_METAL,/\tACCEL_NEW,\n&/' ACCEL_API_METAL
check "a parameter may not change" after_edit '/_signal(/s/uint64_t/uint32_t/' \
	accel_fence_signal
finish
