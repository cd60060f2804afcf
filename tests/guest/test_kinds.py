"""Machines with two kinds of core. CPU 0 is the big core, and CPU 1 the small one."""

from errno import EINVAL, ENODEV

import pytest
from guest import keyed, known, table

pytestmark = [pytest.mark.on("intel/alder-lake"), pytest.mark.boot(smp=2)]

ONLINE = "/sys/devices/system/cpu/cpu1/online"
# `uops_issued.any`, which occurs four times an instruction and has a code of its own on each kind.
UOPS = "cpu_atom/re/+cpu_core/r1ae/u"
# This code occurs 7 times an instruction on the big core, and 11 times on the small one.
ON_BIG, ON_SMALL = "cpu_core/r20d1/u", "cpu_atom/r20d1/u"
EVENTS = f"instructions:u,{UOPS},{ON_BIG},{ON_SMALL}"


def by_kind(guest, name):
    """The rows of `NAME.cores`, by the name of their kind."""
    return {row.pop("kind"): row for row in table(guest.read(f"{name}.cores"))}


def alder_lakes_rows(big, small):
    """The rows for EVENTS, after so many instructions on each kind."""
    common = ("valid", *EVENTS.split(","))
    return {
        "cpu_core": dict(zip(common, ("yes", big, 4 * big, 7 * big, "-"), strict=True)),
        "cpu_atom": dict(zip(common, ("yes", small, 4 * small, "-", 11 * small), strict=True)),
    }


def test_the_kinds_have_the_names_and_cpus_of_perfs_pmus(loaded):
    kinds = {row["kind"]: row["cpus"] for row in table(loaded.read("cores"))}
    cpus = "cd /sys/bus/event_source/devices; cat cpu_core/cpus cpu_atom/cpus"
    assert [kinds.pop("cpu_core"), kinds.pop("cpu_atom")] == [*map(int, loaded.sh(cpus).split())]
    assert kinds == {}


def test_a_code_that_differs_between_the_kinds_must_name_one(loaded):
    errno, reply = loaded.tell("add 1 events=r20d1")
    assert errno == EINVAL and "can mean a different event on each kind" in reply
    assert loaded.tell("add 1 events=rc0,r3c")[0] == 0


def test_a_thread_that_migrates_is_split_exactly(loaded):
    def instructions_by_kind(moves, turns):
        pin = "taskset -p 1 $$ >/dev/null"
        result = loaded.count(f"wander {moves} {turns}", EVENTS, prefix=pin)
        rows = by_kind(loaded, "$(cat /tmp/pid)")
        big, small = (rows[kind]["instructions:u"] for kind in ("cpu_core", "cpu_atom"))
        assert rows == alder_lakes_rows(big, small)
        assert (result["instructions:u"], result[UOPS]) == (big + small, 4 * (big + small))
        assert (result[ON_BIG], result[ON_SMALL]) == (7 * big, 11 * small)
        return big, small

    # The C library's start-up takes a few more instructions at some addresses of the stack.
    loaded.sh("echo 0 >/proc/sys/kernel/randomize_va_space")
    # Of 201 spins, 101 are on the big core. A turn of a spin is two instructions.
    short, long = (instructions_by_kind(201, turns) for turns in (1000, 3000))
    assert (long[0] - short[0], long[1] - short[1]) == (101 * 4000, 100 * 4000)


def test_a_reset_and_a_second_target_start_each_kind_from_zero(loaded):
    pid = loaded.sh(f"""
        held taskset 1 sh -c 'known 5000; taskset 2 known 7000; kill -STOP $$; exec known 1000'
        control add $pid events={EVENTS}; kill -CONT $pid
        await "grep -q 'children [12]' $results/$pid"; await_state $pid T; echo $pid
    """).strip()
    assert by_kind(loaded, pid)["cpu_atom"]["instructions:u"] > known(7000)
    loaded.sh(f"control reset {pid}")
    assert by_kind(loaded, pid) == alder_lakes_rows(0, 0)
    loaded.sh(f"""
        control remove {pid}; control add {pid} start=exec events={EVENTS}
        taskset -p 2 {pid}; kill -CONT {pid}; await "grep exited $results/{pid}"
    """)
    assert by_kind(loaded, pid) == alder_lakes_rows(0, known(1000))


def test_all_is_split_by_kind(loaded):
    loaded.sh(f"control add all events={EVENTS}; taskset 1 known 3000000; taskset 2 known 9000000")
    rows = by_kind(loaded, "all")
    big, small = (rows[kind]["instructions:u"] for kind in ("cpu_core", "cpu_atom"))
    assert rows == alder_lakes_rows(big, small)
    assert known(3_000_000) < big < known(9_000_000) < small


def test_a_second_kind_that_comes_online_late_spoils_the_split_alone(guest):
    guest.sh(f"echo 0 >{ONLINE}")
    guest.load()
    script = f"""
        held known 1000; control add $pid start=exec events=instructions:u; echo 1 >{ONLINE}
        taskset -p 2 $pid >/dev/null; finish $pid; cat $results/$pid
    """
    result = keyed(guest.sh(script))
    assert (result["valid"], result["instructions:u"]) == ("yes", known(1000))
    assert {row["valid"] for row in by_kind(guest, result["pid"]).values()} == {"no"}


def test_a_code_that_a_late_kind_makes_ambiguous_spoils_the_result(guest):
    guest.sh(f"echo 0 >{ONLINE}")
    guest.load("pid=1 events=r20d1")
    guest.sh(f"echo 1 >{ONLINE}")
    assert "can mean a different event on each kind" in guest.result(1)["reason"]


@pytest.mark.on("intel", "arm64")
@pytest.mark.boot(smp=1)
def test_a_machine_with_one_kind_has_one_row(loaded):
    loaded.count("known 1000", "instructions:u")
    (kind,) = (row["kind"] for row in table(loaded.read("cores")))
    row = {"valid": "yes", "instructions:u": known(1000)}
    assert by_kind(loaded, "$(cat /tmp/pid)") == {kind: row}


@pytest.mark.on("arm64/two-pmus")
@pytest.mark.mode("shared")
def test_each_of_two_arm_pmus_counts_its_own_part(loaded):
    # The event is instructions on one kind and cycles on the other, so a mix-up would show.
    event = "armv8_cortex_a53/r11/+armv8_cortex_a72/r8/u"
    loaded.count("wander 20 100000", f"instructions:u,{event}", prefix="taskset -p 1 $$ >/dev/null")
    rows = by_kind(loaded, "$(cat /tmp/pid)")
    big, small = rows["armv8_cortex_a72"], rows["armv8_cortex_a53"]
    assert big[event] == big["instructions:u"] > 2_000_000
    assert small[event] == 2 * small["instructions:u"] > 4_000_000


@pytest.mark.on("arm64/one-spi")
@pytest.mark.mode("shared")
def test_a_driver_that_covers_one_cpu_of_two_leads_to_a_remedy_that_works(guest):
    for mode in ("auto", "shared"):
        errno, line = guest.refused_load(f"pid=1 mode={mode}")
        assert errno == ENODEV and "leaves out CPU 1" in line
        assert line.endswith("initcall_blacklist=armv8_pmu_driver_init")
