# SPDX-License-Identifier: MIT
"""The slower checks of accelctl: a real driver, a real terminal, and the module's own limits."""

import os
from pathlib import Path

from harness import ACCELCTL, MIB, TENANT, contains, cpu_slice, ctl, ctl_json, equal, expect
from harness import in_slice, main, refusal, run, slices, started, until

os.environ["LC_ALL"] = "C.UTF-8"
TMUX = ("tmux", "-S", "/dev/shm/tmux", "-f", "/dev/null")


def screen(text: str) -> list[str]:
    def shown() -> str:
        pane = run(*TMUX, "capture-pane", "-p").stdout
        return pane if text in pane else ""

    return until(f"{text!r} on the screen", shown).splitlines()


def test_software_vulkan_is_registered_and_unregistered() -> None:
    node = ctl_json("register", "llvmpipe")["node"]
    device = ctl_json("info", "llvmpipe")
    equal((node, device["link"]), ("uuid-" + device["uuid"], "module"))
    equal(ctl_json("register", "llvmpipe")["node"], node)
    ctl("slice", "create", device["uuid"].upper(), "web")
    contains(refusal(1, "unregister", node), node)
    ctl("unregister", "llvmpipe", "--force")
    assert not Path("/dev/kaccel", node).exists()
    contains(ctl("doctor"), "accelctl register")


def test_a_configuration_that_fails_half_way_is_undone() -> None:
    # The module takes 1024 slices, so this fails after it has registered and made that many.
    text = "[device cpu]\nlimit = 1G\n[device llvmpipe]\nregister = yes\n"
    text += "".join(f"[slice s{n}]\n" for n in range(1025))
    contains(refusal(1, "apply", "/dev/stdin", input=text), "stdin:1029: ", "nothing was applied")
    equal(sorted(os.listdir("/dev/kaccel")), ["control", "cpu"])
    equal(ctl_json("limit", "cpu")["reserved_limit_bytes"], None)


def test_top_follows_the_ledger_and_the_terminal() -> None:
    command = (TENANT, "name=日本\x1b[2J", "alloc=32M", "wait")
    with cpu_slice("web", "64M"), started(*command, env=in_slice("web")) as tenant:
        expect(tenant, "name ok", "alloc ACCEL_OK")
        run(*TMUX, "new", "-d", "-x", "130", "-y", "10", f"{ACCELCTL} top; echo status $?; cat")
        try:
            contains(screen("q quits")[3], r"日本\x1b[2J", str(tenant.pid), "[##########.", "50%")
            ctl("slice", "set", "cpu", "web", "--limit", "128M")
            screen("25%")
            run(*TMUX, "resize-window", "-x", "30", "-y", "4")
            equal(screen("arrows")[0].split(), ["NAME", "RESERVED"])
            run(*TMUX, "send-keys", "Down")
            contains(screen("日本")[2], "32.00 MiB")
            run(*TMUX, "send-keys", "q")
            screen("status 0")
        finally:
            run(*TMUX, "kill-server")


def test_only_root_changes_the_ledger() -> None:
    with cpu_slice("web", "64M"):
        for node in ("cpu", "cpu.web"):
            os.chown(f"/dev/kaccel/{node}", 0, 1234)
        user = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]
        # The build folder may be in a home that others cannot enter.
        user += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", ACCELCTL]
        contains(run(*user, "top").stdout, "web/")
        for line in ("slice set cpu web --limit 1G", "slice destroy cpu web", "run --limit 1G true"):
            contains(run(*user, *line.split(), status=1).stderr, "root")
        equal(slices()["web"]["reserved_limit_bytes"], 64 * MIB)


main(globals())
