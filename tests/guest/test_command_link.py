"""The link called perf gives a number wherever perf does, on models of real CPUs.

docs/internals/x86-pmu.md has the rate at which each emulated event counts.
"""

import re

import pytest
from guest import known

pytestmark = [pytest.mark.mode("shared"), pytest.mark.not_on_debug]

TURNS = 20_000_000
# The events that need a general counter, each with its count for each instruction of `known`.
GENERAL = {"uops_issued.any": 4, "L1-dcache-loads": 6, "r20d1": 7, "bus-cycles": 3}
RATES = GENERAL | {"instructions": 1, "cycles": 2, "ref-cycles": 3}


def user(*events):
    return "-e " + ",".join(f"{event}:u" for event in events)


THREE, FOUR = user(*[*GENERAL][:3], "instructions"), user(*GENERAL)
SIX = user(*GENERAL, "branches", "cache-misses")
FIXED = user("instructions", "cycles", "ref-cycles")
CLOCK = "-e task-clock,cs"

# For each model, who has to count each line. Skylake has four general counters, Sapphire Rapids has
# eight, and Alder Lake has two kinds of core.
LINES = {
    "skylake": {
        "pmccount": [FIXED, THREE, CLOCK],
        "perf": [
            FOUR,
            SIX,
            "",
            "-M tma_info_thread_ipc",
            "-e faults:u,msr/tsc/",
            "-e r100005111c4:u",
        ],
    },
    "sapphire-rapids": {
        "pmccount": [FIXED, FOUR, SIX],
        "perf": ["", "-dd", "--metric-only", "-e '{slots,topdown-retiring}'", f"record {FIXED}"],
    },
    "alder-lake": {
        "pmccount": [CLOCK],
        "perf": [FIXED, f"--cputype core {FIXED}", "", f"-a -A --percore-show-thread {CLOCK}"],
    },
}


def is_number(text):
    return text.replace(".", "").isdigit()


def report(guest, tool, line):
    """The fields of each line of the report, and what else was said."""
    arguments = line.removeprefix("record ")
    output = "--log-fd 1" if arguments == line else "record -o /tmp/data"
    command = f"taskset 1 {tool} stat -x ';' {output} -v {arguments} known {TURNS}"
    outcome = guest.run(f"mkdir -p /tmp/link; ln -sf $(which pmccount) /tmp/link/perf; {command}")
    assert outcome.status == 0, (line, outcome)
    rows = (outcome.out + outcome.err).splitlines()
    # With -A a line starts with its CPU.
    return [
        re.sub(r"^CPU\d+;", "", row).split(";") for row in rows if row.count(";") > 3
    ], outcome.err


def check_line(guest, line, counter):
    ours, said = report(guest, "/tmp/link/perf", line)
    perfs, _ = report(guest, "/usr/bin/perf", line)
    assert ("perf itself counts this" in said) == (counter == "perf"), (line, said[:300])
    assert [len(row) for row in ours] == [len(row) for row in perfs] != [], (line, ours, perfs)
    for own, theirs in zip(ours, perfs, strict=True):
        both = (line, own, theirs)
        # A line of a metric has a figure where the others have the event's name.
        assert own[1:3] == theirs[1:3] or not theirs[2][:1].isalpha() or "-only" in line, both
        assert is_number(own[0]) or not is_number(theirs[0]), both
        name = own[2].removeprefix("cpu_core/").replace("/u", ":u")
        if name.endswith(":u") and is_number(own[0]):
            check_value(name.removesuffix(":u"), own, theirs)


def check_value(event, own, theirs):
    """A count in user mode is exact unless perf has had to estimate it."""
    if own[4] == theirs[4] == "100.00":
        assert own[0] == theirs[0], (own, theirs)
    if event in RATES and own[4] == "100.00":
        assert int(own[0]) == RATES[event] * known(TURNS), own
    elif event in RATES:
        assert int(own[0]) > 0, own


def check_model(guest):
    for counter, lines in LINES[guest.machine.boot.model].items():
        for line in lines:
            check_line(guest, line, counter)


@pytest.mark.on("intel/skylake", "intel/sapphire-rapids")
def test_each_line_has_perfs_numbers(loaded):
    check_model(loaded)


@pytest.mark.on("intel/alder-lake")
@pytest.mark.boot(smp=2)
def test_each_line_has_perfs_numbers_on_two_kinds_of_core(loaded):
    check_model(loaded)


@pytest.mark.on("intel")
def test_with_no_module_or_no_permission_perf_counts(guest):
    line = "pmccount perf stat -x, -e instructions:u known 1000 2>&1"
    assert guest.sh(f"PMCCOUNT_MODULE=/no/file {line}").startswith(f"{known(1000)},,")
    guest.load()
    paranoid = "/proc/sys/kernel/perf_event_paranoid"
    outcome = guest.run(f"""
        level=$(cat {paranoid}); trap 'echo $level >{paranoid}' EXIT; echo 2 >{paranoid}
        /usr/bin/setpriv --reuid 1000 {line}
    """)
    assert outcome.out.startswith(f"{known(1000)},,"), outcome


@pytest.mark.on("intel/skylake")
def test_a_pinned_event_gets_a_counter_beside_the_defaults_and_the_link(loaded):
    lines = ["stat", "stat -d", "stat --passes -d", f"perf stat {FOUR}"]
    lines += ["stat -e branches,bus-cycles --function stepped --object $(which functions)"]
    for line in lines:
        assert loaded.run(f"pmccount {line} pinner /").status == 0, line
    assert loaded.run(f"pmccount stat {FOUR} pinner /").status == 1


@pytest.mark.on("intel/sapphire-rapids")
def test_passes_give_every_ratio_and_top_down_is_left_to_perf(loaded):
    lines = loaded.sh("pmccount stat --passes -dd -v -x, known 1000 2>&1").splitlines()
    in_pass = {line.split()[1]: line.split()[-1] for line in lines if ", in pass " in line}
    assert len(set(in_pass.values())) > 1
    for cache in ("L1-dcache", "LLC", "dTLB"):
        assert in_pass[f"{cache}-loads"] == in_pass[f"{cache}-load-misses"]
    assert any(",LLC-load-misses," in line and line.endswith("of all accesses") for line in lines)
    assert "is perf's to count" in loaded.sh("pmccount list topdown-retiring")
    assert "is perf's to count" in loaded.run("pmccount stat -e topdown-retiring true").err


@pytest.mark.on("intel")
def test_a_refusal_of_the_tasks_themselves_hands_the_line_over_too(guest):
    guest.load("max_threads=2")
    guest.sh("""
        crew 5 0 1 >/dev/null 2>&1 & echo $! >/tmp/pid
        await 'grep Threads:.[3-9] /proc/$!/status'
    """)
    said = guest.sh("pmccount perf stat -v -x, -e cs -p $(cat /tmp/pid) true 2>&1")
    assert "perf itself counts this: more than 2 threads" in said and ",,cs," in said
