# SPDX-License-Identifier: MIT
"""A container's files, gathered from this machine, since the guest can pull nothing."""

import hashlib
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

from harness import PLUGIN, TENANT, run

IMAGE = "localhost/accel-test:1"


def require_guest() -> None:
    """Kubelet and the runtimes change the settings of the machine that they run on."""
    assert "KACCEL_KO" in os.environ and os.listdir("/sys/class/net") == ["lo"], "use scripts/vm"


def make_root(root: Path) -> None:
    for folder in ("bin", "lib", "lib64"):
        (root / folder).mkdir(parents=True)
    for program in (TENANT, PLUGIN):
        shutil.copy(program, root / "bin")
        for library in re.findall(r"(/\S+) \(0x", run("ldd", program).stdout):
            shutil.copy(library, root / ("lib64" if "ld-linux" in library else "lib"))


def make_archive(folder: Path) -> Path:
    """An image as "docker save" writes it. Its default command makes it a pause image too."""
    make_root(folder / "root")
    with tarfile.open(folder / "layer.tar", "w") as layer:
        layer.add(folder / "root", ".")
    digest = hashlib.sha256((folder / "layer.tar").read_bytes()).hexdigest()
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": ["/bin/tenant", "pause"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with tarfile.open(folder / "image.tar", "w") as archive:
        for name in ("layer.tar", "config.json", "manifest.json"):
            archive.add(folder / name, name)
    return folder / "image.tar"
