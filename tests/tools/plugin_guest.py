# SPDX-License-Identifier: MIT
"""The device plugin on the module, against a stand-in for kubelet built on gRPC's own library."""

import importlib
import json
import os
import queue
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import MIB, PLUGIN, TENANT, contains, ctl, equal, expect, http, in_slice, main
from harness import run, sample, server, slices, started, until

grpc = importlib.import_module("grpc")

os.environ.update(VK_DRIVER_FILES="/none", VK_ICD_FILENAMES="/none", CUDA_VISIBLE_DEVICES="")

RESOURCE = b"libaccel.local/memory"
UUID = "0123abcd-0000-0000-0000-00000000000"
A, B = (f"uuid-{UUID}{n}" for n in (1, 2))
NODES = Path("/dev/kaccel")


def field(number: int, *values: bytes | str) -> bytes:
    """Length-delimited protobuf fields, of less than 16 KiB each."""
    return b"".join(
        bytes([number << 3 | 2, len(data) & 0x7F | 0x80, len(data) >> 7]) + data
        for data in (value.encode() if isinstance(value, str) else value for value in values)
    )


def fields(message: bytes, *path: int) -> list[bytes]:
    """The length-delimited fields at this path of numbers."""
    if not path:
        return [message]
    found = []
    while message:
        tag, size, start = message[0], message[1], 2
        if size & 0x80:
            size, start = size & 0x7F | message[2] << 7, 3
        end = start + size * (tag & 7 == 2)
        if tag == path[0] << 3 | 2:
            found += fields(message[start:end], *path[1:])
        message = message[end:]
    return found


def units(node: str, *numbers: int) -> list[str]:
    return [f"{node}:{number}" for number in numbers]


class Kubelet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pods = b""
        self.listings = 0
        self.registrations: queue.Queue[bytes] = queue.Queue()
        self.channel: Any = None
        self.server = grpc.server(ThreadPoolExecutor(2))
        for name, service, method, handler in (
            ("device-plugins", "v1beta1.Registration", "Register", self.on_register),
            ("pod-resources", "v1.PodResourcesLister", "List", self.on_list),
        ):
            (folder / name).mkdir()
            handlers = {method: grpc.unary_unary_rpc_method_handler(handler)}
            self.server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service, handlers)]
            )
            self.server.add_insecure_port(f"unix:{folder}/{name}/kubelet.sock")
        self.server.start()

    def on_register(self, request: bytes, _: object) -> bytes:
        """Calls back before it answers, as kubelet does."""
        equal(fields(request, 1) + fields(request, 3), [b"v1beta1", RESOURCE])
        socket = self.folder / "device-plugins" / fields(request, 2)[0].decode()
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"unix:{socket}", options)
        self.registrations.put(self.call("GetDevicePluginOptions", b""))
        return b""

    def on_list(self, *_: object) -> bytes:
        self.listings += 1
        return self.pods

    def call(self, method: str, request: bytes) -> bytes:
        stub = self.channel.unary_unary(f"/v1beta1.DevicePlugin/{method}")
        return bytes(stub(request, timeout=600))

    def refusal(self, method: str, request: bytes) -> str:
        try:
            return f"no refusal: {self.call(method, request)!r}"
        except grpc.RpcError as error:
            return f"{error.code().name}: {error.details()}"

    def await_plugin(self) -> Iterator[dict[str, str]]:
        """Returns each list of units, with their health."""
        equal(self.registrations.get(timeout=120), b"\x08\x01\x10\x01")
        stream = self.channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b"", timeout=1800)
        return (
            {fields(unit, 1)[0].decode(): fields(unit, 2)[0].decode() for unit in fields(news, 1)}
            for news in stream
        )

    def allocate(self, ids: list[str]) -> tuple[str, bytes]:
        (grant,) = fields(self.call("Allocate", field(1, field(1, *ids))), 1)
        equal(fields(grant, 1, 1), [b"ACCEL_SLICE"])
        return fields(grant, 1, 2)[0].decode(), grant

    def prefer(self, available: list[str], required: list[str], count: int) -> list[str]:
        request = field(1, field(1, *available) + field(2, *required) + bytes([0x18, count]))
        return [id.decode() for id in fields(self.call("GetPreferredAllocation", request), 1, 1)]

    def run_pod(self, ids: list[str]) -> None:
        holdings = (field(1, RESOURCE) + field(2, id) for id in ids)
        container = field(1, "main") + field(2, *holdings)
        self.pods = field(1, field(1, 'we"b') + field(2, "shop") + field(3, container))

    def await_rounds(self, count: int) -> None:
        goal = self.listings + count
        until("the plugin to list pods", lambda: self.listings >= goal)

    @contextmanager
    def plugin(self, *options: str) -> Iterator[int]:
        folders = ("--kubelet-dir", str(self.folder), "--cdi-dir", str(self.folder / "cdi"))
        with server(PLUGIN, "--unit", "16M", "--interval", "0.1", *folders, *options) as (_, port):
            yield port


@contextmanager
def cluster() -> Iterator[Kubelet]:
    """A kubelet, and accelerators of four units and three."""
    with tempfile.TemporaryDirectory() as folder:
        kubelet = Kubelet(Path(folder))
        try:
            for node, limit in ((A, "70M"), (B, "48M")):
                run(TENANT, f"register={node[-1]}")
                ctl("limit", node, "--limit", limit)
            yield kubelet
        finally:
            kubelet.server.stop(0).wait()
            for node in (A, B):
                if (NODES / node).exists():
                    ctl("unregister", node, "--force")


def test_units_are_offered_chosen_and_granted() -> None:
    with cluster() as kubelet, kubelet.plugin():
        lists = kubelet.await_plugin()
        everything = units(A, 0, 1, 2, 3) + units(B, 0, 1, 2)
        equal(next(lists), dict.fromkeys(everything, "Healthy"))
        equal(kubelet.prefer(everything[::-1], [], 2), units(B, 0, 1))
        equal(kubelet.prefer(everything, units(A, 2), 2), units(A, 2, 0))
        equal(kubelet.prefer(everything, [], 4), units(A, 0, 1, 2, 3))
        equal(kubelet.prefer(everything, [], 5), [])
        split = field(1, field(1, *units(A, 0), *units(B, 0)))
        contains(kubelet.refusal("Allocate", split), "no one accelerator")
        contains(kubelet.refusal("Allocate", field(1, field(1, "cpu:0"))), "not on offer")
        contains(kubelet.refusal("Allocate", b"\x0a\x7f"), "INVALID_ARGUMENT")
        contains(kubelet.refusal("Allocate", bytes(5 * MIB)), "RESOURCE_EXHAUSTED")
        contains(kubelet.refusal("Other", b""), "UNIMPLEMENTED")

        name, grant = kubelet.allocate(units(A, 3, 1))
        first = slices()[name]
        equal((first["device"], first["reserved_limit_bytes"]), (A, 32 * MIB))
        equal(fields(grant, 3, 2), [f"{NODES}/{A}.{name}".encode()])
        spec = json.loads((kubelet.folder / "cdi/libaccel-pods.json").read_text())
        equal(fields(grant, 5, 1), [f"{spec['kind']}={spec['devices'][0]['name']}".encode()])
        equal(kubelet.allocate(units(A, 1, 3))[0], name)
        assert slices()[name]["id"] != first["id"]

        # As after a reboot.
        ctl("slice", "destroy", A, name)
        kubelet.call("PreStartContainer", field(1, *units(A, 1, 3)))
        equal(slices()[name]["reserved_limit_bytes"], 32 * MIB)

        ctl("unregister", UUID + "2")
        health = next(lists)
        equal((health[f"{A}:0"], health[f"{B}:0"]), ("Healthy", "Unhealthy"))

        (kubelet.folder / "device-plugins/libaccel.sock").unlink()
        equal(next(kubelet.await_plugin()), health)


def test_a_slice_lasts_as_long_as_its_pod() -> None:
    def labelled(port: int) -> int | None:
        labels = {"namespace": "shop", "pod": r"we\"b", "container": "main"}
        return sample(http(port)[1], "accel_slice_reserved_peak_bytes", **labels)

    with cluster() as kubelet:
        ctl("limit", "cpu", "--limit", "64M")
        try:
            with kubelet.plugin("--devices", "cpu"):
                equal(len(next(kubelet.await_plugin())), 4)
                name = kubelet.allocate(units("cpu", 0, 1))[0]
                unlisted = NODES / f"cpu.{kubelet.allocate(units('cpu', 2))[0]}"
                kubelet.run_pod(units("cpu", 1, 0))
                kubelet.await_rounds(8)
                assert unlisted.exists()
            with kubelet.plugin("--devices", "cpu", "--grace", "0.1") as port:
                with started(TENANT, "alloc=20M", "alloc=20M", "wait", env=in_slice(name)) as pod:
                    expect(pod, "alloc ACCEL_OK", "alloc ACCEL_ERR_OVER_BUDGET")
                    equal(until("the pod's labels", lambda: labelled(port)), 20 * MIB)
                    until("the unlisted slice to go", lambda: not unlisted.exists())
                    kubelet.pods = b""
                    kubelet.await_rounds(8)
                    equal(list(slices()), [name])
                until("the spec to go", lambda: not os.listdir(kubelet.folder / "cdi"))
                equal(slices(), {})
        finally:
            ctl("limit", "cpu", "--limit", "none")


main(globals())
