#!/bin/bash
# SPDX-License-Identifier: MIT
# Kubelet and containerd give pods their slices through the device plugin.
set -eu
top=$(realpath "$(dirname "$0")/../..")

containers=$("$top/tests/tools/fetch" containers)
promtool=$("$top/tests/tools/fetch" promtool)
kubelet=$("$top/tests/tools/fetch" kubelet)
PATH=$containers/usr/bin:$containers/usr/sbin:$promtool/usr/bin:$kubelet/env/bin:$PATH
exec "$top/scripts/vm" --memory 4G /usr/bin/python3 -B "$top/tests/tools/kubelet_guest.py" "$1"
