#!/bin/bash
# SPDX-License-Identifier: MIT
# tests/readme.sh BUILD_DIR: compiles and runs the README's program.
set -euo pipefail
top=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# shellcheck disable=SC2016 # a code fence
sed -n '/^```c$/,/^```$/{/^```/!p}' "$top/README.md" >"$work/hello.c"
cc -Wall -Wextra -Werror "$work/hello.c" -I"$top/libaccel/include" -L"$1/libaccel" -laccel \
	-Wl,-rpath,"$1/libaccel" -o "$work/hello"

# The first block of Philox4x32-10 under the key 42.
[ "$("$work/hello")" = "0.612960 0.468587 0.073232 0.340861" ]
printf "1..1\nok 1 - the README's program\n"
