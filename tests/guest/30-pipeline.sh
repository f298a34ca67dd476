#!/bin/sh
# SPDX-License-Identifier: MIT
exec /usr/bin/python3 -B "$(dirname "$0")/../tools/pipeline_guest.py" "$1"
