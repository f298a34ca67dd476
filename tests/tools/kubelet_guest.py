# SPDX-License-Identifier: MIT
"""The DaemonSet's own pod under a standalone kubelet and containerd, in a throwaway guest."""

import importlib
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

from harness import MIB, TOP, contains, ctl, equal, http, main, run, sample, slices, until
from image import IMAGE, make_archive, require_guest

require_guest()
WORK = Path("/run/accel-test")
PODS = WORK / "pods"
PATIENCE = 900
METRICS_PORT = 9466
PLUGIN_FILTER = 'labels."io.kubernetes.container.name"==plugin'

KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": str(PODS),
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "enableServer": False,
    "cgroupDriver": "cgroupfs",
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "resolvConf": "",
    "runtimeRequestTimeout": "10m",
}
CONTAINERD_CONFIG = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
"""

daemons: dict[str, "subprocess.Popen[bytes]"] = {}


def start(*command: str) -> None:
    with open(WORK / f"{command[0]}.log", "ab") as log:
        daemons[command[0]] = subprocess.Popen(command, stdout=log, stderr=log)


def start_kubelet() -> None:
    start("kubelet", f"--config={WORK}/kubelet.json", "--hostname-override=node")


def add_pod(name: str, namespace: str, spec: dict[str, Any]) -> None:
    for container in spec["containers"] + spec.get("initContainers", []):
        container.update(image=IMAGE, imagePullPolicy="Never")
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec | {"hostNetwork": True},
    }
    (WORK / "pod").write_text(json.dumps(pod))
    (WORK / "pod").rename(PODS / f"{name}.json")


def tenant(name: str, units: int, *actions: str) -> dict[str, Any]:
    limits = {"libaccel.local/memory": units}
    return {"name": name, "command": ["tenant", *actions], "resources": {"limits": limits}}


def output(container: str) -> str:
    """What every run of a container has printed."""
    logs = sorted(Path("/var/log/pods").glob(f"*/{container}/*.log"))
    return re.sub(r"(?m)^\S+ \S+ \S ", "", "".join(log.read_text() for log in logs))


def await_output(container: str, text: str, times: int = 1) -> None:
    try:
        until(f"{text!r} from {container}", lambda: output(container).count(text) >= times, PATIENCE)
    except AssertionError as error:
        log = (WORK / "kubelet.log").read_text()[-6000:]
        raise AssertionError(f"{error}\n{output('plugin')}\n{output(container)}\n{log}") from None


def peak(pod: str) -> int | None:
    labels = {"namespace": "shop", "pod": f"{pod}-node", "container": pod}
    return sample(http(METRICS_PORT)[1], "accel_slice_reserved_peak_bytes", **labels)


def slice_ids() -> set[int]:
    return {entry["id"] for entry in slices().values()}


def test_the_plugin_registers() -> None:
    for folder in ("/run", "/var/lib/containerd", "/var/lib/kubelet", "/var/log"):
        os.makedirs(folder, exist_ok=True)
        run("mount", "-t", "tmpfs", "scratch", folder)
    run("mount", "--make-rshared", "/")
    PODS.mkdir(parents=True)
    (WORK / "kubelet.json").write_text(json.dumps(KUBELET_CONFIG))
    (WORK / "containerd.toml").write_text(CONTAINERD_CONFIG)
    start("containerd", f"--config={WORK}/containerd.toml")
    archive = make_archive(WORK / "image")
    until("containerd", Path("/run/containerd/containerd.sock").exists, PATIENCE)
    run("ctr", "--connect-timeout=5m", "-n", "k8s.io", "images", "import", str(archive))

    ctl("limit", "cpu", "--limit", "512M")
    manifest = (TOP / "tools/deploy/device-plugin.yaml").read_text()
    spec = importlib.import_module("yaml").safe_load(manifest)["spec"]["template"]["spec"]
    del spec["nodeSelector"]
    spec["containers"][0]["command"] = ["accel-device-plugin"]
    spec["containers"][0]["args"] += ["--devices=cpu", "--unit=64M", "--interval=3"]
    add_pod("plugin", "kube-system", spec)
    start_kubelet()
    await_output("plugin", "registered libaccel.local/memory")
    checkpoint = Path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")
    until("the units", lambda: checkpoint.exists() and "cpu:7" in checkpoint.read_text(), PATIENCE)


def test_a_pod_gets_two_units_and_no_more() -> None:
    add_pod("web", "shop", {"containers": [tenant("web", 2, "alloc=128M", "alloc=2M", "pause")]})
    await_output("web", "alloc", 2)
    equal(output("web"), "alloc ACCEL_OK\nalloc ACCEL_ERR_OVER_BUDGET\n")
    equal([entry["reserved_limit_bytes"] for entry in slices().values()], [128 * MIB])


def test_its_peak_appears_under_its_name() -> None:
    equal(until("the pod's labels", lambda: peak("web"), PATIENCE), 128 * MIB)
    run("promtool", "check", "metrics", input=http(METRICS_PORT)[1])


def test_the_plugin_comes_back_after_a_kubelet_restart() -> None:
    before = slice_ids()
    daemons["kubelet"].terminate()
    daemons["kubelet"].wait()
    start_kubelet()
    await_output("plugin", "registered libaccel.local/memory", 2)
    containers = {
        "initContainers": [tenant("warm", 3, "alloc=192M")],
        "containers": [tenant("late", 1, "alloc=64M", "alloc=2M", "pause")],
    }
    add_pod("late", "shop", containers)
    await_output("late", "alloc", 2)
    equal(output("warm"), "alloc ACCEL_OK\n")
    equal(output("late"), "alloc ACCEL_OK\nalloc ACCEL_ERR_OVER_BUDGET\n")
    assert before < slice_ids()
    equal(peak("web"), 128 * MIB)


def test_slices_outlast_a_restart_of_the_plugin() -> None:
    before = slice_ids()
    tasks = run("ctr", "-n", "k8s.io", "containers", "ls", "-q", PLUGIN_FILTER).stdout.split()
    run("ctr", "-n", "k8s.io", "tasks", "kill", "--signal=KILL", *tasks)
    await_output("plugin", "serving http", 2)
    equal(until("the pod's labels", lambda: peak("web"), PATIENCE), 128 * MIB)
    equal(slice_ids(), before)


def test_the_slice_goes_after_the_pod() -> None:
    (name,) = (name for name, entry in slices().items() if entry["reserved_bytes"] == 128 * MIB)
    (PODS / "web.json").unlink()
    await_output("plugin", f"removed cpu.{name}")
    assert name not in slices()
    equal(peak("late"), 64 * MIB)
    contains(Path("/run/cdi/libaccel-pods.json").read_text(), *slices())


main(globals())
