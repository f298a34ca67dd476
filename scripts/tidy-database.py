#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Writes a compilation database with one entry for each of the tree's own sources, and lists them.

clang-tidy would check a file once for each target that has it, and generated files too.
"""

import json
import sys
from pathlib import Path


def main() -> None:
    build, out = (Path(argument).resolve() for argument in sys.argv[1:])
    entries = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = (build / entry["file"]).resolve()
        if Path.cwd() in source.parents and build not in source.parents:
            entries[source] = entry
    (out / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    for source in entries:
        print(source.relative_to(Path.cwd()))


main()
