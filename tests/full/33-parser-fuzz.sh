#!/bin/bash
# SPDX-License-Identifier: MIT
# Two minutes of libFuzzer on each parser, from a new seed.
exec "$(dirname "$0")/../fuzz/run" "$1" 120
