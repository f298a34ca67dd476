# SPDX-License-Identifier: MIT
"""What the pipeline makes of image files, options and deaths."""

import os
import re
import signal
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

from harness import BUILD, contains, equal, main, run, started

PIPELINE = str(BUILD / "examples/pipeline/pipeline")
FOLDER = tempfile.TemporaryDirectory()
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6


def save(name: str, data: bytes) -> str:
    path = Path(FOLDER.name, name)
    path.write_bytes(data)
    return str(path)


def png(width: int, height: int, kind: int, row: bytes, depth: int = 8, rows: int = 0) -> bytes:
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)]
    chunks += [b"PLTE" + bytes([0, 0, 0, 10, 20, 30])] * (kind == PALETTE)
    chunks += [b"IDAT" + zlib.compress((b"\0" + row) * (rows or height)), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg(side: int, pixels: bytes, *options: str) -> bytes:
    netpbm = f"P6 {side} {side} 255\n".encode() + pixels
    return subprocess.check_output(["cjpeg", "-quality", "100", *options], input=netpbm)


def test_every_kind_of_image_gives_its_own_colour() -> None:
    colour = bytes([200, 100, 50])
    images: dict[str, tuple[bytes, str, tuple[float, ...]]] = {
        "one.png": (png(1, 1, RGB, colour), "1 x 1", (200, 100, 50)),
        "wide.png": (png(5001, 3, RGBA, (colour + b"\x40") * 5001), "5001 x 3", (200, 100, 50)),
        "tall.png": (png(1, 999, GREY, b"\x4d"), "1 x 999", (77, 77, 77)),
        "alpha.png": (png(7, 5, GREY_ALPHA, b"\x4d\x00" * 7), "7 x 5", (77, 77, 77)),
        "deep.png": (png(3, 3, GREY, b"\x4d" * 6, 16), "3 x 3", (77, 77, 77)),
        "palette.png": (png(8, 2, PALETTE, b"\xff", 1), "8 x 2", (10, 20, 30)),
        "halves.png": (png(2, 2, GREY, b"\x00\xfe"), "2 x 2", (127, 127, 127)),
        "colour.jpg": (jpeg(33, colour * 33 * 33, "-progressive"), "33 x 33", (200, 100, 50)),
        "misnamed.png": (jpeg(9, b"\x4d" * 243, "-grayscale"), "9 x 9", (77, 77, 77)),
    }
    output = run(PIPELINE, *(save(name, image[0]) for name, image in images.items())).stdout
    contains(output, f"frames: {len(images)}, all matching")
    for name, (_, size, levels) in images.items():
        (means,) = re.findall(f"/{name}: {size}, means (.*)", output)
        scales = zip((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        for got, level, (mean, deviation) in zip(means.split(), levels, scales):
            error = abs((float(got) * deviation + mean) * 255 - level)
            assert error < (1.5 if name.endswith("jpg") else 0.02), f"{name}: {means}"


def test_frames_go_round_the_images() -> None:
    path = save("round.png", png(1, 1, GREY, b"\0"))
    contains(run(PIPELINE, path, path, "--frames", " 5 ").stdout, "frames: 5,")


def test_a_bad_file_is_named_with_the_cause() -> None:
    noise = bytes(i * i % 251 for i in range(64 * 64 * 3))
    cases = {
        save("empty.png", b""): "empty",
        save("text.png", b"hello\n"): "not a PNG or JPEG",
        save("short.png", png(64, 64, RGB, noise[:192])[:-40]): "cannot decode this PNG",
        save("short.jpg", jpeg(64, noise)[:-2000]): "cannot decode this JPEG",
        save("bare.jpg", b"\xff\xd8\xff\xd9"): "no image",
        save("huge.png", png(99999, 99999, GREY, b"\0", rows=1)): "over the limit",
        FOLDER.name + "/absent.png": "No such file",
        FOLDER.name: "not a regular file",
    }
    for path, cause in cases.items():
        error = run(PIPELINE, path, status=1).stderr
        contains(error, path, cause)
        equal(error.count("\n"), 1)
    contains(run(PIPELINE, "a\033[2Jb", status=1).stderr, "a?[2Jb")


def test_options_are_checked() -> None:
    contains(run(PIPELINE, "--help").stdout, "--device", "--frames", "--kill-worker")
    for frames in ("0", "-1", "", "3x", "99999999999999999999"):
        contains(run(PIPELINE, "--frames", frames, status=2).stderr, "--frames takes")
    contains(run(PIPELINE, "--other", status=2).stderr, "Usage")
    contains(run(PIPELINE, "--device", "tpu:0", status=1).stderr, "tpu")


def test_a_killed_worker_is_reported_at_once() -> None:
    for _ in range(10):
        output = run(PIPELINE, "--kill-worker", "--frames", "1").stdout
        (delay,) = re.findall(r"worker died: ACCEL_ERR_OWNER_DEAD, (\S+) ms", output)
        if float(delay) < 100:
            return
    raise AssertionError(output)


def test_a_killed_front_leaves_no_worker() -> None:
    with started(PIPELINE, "--frames", "1000000") as front:
        assert front.stdout
        contains(front.stdout.readline(), "device:")
        os.kill(front.pid, signal.SIGKILL)
        # The pipe ends only once the worker has let go of it too.
        front.communicate(timeout=120)


main(globals())
