"""The first release's `make` targets and options of scripts/vm. Nothing here builds or boots.

tests/release/README.md has the rules for these tests.
"""

import hashlib
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
# Each target, with the variables that it takes.
TARGETS = {
    "modules": ["KDIR"],
    "command": [],
    "install": ["DESTDIR", "PREFIX"],
    "uninstall": ["DESTDIR", "PREFIX"],
    "deb": [],
    "demo": ["CPU"],
    "test": ["CPU"],
    "stress": ["CPU"],
    "fuzz": ["SECONDS"],
    "bench": ["CPU"],
    "format": [],
    "clean": [],
    "help": [],
}
MODELS = {
    "arm64": "a72 el2 no-irq no-pmu",
    "intel": "v4 v1 v2 narrow v6 hybrid no-pmu zeros faults",
    "amd": "v2 core legacy late-nmi no-pmu",
    "armv7": "a15 a9 no-irq",
}
# From `git show 9a556de:include/NAME | sha256sum`.
HEADERS = {
    "pmccount.h": "7cbb2d4a85be34ecbb224f5ba264925403e9e85942ea4677236a42c0d738ef8c",
    "pmccount.rs": "1078e40d39c9678e4294a222d975e4b7d2b30727adef813ce3e128b35940ca17",
}


def run(*command):
    return subprocess.run(
        command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def recipe(*arguments):
    """The commands that make would run. MAKE=true keeps it from building the module even so."""
    return run("make", "--dry-run", "--no-print-directory", "MAKE=true", *arguments).stdout


def test_every_target_is_listed_and_uses_its_variables():
    listed = {line.split()[0] for line in run("make", "help").stdout.splitlines()}
    assert set(TARGETS) - listed == set()
    for target, variables in TARGETS.items():
        commands = recipe(target, *(f"{name}=/given/{name}" for name in variables))
        assert commands and "Nothing to be done" not in commands, target
        assert [name for name in variables if f"/given/{name}" not in commands] == [], target


def test_plain_make_builds_the_module_and_the_prefix_is_usr_local():
    assert recipe("KDIR=/given") == recipe("modules", "KDIR=/given") != ""
    assert "/usr/local" in recipe("uninstall")


def vm_accepts(*options):
    """Whether scripts/vm gets past `options`. It looks for the files of --copy only after that."""
    outcome = run("scripts/vm", *options, "--copy", "/no/such/file", "--", "true")
    assert outcome.returncode == 1
    return "cannot read '/no/such/file'" in outcome.stderr


def test_vm_accepts_every_option():
    values = {"--cpu": "intel", "--model": "v2", "--smp": "8", "--append": "a b", "--timeout": "9"}
    switches = ["--free-pmu", "--meter", "--stdin"]
    assert vm_accepts(*(word for pair in values.items() for word in pair), *switches)
    assert vm_accepts(*(f"{option}={value}" for option, value in values.items()))
    assert all(vm_accepts("--kernel", kernel) for kernel in ("7.3", "7.2", "debug"))
    assert not vm_accepts("--frobnicate") and not vm_accepts("--model", "z80")
    for flag in ("-h", "--help"):
        outcome = run("scripts/vm", flag)
        missing = {*values, *switches, "--kernel", "--copy"} - set(outcome.stdout.split())
        assert (outcome.returncode, missing) == (0, set())


@pytest.mark.parametrize("cpu", MODELS)
def test_vm_accepts_every_model(cpu):
    refused = [
        name for name in MODELS[cpu].split() if not vm_accepts("--cpu", cpu, "--model", name)
    ]
    assert refused == []


def test_vms_default_cpu_is_arm64():
    assert vm_accepts("--model", "a72")


@pytest.mark.parametrize("name", HEADERS)
def test_the_copied_headers_are_still_the_releases(name):
    copy = (CHECKOUT / "tests/modules/release" / name).read_bytes()
    assert hashlib.sha256(copy).hexdigest() == HEADERS[name]
