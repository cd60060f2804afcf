"""Modules written against the first release's pmccount.h and pmccount.rs, in tests/modules/release.

tests/release/README.md has the rules for these tests.
"""

import re
from errno import EBUSY, EINVAL, EIO, ESRCH

import pytest
from guest import keyed

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw")]

CLIENT = "/sys/module/release_c/parameters"
READS = ["read_event", "read_cpu", "read_cpu_outlined", "read_cpu_with_flag"]
READS += ["read_task", "read_task_outlined", "region"]
MISUSES = ["read_task_without_flag", "read_task_outlined_without_flag", "region_without_flag"]


@pytest.mark.mode("raw", "shared")
def test_every_function_of_the_c_header(loaded):
    loaded.sh("insmod release_c.ko")
    # 50,000 turns of a loop of two instructions, each of which takes two cycles in the emulator.
    assert keyed(loaded.sh(f"cat {CLIENT}/reads")) == {
        **dict.fromkeys(READS, "100000 200000"),
        **dict.fromkeys(MISUSES, f"error {EINVAL}"),
    }
    assert keyed(loaded.sh(f"cat {CLIENT}/opens {CLIENT}/idle")) == {
        "one_event": "size 1 events 1",
        "repeated_event": "size 2 events 2",
        "unknown_event": f"error {EINVAL}",
        "unknown_flag": f"error {EINVAL}",
        "more_than_the_counters": f"error {EBUSY}",
        "more_than_the_limit": f"error {EINVAL}",
        "read_task": f"error {ESRCH}",
    }
    assert loaded.result("status")["targets"] == 2
    assert keyed(loaded.sh("rmmod release_c; cat $results/status"))["state"] == "idle"


def test_every_read_fails_once_the_counters_have_been_disturbed(loaded):
    out = loaded.sh(f"""
        insmod release_c.ko; insmod meddler.ko; echo reset >/sys/module/meddler/parameters/act
        await 'grep -x "valid no" $results/status'; cat {CLIENT}/reads
    """)
    assert {name: keyed(out)[name] for name in READS} == dict.fromkeys(READS, f"error {EIO}")


def test_every_function_of_the_rust_wrapper(loaded):
    log = loaded.sh("insmod release_rust.ko; dmesg")
    assert re.findall(r"release_rust: ((?:read_|measure|unknown_).*)", log) == [
        "read_task size 2 grew false true",
        "measure size 2 grew false true",
        "read_cpu size 2",
        f"read_task_without_flag error {EINVAL}",
        f"unknown_event error {EINVAL}",
    ]
    assert loaded.result("status")["state"] == "idle"
