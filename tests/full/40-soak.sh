#!/bin/sh
# SPDX-License-Identifier: MIT
exec python3 -B "$(dirname "$0")/../tools/pipeline_soak.py" "$@"
