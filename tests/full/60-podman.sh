#!/bin/bash
# SPDX-License-Identifier: MIT
# Podman gives containers their slices through CDI.
set -eu
top=$(realpath "$(dirname "$0")/../..")

containers=$("$top/tests/tools/fetch" containers)
promtool=$("$top/tests/tools/fetch" promtool)
PATH=$containers/usr/bin:$promtool/usr/bin:$PATH
exec "$top/scripts/vm" --device virtio-gpu-pci \
	/usr/bin/python3 -B "$top/tests/tools/podman_guest.py" "$1"
