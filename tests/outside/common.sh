# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# For tests that build the outside project. They are called with BUILD_DIR.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=tests/support/tap.sh
. "$root/tests/support/tap.sh"

# The devices that a program must run on.
devices=(cpu)
[ -z "${ACCEL_TEST_DEVICE:-}" ] || devices+=("$ACCEL_TEST_DEVICE")

# Enters a new copy of the project. Its path has a blank in it, as users' paths do.
enter_project() {
	cp -r "$root/tests/outside/project" "$work/my project $tap_count"
	cd "$work/my project $tap_count" || return
}

gives_the_sum() {
	local program device

	for program; do
		for device in "${devices[@]}"; do
			[ "$("$program" "$device")" = 14850 ]
		done
	done
}
