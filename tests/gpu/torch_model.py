#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Trains a transformer under PyTorch's own allocator and under libaccel's, and compares them.

usage: torch_model.py LIBDIR

Each run is a process of its own, since an allocator cannot be changed once it is in use.
The last line is the summary. Exits with 77 if there is no PyTorch with CUDA.
"""

import ctypes
import importlib
import json
import os
import subprocess
import sys
import time
from typing import Any

MIB = 1 << 20
LENGTHS = [185, 367, 342, 130, 253, 373, 306, 384, 361, 97]
STATS = ("total free limit requested peak_requested allocated peak_allocated reserved "
         "peak_reserved device_allocs device_frees ooms").split()

try:
    torch: Any = importlib.import_module("torch")
except ImportError:
    torch = None


class Pool:
    """libaccel's pool on cuda:0, installed as PyTorch's allocator."""

    def __init__(self, libdir: str) -> None:
        self.lib = ctypes.CDLL(os.path.join(libdir, "libaccel.so.0"))
        self.lib.accel_last_error.restype = ctypes.c_char_p
        self.lib.accel_cuda.restype = ctypes.c_uint64  # two 32-bit fields, in one register
        torch.cuda.memory.change_current_allocator(torch.cuda.memory.CUDAPluggableAllocator(
            os.path.join(libdir, "libaccel-torch.so"), "accel_torch_alloc", "accel_torch_free"))
        self.device = ctypes.c_void_p()
        self.call("accel_device_open", ctypes.c_uint64(self.lib.accel_cuda(0)),
                  ctypes.byref(self.device))

    def call(self, name: str, *args: object) -> None:
        if getattr(self.lib, name)(*args):
            raise RuntimeError(self.lib.accel_last_error().decode())

    def stats(self) -> dict[str, int]:
        fields = (ctypes.c_uint64 * len(STATS))()
        self.call("accel_device_memory_stats", self.device, fields,
                  ctypes.c_size_t(ctypes.sizeof(fields)))
        return dict(zip(STATS, fields))


def train() -> dict[str, Any]:
    """BERT-base's shape, with AdamW and sequences of varying length. Times the second epoch."""
    nn = torch.nn
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
    model = nn.Sequential(nn.Embedding(30522, 768), nn.TransformerEncoder(layer, 12),
                          nn.Linear(768, 30522)).cuda()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(2):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for length in LENGTHS:
            tokens = torch.randint(30522, (16, length), device="cuda")
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        torch.cuda.synchronize()
    return {"step_ms": (time.perf_counter() - start) / len(LENGTHS) * 1e3, "loss": loss.item()}


def check_stream_order(pool: Pool) -> None:
    """A tensor is freed while a slow stream has yet to read it; nothing else may touch it."""
    slow, other = torch.cuda.Stream(), torch.cuda.Stream()
    for release in (False, True):
        with torch.cuda.stream(slow):
            ones = torch.ones(16 * MIB, dtype=torch.int32, device="cuda")
            torch.cuda._sleep(200_000_000)
            total = ones.sum()
            del ones
        if release:
            pool.call("accel_device_release_cached_memory", pool.device)
        with torch.cuda.stream(other):
            torch.zeros(16 * MIB, dtype=torch.int32, device="cuda")
        torch.cuda.synchronize()
        if total.item() != 16 * MIB:
            sys.exit("a tensor's memory was reused out of stream order")


def check_refusal(pool: Pool) -> None:
    limit = pool.stats()["allocated"] + 512 * MIB
    pool.call("accel_device_release_cached_memory", pool.device)
    pool.call("accel_device_set_memory_limit", pool.device, ctypes.c_uint64(limit))
    try:
        torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")
    except RuntimeError as error:
        if "out of memory" not in str(error) or "is limited to" not in str(error):
            raise
    else:
        sys.exit("an allocation over the limit raised nothing")
    if torch.ones(MIB, device="cuda").sum().item() != MIB:
        sys.exit("the device is unusable after a refusal")


def measure(allocator: str, libdir: str) -> dict[str, Any]:
    if allocator != "libaccel":
        return train() | {"reserved": torch.cuda.max_memory_reserved()}
    pool = Pool(libdir)
    result = train() | {"reserved": pool.stats()["peak_reserved"],
                        "live": pool.stats()["peak_requested"]}
    check_stream_order(pool)
    check_refusal(pool)
    return result


def run(allocator: str, libdir: str, config: str = "") -> Any:
    done = subprocess.run([sys.executable, __file__, libdir, allocator], stdout=subprocess.PIPE,
                          env=os.environ | {"PYTORCH_CUDA_ALLOC_CONF": config}, check=False)
    if done.returncode:
        sys.exit(f"the run under the {allocator} allocator ended with {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    if len(sys.argv) == 3:
        print(json.dumps(measure(sys.argv[2], sys.argv[1])))
        return
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if not torch or not torch.cuda.is_available():
        print("no PyTorch with CUDA")
        sys.exit(77)
    libdir = os.path.abspath(sys.argv[1])
    results = {"libaccel": run("libaccel", libdir), "stock": run("stock", libdir),
               "expandable": run("expandable", libdir, "expandable_segments:True")}
    ours, stock = results["libaccel"], results["stock"]
    # Some backward kernels add in any order, so the losses are close and not equal.
    if not abs(ours["loss"] - stock["loss"]) <= 1e-3 * stock["loss"]:
        sys.exit(f"the loss is {ours['loss']}, but {stock['loss']} under the stock allocator")
    print(f"PyTorch {torch.__version__}, peak live {ours['live'] / MIB:.0f} MiB; " + "; ".join(
        f"{name} {result['step_ms']:.1f} ms a step, {result['reserved'] / MIB:.0f} MiB reserved"
        for name, result in results.items()))


if __name__ == "__main__":
    main()
