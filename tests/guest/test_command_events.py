"""The command's names for events, and its reports on a machine with two kinds of core.

docs/x86-pmu.md has the rate at which each emulated event counts.
"""

import csv
import json
import re

import pytest
from guest import known, perf_counts

pytestmark = [pytest.mark.mode("shared"), pytest.mark.kernel("")]

DEVICES = "/sys/bus/event_source/devices"
HARDWARE, CACHE, RAW = 0, 3, 4


def hybrid(test):
    """Marks a test for Alder Lake, whose CPU 0 is a cpu_core and whose CPU 1 is a cpu_atom."""
    return pytest.mark.on("intel/alder-lake")(pytest.mark.boot(smp=2)(test))


def stat(guest, arguments, launcher=""):
    """Runs `pmccount stat --json`, and returns the report's lines."""
    report = guest.sh(f"{launcher} pmccount stat --json -o - {arguments}")
    return [json.loads(line) for line in report.splitlines()]


def perfs_encodings(guest, names):
    """The PMU's type, config and config1 of each perf_event_attr that perf makes for `names`."""
    text = guest.sh(f"perf stat -vv -e {','.join(names)} true 2>&1 || true")
    encodings = set()
    for block in text.split("perf_event_attr:\n")[1:]:
        fields = block.partition("\n---")[0]
        found = (re.search(rf"\b{key}\b[ }}]+(\w+)", fields) for key in ("type", "config", "config1"))
        encodings.add(tuple(int(value[1], 0) if value else 0 for value in found))
    return encodings


def our_encodings(event, types):
    """The same for a raw event as the module spells it. `types` has the type of each PMU."""
    for part in event.split("+"):
        pmu, code = part.split("/")[:2] if "/" in part else ("cpu", part)
        config, config1 = [*re.findall(r"(?:^r|0x)(\w+)", code), "0"][:2]
        yield types[pmu], int(config, 16), int(config1, 16)


def pmu_types(guest):
    lines = guest.sh(f"cd {DEVICES}; grep . */type").splitlines()
    return {line.split("/")[0]: int(line.split(":")[1]) for line in lines}


def sent_to_module(guest, names):
    """The events that the module counts for `stat -e NAMES`, in the same order."""
    totals = guest.sh(f"pmccount stat -e {','.join(names)} sh -c 'cat $0/*@*.threads' $results")
    return totals.split()[4 : 4 + len(names)]


@hybrid
def test_every_listed_name_has_perfs_encoding_on_each_kind(guest):
    listed = dict(re.findall(r"^  (\S+) = (\S+)$", guest.sh("pmccount list"), re.MULTILINE))
    types = pmu_types(guest)
    resolved = guest.sh(f"perf stat -vv -e {','.join(listed)} no-such-program 2>&1 || true")
    assert len(listed) > 400 and resolved
    ours = {each for event in listed.values() for each in our_encodings(event, types)}
    assert ours == perfs_encodings(guest, listed)
