#!/bin/bash
# SPDX-License-Identifier: MIT
# The Debian packages are built here, then installed, booted and removed in a guest.
set -euo pipefail
top=$(realpath "$(dirname "$0")/../..")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/libaccel"
tar -C "$top" -c --exclude-vcs --anchored --exclude='./build*' . | tar -C "$scratch/libaccel" -x
(cd "$scratch/libaccel" && dpkg-buildpackage --build=binary --no-sign) >&2

dkms=$("$top/tests/tools/fetch" dkms)
kernel=$("$top/scripts/vm.d/kernel" 6.1)
"$top/scripts/vm" --memory 3G /usr/bin/python3 -B "$top/tests/tools/packages_guest.py" \
	"$1" "$scratch" "$dkms" "$kernel"
