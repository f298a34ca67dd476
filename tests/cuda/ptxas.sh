#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: ptxas.sh BUILD_DIR TOOLKIT
# NVIDIA's own assembler accepts all the PTX that accel-kernelc has written in this build.
set -eu

PATH=$2/bin:$PATH
if ! command -v ptxas >/dev/null; then
	echo '1..0 # SKIP ptxas is not installed'
	exit 0
fi
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT

find "$1" -name '*.kernel.c' -exec awk -v dir="$dir" '
	/_ptx\[\] =$/ { close(file); file = dir "/" $4; sub(/_ptx\[\]$/, ".ptx", file); inside = 1; next }
	inside {
		inside = !/;$/
		sub(/^\t"/, ""); sub(/\\n";?$/, ""); gsub(/\\"/, "\"")
		print >file
	}' {} +

set -- "$dir"/*.ptx
echo "1..$(($# * 2))"
for ptx; do
	for architecture in sm_75 sm_90; do
		result=ok
		ptxas -arch=$architecture -o "$dir/cubin" "$ptx" >&2 || result='not ok'
		echo "$result - $(basename "$ptx") for $architecture"
	done
done
