#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: replay.sh ACCELCTL
# shellcheck disable=SC2317 # check calls the functions
set -euo pipefail
here=$(dirname "$0")
accelctl=$1
# shellcheck source=tests/support/tap.sh
. "$here/../support/tap.sh"

# field NAME ARGUMENT...: one figure of a replay.
field() {
	"$accelctl" replay --json "${@:2}" |
		python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1"
}

# refused WORDS TEXT ARGUMENT...
refused() {
	local status=0

	printf '%b' "$2" | "$accelctl" replay - "${@:3}" >"$work/out" 2>"$work/err" || status=$?
	cat "$work/err"
	[ "$status" = 1 ]
	[ ! -s "$work/out" ]
	grep -qF "$1" "$work/err"
}

any_spelling() {
	local text

	for text in 'a 1 100\na 2 50\nf 1\na 1 70\n' 'a 1 100\ra 2 50\rf 1' \
		'\xef\xbb\xbf# title\r\n\r\n A\t18446744073709551615  100 # note\r\na 0 50\r\nF 0\r\n'; do
		[ "$(printf '%b' "$text" | field peak_requested_bytes -)" = 150 ]
	done
	[ "$(field events /dev/null)" = 0 ]
}

bad_lines() {
	refused 'line 3: expected' '# x\r\n\r\nb 1 2\r\n'
	refused 'line 1: expected' 'a 1 2 3'
	refused 'line 1: the size "-5"' 'a 1 -5'
	refused 'line 1: the size 99999999999999999999 is too large' 'a 1 99999999999999999999'
	refused 'line 2: 1 was already allocated on line 1' 'a 1 5\na 1 5'
	refused 'line 3: 1 was already freed on line 2' 'a 1 5\nf 1\nf 1'
	refused 'line 1: 4 is freed, but was never allocated' 'f 4'
	refused 'UTF-16' '\xff\xfea\0 \0'
	refused 'line 1: an event may be 255 bytes' "a 1 $(printf '%0300d' 1)"
}

limits() {
	refused 'line 2: cpu: cannot allocate 3.00 MiB' 'a 1 3145728\na 2 3145728' --limit 4M
	truncate -s 257M "$work/large"
	{ "$accelctl" replay "$work/large" 2>&1 || true; } | grep '256 MiB at the most'
}

plot() {
	local trace="$work/<a & b>.trace"

	seq 2000 | awk '{ print "a", $1, $1 * 100; if ($1 > 3) print "f", $1 - 3 }' >"$trace"
	[ "$(field peak_requested_bytes "$trace" --plot "$work/plot.svg")" = 799400 ]
	python3 -c 'import sys, xml.etree.ElementTree as xml
print(*xml.parse(sys.argv[1]).getroot().itertext())' "$work/plot.svg" >"$work/text"
	grep -F '<a & b>.trace on cpu' "$work/text"
	grep -F 'live, peak 780.66 KiB' "$work/text"
}

trace_is_kept() {
	local status=0

	echo 'a 1 5' >"$work/kept"
	ACCEL_TRACE=$work/kept "$accelctl" replay "$work/kept"
	"$accelctl" replay "$work/kept" --plot "$work/kept" || status=$?
	[ "$status $(cat "$work/kept")" = '2 a 1 5' ]
}

check 'a trace reads the same however it was saved' any_spelling
check 'a bad line is named' bad_lines
check 'limits are named' limits
check 'a plot is well-formed and has the peak' plot
check 'a replay never overwrites its trace' trace_is_kept
finish
