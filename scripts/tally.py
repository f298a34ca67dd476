#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Turns the log of `meson test` into TAP, with each program's name before its tests'."""

import json
import re
import sys
from pathlib import Path


def main() -> None:
    for line in Path(sys.argv[1]).read_text().splitlines():
        program = json.loads(line)
        name, output = program["name"], program.get("stdout", "")
        failed = program["result"] not in ("OK", "SKIP")
        results = re.findall(r"^(not ok|ok)\b(?: \d+)?(?: -)? *(.*)$", output, re.MULTILINE)
        if failed:
            for text in (output + program.get("stderr", "")).splitlines()[-100:]:
                print("#", text)
        for verdict, title in results:
            print(f"{verdict} - {name}: {title}")
        if failed and all(verdict == "ok" for verdict, _ in results):
            print(f"not ok - {name}: {program['result']}, exit status {program['returncode']}")
        elif not results:
            print(f"ok - {name}" + (" # SKIP" if program["result"] == "SKIP" else ""))


main()
