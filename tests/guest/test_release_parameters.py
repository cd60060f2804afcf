"""The first release's module parameters. tests/release/README.md has the rules for these tests."""

import re
from errno import EINVAL, ESRCH

import pytest
from guest import UNPREEMPTED, keyed, known

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw")]

TYPES = {
    "pid": "charp",
    "events": "charp",
    "mode": "charp",
    "children": "bool",
    "fast_read": "bool",
    "period": "ullong",
    "max_threads": "uint",
}
# A shell that has one child. The last command keeps the shell from replacing itself.
PARENT = "/usr/bin/sh -c 'known 1000; true'"


def test_the_parameters_keep_their_names_and_types(guest):
    info = guest.sh("strings pmccount.ko | grep -E '^(parmtype|name|license)='").splitlines()
    released = {f"parmtype={name}:{kind}" for name, kind in TYPES.items()}
    assert (released | {"name=pmccount", "license=GPL"}) - set(info) == set()


def test_the_defaults(guest):
    result = keyed(
        guest.sh(f"insmod pmccount.ko; counted '' {PARENT}; cat $results/$(cat /tmp/pid)")
    )
    assert (result["mode"], result["children"], result["overflows"]) == ("raw", 1, 0)
    assert result["cycles"] > 2 * known(1000) and "instructions" not in result
    status = guest.result("status")
    assert status["why"] == "nothing else holds the PMU"
    assert (status["period"], status["max_threads"]) == (0, 262144)


def test_each_parameter_takes_effect_and_is_the_default_of_add(guest):
    parameters = "events=instructions:u,cycles:u children=0 period=100000 max_threads=77"
    first, second = guest.sh(f"""
        held known 100000; first=$pid
        held {PARENT}
        insmod pmccount.ko pid=$first,$pid mode=raw {parameters}
        finish $first; finish $pid
        echo $first $pid
    """).split()
    assert guest.result(first)["instructions:u"] > known(100_000)
    assert guest.result(second)["children"] == 0
    guest.sh("control add 1")
    status = guest.result("status")
    assert status["why"] == "mode=raw was asked for"
    assert (status["period"], status["max_threads"], status["targets"]) == (100_000, 77, 3)

    added = keyed(guest.sh(f"{UNPREEMPTED}; counted '' known 104000; cat $results/$(cat /tmp/pid)"))
    assert (added["instructions:u"], added["cycles:u"]) == (known(104_000), 2 * known(104_000))
    # The counters go through 10.4 and 20.8 periods, which leaves room for each interrupt's skid.
    assert added["overflows"] >= 30

    # Only the targets of pid= have their totals logged, and each only once.
    guest.sh("rmmod pmccount")
    totals = [line for line in guest.log() if line.startswith("pid ")]
    assert len(totals) == 2
    assert re.match(
        rf"pid {first}, comm known, state exited, mode raw, valid yes, (.*, )?instructions:u \d+, "
        r"cycles:u \d+, (.*, )?threads 1, children 0, switches \d+, migrations 0, overflows \d+",
        totals[0],
    )


@pytest.mark.mode("shared")
@pytest.mark.parametrize("fast_read", [0, 1])
def test_shared_mode_counts_with_either_kind_of_read(guest, fast_read):
    guest.load(f"fast_read={fast_read}")
    assert guest.count("known 1000", "instructions:u")["instructions:u"] == known(1000)


def test_a_bad_parameter_fails_the_load_with_its_errno_and_sentence(guest):
    for parameters, errno, sentence in [
        ("pid=4194303", ESRCH, "no process has PID 4194303; give one that is running"),
        ("max_threads=0", EINVAL, "max_threads must be from 1 to 4194304"),
        ("mode=turbo", EINVAL, "unknown mode 'turbo'; use auto, raw or shared"),
    ]:
        assert guest.refused_load(parameters) == (errno, sentence)
