# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# TAP for shell tests. Sourcing it makes $work, a directory that goes at exit.

work=$(mktemp -d)
tap_count=0
tap_failed=0
trap 'rm -rf "$work"' EXIT

# check NAME COMMAND...: runs the command under `set -e`, and shows its output if it fails. Status 77
# is a skip, whose reason is the last line of the output.
check() {
	local name=$1 status

	shift
	tap_count=$((tap_count + 1))
	set +e
	(set -e; "$@") >"$work/tap.log" 2>&1
	status=$?
	set -e
	case $status in
	0) echo "ok $tap_count - $name" ;;
	77) echo "ok $tap_count - $name # SKIP $(tail -n 1 "$work/tap.log")" ;;
	*)
		echo "not ok $tap_count - $name"
		tail -n 60 "$work/tap.log" | sed 's/^/# /' >&2
		tap_failed=1
		;;
	esac
}

# Within a check: skips it unless these programs exist.
need() {
	local program

	for program; do
		command -v "$program" >/dev/null || { echo "$program is not installed"; exit 77; }
	done
}

finish() {
	echo "1..$tap_count"
	exit "$tap_failed"
}
