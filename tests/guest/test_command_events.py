"""The command's names for events, and its reports on a machine with two kinds of core.

docs/internals/x86-pmu.md has the rate at which each emulated event counts.
"""

import csv
import json
import re

import pytest
from guest import known

pytestmark = [pytest.mark.mode("shared"), pytest.mark.not_on_debug]

DEVICES = "/sys/bus/event_source/devices"
# Runs `known` on the big core and then on the small one.
BIG, SMALL = 200_000, 100_000
ON_BOTH = f"taskset 1 sh -c 'known {BIG}; exec taskset 2 known {SMALL}'"


def hybrid(test):
    """Marks a test for Alder Lake, whose CPU 0 is a cpu_core and whose CPU 1 is a cpu_atom."""
    return pytest.mark.on("intel/alder-lake")(pytest.mark.boot(smp=2)(test))


def stat(guest, arguments, launcher=""):
    """Runs `pmccount stat --json`, and returns the report's lines."""
    report = guest.sh(f"{launcher} pmccount stat --json -o - {arguments}")
    return [json.loads(line) for line in report.splitlines()]


def perfs_encodings(guest, events):
    """The type, config and config1 of each perf_event_attr that perf opens for `events`."""
    text = guest.sh(f"perf stat -vv -e {','.join(events)} true 2>&1")
    # In the middle of its first event, perf tries out each PMU's generic cycles.
    text = re.sub(
        r"-+\nperf_event_attr:\n  type +0 .*?sys_perf_event_open.*?\n", "", text, flags=re.S
    )
    blocks = (block.partition("\n---")[0] for block in text.split("perf_event_attr:\n")[1:])

    def field(block, key):
        found = re.search(rf"\b{key}\b[ }}]+(\w+)", block)
        return int(found[1], 0) if found else 0

    return sorted(
        tuple(field(block, key) for key in ("type", "config", "config1"))
        for block in blocks
        if "enable_on_exec" in block
    )


def our_encodings(guest, events):
    """The same for each part of `events`, which are raw events as the module spells them."""
    lines = guest.sh(f"cd {DEVICES}; grep . $(dirname */cpus)/type cpu*/type || true").splitlines()
    types = {line.split("/")[0]: int(line.split(":")[1]) for line in lines}
    encodings = []
    for part in "+".join(events).split("+"):
        pmu, code = part.split("/")[:2] if "/" in part else ("cpu", part)
        config, config1 = [*re.findall(r"(?:^r|0x)(\w+)", code), "0"][:2]
        encodings.append((types[pmu], int(config, 16), int(config1, 16)))
    return sorted(encodings)


def sent_to_module(guest, events):
    """The events that the module counts for `stat -e EVENTS`, in the same order."""
    show = "sh -c 'cat $0/*@*.threads' $results"
    return guest.sh(f"pmccount stat -e {','.join(events)} {show}").split()[4 : 4 + len(events)]


@hybrid
def test_the_listed_names_have_perfs_encoding_on_each_kind(guest, request):
    text = guest.sh("pmccount list")
    assert "Kind of core: cpu_atom, on CPUs 1\n" in text and "\n  L1-dcache-loads\n" in text
    listed = dict(re.findall(r"^  (\S+) = (\S+)$", text, re.MULTILINE))
    # perf reorders its topdown events, and is slow to open hundreds.
    names = [name for name in listed if not name.startswith(("topdown", "slots"))]
    assert len(names) > 400
    names = names[:: 1 if request.config.getoption("long") else 16]
    assert our_encodings(guest, [listed[name] for name in names]) == perfs_encodings(guest, names)


@hybrid
def test_each_form_of_an_event_has_perfs_encoding(guest):
    events = [
        "OCR.DEMAND_DATA_RD.ANY_RESPONSE",
        "uops_issued.any/cmask=2,inv/",
        "cpu_atom/mem_uops_retired.all_loads/",
        # The vendor has deprecated this name, so perf's JSON lacks it.
        "l1d_pend_miss.l2_stall",
        "cpu_core/event=0x2a,umask=1,offcore_rsp=0x10002/",
        "cpu_atom/config=0x2b7,config1=7/",
    ]
    assert our_encodings(guest, sent_to_module(guest, events)) == perfs_encodings(guest, events)


@hybrid
def test_each_kind_counts_its_own_encoding_under_the_name_that_was_typed(guest):
    # For each event, its rate on the small core and on the big one.
    rates = {
        "instructions:u": (1, 1),
        "UOPS_ISSUED.ANY:u": (4, 4),
        "ocr.demand_data_rd.any_response:u": (2, 2),
        "mem_load_retired.l3_miss:u": (None, 7),
        "cpu_atom/r20d1/u": (11, None),
        "l1d-loads:u": (6, 6),
    }
    lines = stat(guest, f"--per-core-type -e {','.join(rates)} {ON_BOTH}")
    counts = {(line["core-type"], line["event"]): line.get("count") for line in lines}
    small, big = (counts[kind, "instructions:u"] for kind in ("cpu_atom", "cpu_core"))
    assert small > known(SMALL) and big > known(BIG)
    assert counts == {
        (kind, event): rate and rate * instructions
        for event, pair in rates.items()
        for kind, instructions, rate in zip(
            ("cpu_atom", "cpu_core"), (small, big), pair, strict=True
        )
    }


@hybrid
def test_the_kinds_in_text_and_in_columns(guest):
    command = "taskset 2 pmccount stat -o - -e instructions:u,mem-loads-aux"
    text = guest.sh(f"{command} --per-core-type known 1000")
    assert re.search(rf"cpu_atom +{known(1000)} +instructions:u\n", text)
    assert re.search(r"cpu_atom +<not supported> +mem-loads-aux\n", text)
    assert "Note: mem-loads-aux is not counted on cpu_atom" in text
    columns = guest.sh(f"{command} --per-core-type -x, -I 3600000 known 1000").splitlines()
    assert [line.split(",")[1:5] for line in columns[1:5:2]] == [
        ["cpu_atom", str(known(1000)), "", "instructions:u"],
        ["cpu_core", "0", "", "instructions:u"],
    ]


@hybrid
def test_a_trace_and_a_function_have_the_name_that_was_typed(guest):
    event = "cpu_core/event=0x2a,umask=1,offcore_rsp=7/u"
    text = guest.sh(f"taskset 1 pmccount trace -o - -e {event} known 1000")
    assert sum(int(row[event]) for row in csv.DictReader(text.splitlines())) == 3 * known(1000)
    arguments = f"-e {event},cycles:u --function stepped functions stepped 1 10 1000"
    counts = {line["event"]: line["count"] for line in stat(guest, arguments, "taskset 1")}
    assert counts[f"{event}.total"] / 3 == counts["cycles:u.total"] / 2 >= 2024


@hybrid
def test_an_event_that_cannot_be_counted_is_refused_with_the_cause(guest):
    for command, status, words in [
        ("pmccount stat -e r20d1", 125, "can mean a different event on each kind"),
        ("pmccount stat -e cpu_big/r20d1/", 2, "no CPU is of the kind cpu_big"),
        ("pmccount stat -e msr/tsc/", 2, "msr is not a core PMU"),
        ("pmccount stat -e cpu_atom/frontend=1/", 2, "cpu_atom has no term 'frontend'"),
        ("pmccount stat --mode raw -e cpu_core/mem-loads/", 125, "stands for cpu_core/mem-loads/"),
        ("PATH=/usr/local/bin pmccount stat -e uops_issued.any", 2, "perf is not on PATH"),
    ]:
        outcome = guest.run(f"{command} /bin/true")
        assert outcome.status == status and words in outcome.err, outcome


@pytest.mark.on("arm64")
def test_arms_names_and_terms(guest):
    events = ["inst_retired:u", "armv8_pmuv3/event=0x11/u", "armv8_pmuv3/cpu_cycles/u"]
    lines = stat(guest, f"-e {','.join(events)} known 1000")
    assert [(line["event"], line["count"] / known(1000)) for line in lines] == list(
        zip(events, (1, 2, 2), strict=True)
    )
    text = guest.sh("pmccount list RETIRED")
    assert "  inst_retired = r8\n      Instruction architecturally executed" in text
    assert "cpu_cycles" not in text


@pytest.mark.on("intel")
def test_a_zero_that_nothing_has_proved_says_so(guest):
    events = "-e instructions:u,cache-references,cache-misses"
    lines = stat(guest, f"{events} known 1000")
    assert [line.get("unproven") for line in lines] == [None, True, True]
    columns = guest.sh(f"pmccount stat -x, {events} known 1000 2>&1").splitlines()
    assert [line.rpartition(",")[2] for line in columns[:3]] == ["", "unproven", "unproven"]
    text = guest.sh(f"pmccount stat {events} known 1000 2>&1")
    assert re.search(" 0 +cache-misses +# unproven\n", text) and "Note: an unproven" in text


@pytest.mark.on("intel")
def test_perf_keeps_working_beside_the_command(guest):
    perf = "perf stat -x, -e instructions:u known 1000 2>&1"
    for command in ("top -b", "stat -p 1", "trace -a -o /dev/null"):
        report = guest.sh(f"""
            pmccount {command} >/dev/null 2>&1 & await "grep -qx 'state counting' $results/status"
            {perf}; kill $!; wait $!
        """)
        assert report.startswith(f"{known(1000)},"), command
    assert "in shared mode" in guest.sh("pmccount stat --mode auto -e cycles true 2>&1")
