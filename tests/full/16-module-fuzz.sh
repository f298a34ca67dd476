#!/bin/bash
# SPDX-License-Identifier: MIT
# Twenty minutes of the module's fuzzer under KASAN, lockdep and kmemleak, and what it reached.
exec "$(dirname "$0")/../kselftest/coverage" "$1" '64/fuzz 1200 3'
