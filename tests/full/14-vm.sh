#!/bin/bash
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # expanded in the guest
# scripts/vm itself: a test run is only worth as much as its verdict.
set -u
vm=$(realpath "$(dirname "$0")/../../scripts/vm")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
count=0

expect() { # DESCRIPTION EXPECTED ACTUAL
	count=$((count + 1))
	if [[ $2 == "$3" ]]; then echo "ok $count - $1"; else echo "not ok $count - $1: $3"; fi
}

mkdir "$work/a b,c" && cd "$work/a b,c" && echo host >file || exit
arguments=('two words' '' "it's \"so\"" '$HOME *' $'line\nbreak' --out)
output=$(WORD='x y' "$vm" --out out bash -c 'printf "[%s]" "$@" "$WORD" "$PWD" "$(<file)"
	echo guest | tee file >out/file; echo aside >/dev/stderr; sleep 1000 & exit 42' \
	- "${arguments[@]}" 2>errors)
expect "the status is the command's" 42 $?
expect 'arguments, environment, folder and files arrive' \
	"$(printf '[%s]' "${arguments[@]}" 'x y' "$PWD" host)" "$output"
expect 'standard error is kept apart' aside "$(tail -n 1 errors)"
expect 'only --out reaches the host' 'host guest' "$(<file) $(<out/file)"

"$vm" sh -c 'echo "<4>WARNING: planted" >/dev/kmsg' 2>/dev/null
expect 'a kernel warning fails the run' 125 $?
"$vm" busybox poweroff -nf 2>/dev/null
expect 'so does a guest that stops early' 125 $?
"$vm" --timeout 1 sleep 1000 2>/dev/null
expect 'and a timeout' 124 $?
"$vm" --kernel 5.0 true 2>/dev/null
expect 'an unknown kernel is refused' 2 $?
echo "1..$count"
