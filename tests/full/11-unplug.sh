#!/bin/bash
# SPDX-License-Identifier: MIT
# The host pulls a PCI device out from under its clients, sleepers and mappings.
set -euo pipefail
top=$(dirname "$0")/../..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

unplug() {
	python3 - "$work/qmp" <<'END'
import json, socket, sys
with socket.socket(socket.AF_UNIX) as qmp:
    qmp.connect(sys.argv[1])
    qmp.sendall(b'{"execute": "qmp_capabilities"}'
                b'{"execute": "device_del", "arguments": {"id": "gpu"}, "id": 1}')
    reply = next(r for r in map(json.loads, qmp.makefile()) if r.get("id") == 1)
    sys.exit(reply.get("error"))
END
}

"$top/scripts/vm" --kernel 6.12 --qmp "$work/qmp" --device bochs-display,bus=slot0,id=gpu \
	env KACCEL_TEST_UNPLUG=1 "$1/tests/kselftest/64/node" -t pci_removal_under_load |
	while IFS= read -r line; do
		echo "$line"
		[[ $line != '# unplug' ]] || unplug
	done
