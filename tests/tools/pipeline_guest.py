# SPDX-License-Identifier: MIT
"""The pipeline on the module link, where the kernel counts the worker's memory too."""

import os
import re
from glob import glob

from harness import BUILD, contains, ctl, equal, main, run

PIPELINE = str(BUILD / "examples/pipeline/pipeline")
LAVAPIPE = glob(f"/usr/share/vulkan/icd.d/lvp_icd.{os.uname().machine}.json") or [
    "/usr/share/vulkan/icd.d/lvp_icd.json"
]

os.environ.update(ACCEL_LINK="module", VK_ICD_FILENAMES=LAVAPIPE[0], NODEVICE_SELECT="1")


def check_peaks(device: str) -> None:
    output = run(PIPELINE, "--device", device, "--frames", "2").stdout
    print(*(f"# {line}" for line in output.splitlines()), sep="\n")
    contains(output, "module link", "frames: 2, all matching")
    peaks = re.findall(r"^(?:peak reserved|kernel's peak): .*\((\d+) bytes", output, re.MULTILINE)
    equal(len(peaks), 2)
    equal(peaks[0], peaks[1])
    assert int(peaks[0]) > 0


def test_the_kernels_peak_is_the_librarys_on_the_cpu() -> None:
    check_peaks("cpu")


def test_a_killed_worker_is_reported() -> None:
    contains(run(PIPELINE, "--kill-worker", "--frames", "1").stdout, "ACCEL_ERR_OWNER_DEAD")


def test_the_kernels_peak_is_the_librarys_on_a_registered_lavapipe() -> None:
    node = re.findall(r"uuid-[\w-]+", ctl("register", "vulkan:0"))[0]
    try:
        check_peaks("vulkan:0")
    finally:
        ctl("unregister", node)


main(globals())
