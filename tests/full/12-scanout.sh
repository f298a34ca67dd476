#!/bin/bash
# SPDX-License-Identifier: MIT
# A stock display driver shows a region's dma-buf.
top=$(dirname "$0")/../..
exec "$top/scripts/vm" --kernel 6.12 --device cirrus-vga \
	sh -c 'modprobe cirrus && exec "$@"' - "$top/tests/kselftest/run" "$1" 64/scanout
