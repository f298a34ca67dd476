#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: ptxas.sh BUILD_DIR TOOLKIT
# NVIDIA's own assembler accepts all the PTX that accel-kernelc has written in this build.
# shellcheck disable=SC2317 # check calls the functions
set -eu
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

PATH=$2/bin:$PATH

assemble() {
	need ptxas
	ptxas -arch=sm_75 -o "$work/cubin" "$1"
	ptxas -arch=sm_90 -o "$work/cubin" "$1"
}

find "$1" -name '*.kernel.c' -exec awk -v dir="$work" '
	/_ptx\[\] =$/ {
		close(file)
		source = FILENAME; sub(/.*\//, "", source); sub(/kernel\.c$/, "", source)
		file = dir "/" source $4; sub(/_ptx\[\]$/, ".ptx", file)
		inside = 1
		next
	}
	inside {
		inside = !/;$/
		sub(/^\t"/, ""); sub(/\\n";?$/, ""); gsub(/\\"/, "\"")
		print >file
	}' {} +

for ptx in "$work"/*.ptx; do
	check "$(basename "$ptx") assembles for sm_75 and sm_90" assemble "$ptx"
done
finish
