# SPDX-License-Identifier: MIT
"""Runs the pipeline for ten minutes, or for as many seconds as the second argument says."""

import os
import re
import signal
import sys
import time
from pathlib import Path

from harness import BUILD, contains, equal, main, started

SECONDS = int(sys.argv[2]) if len(sys.argv) > 2 else 600
SAMPLES = 20
SLACK_KIB = 256
LATENCY_BYTES = 4  # what the front keeps of each frame


def usage(pid: int) -> tuple[int, ...]:
    """KiB of anonymous memory, and then the counts of fds and of mappings."""
    process = Path("/proc", str(pid))
    (kib,) = re.findall(r"^Anonymous: +(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)
    mappings = (process / "maps").read_text().count("\n")
    return int(kib), len(os.listdir(process / "fd")), mappings


def test_memory_and_fds_stay_flat() -> None:
    device = os.environ.get("ACCEL_TEST_DEVICE", "cpu")
    program = str(BUILD / "examples/pipeline/pipeline")
    with started(program, "--device", device, "--frames", "10000000") as front:
        assert front.stdout
        print("#", front.stdout.readline(), end="")
        worker = int(Path(f"/proc/{front.pid}/task/{front.pid}/children").read_text())
        history: dict[int, list[tuple[int, ...]]] = {front.pid: [], worker: []}
        for _ in range(SAMPLES):
            time.sleep(SECONDS / SAMPLES)
            for pid, samples in history.items():
                samples.append(usage(pid))
        front.send_signal(signal.SIGINT)
        output = front.stdout.read()
        equal(front.wait(), 0)
    print(*(f"# {line}" for line in output.splitlines()), sep="\n")
    contains(output, "all matching")
    frames = int(re.findall(r"frames: (\d+)", output)[0])
    for pid, samples in history.items():
        name, kept = ("worker", 0) if pid == worker else ("front", frames * LATENCY_BYTES // 1024)
        print(f"# {name} (KiB, fds, mappings): {samples[0]} at first, {samples[-1]} at last")
        assert max(sample[0] for sample in samples) <= samples[0][0] + kept + SLACK_KIB, samples
        equal({sample[1] for sample in samples}, {samples[0][1]})
        # A worker thread may start late, with a stack and a heap.
        assert samples[-1][2] <= samples[0][2] + 4 * len(os.sched_getaffinity(0)), samples


main(globals())
