"""Events on the models of real Intel CPUs. docs/internals/x86-pmu.md has the rate of each event."""

from errno import EBUSY, EINVAL

import pytest
from guest import known, known_branches

TURNS = 100_000
INSTRUCTIONS = known(TURNS)


def rates(guest, events, options=""):
    """Counts `known`. Returns the result, and each event's count for one instruction."""
    result = guest.count(f"known {TURNS}", ",".join(events), options)
    return result, [result[event] / INSTRUCTIONS for event in events]


@pytest.mark.on("intel")
def test_the_usual_six_events_fit_four_general_counters(loaded):
    names = ["cycles", "instructions", "cache-references", "cache-misses", "branch-misses"]
    result, counted = rates(loaded, [f"{name}:u" for name in [*names, "branches", "ref-cycles"]])
    assert counted[:5] == [2, 1, 0, 0, 0] and counted[6] == 3
    assert result["branches:u"] == known_branches(TURNS)


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
def test_thousands_of_overflows_of_the_fixed_counters_lose_nothing(guest):
    guest.load("period=999")
    result, counted = rates(guest, ["instructions:u", "cycles:u", "ref-cycles:u"])
    assert counted == [1, 2, 3] and result["overflows"] > 100


@pytest.mark.on("intel")
def test_only_a_zero_that_no_count_has_backed_is_unproven(loaded):
    result, _ = rates(loaded, ["instructions:u", "cache-misses:u", "bus-cycles:u", "r3f24"])
    assert result["unproven"] == "cache-misses:u r3f24"
    # A proof has shown that this event counts, so its zero is a true one.
    pid = loaded.start("sleep 1000")
    loaded.sh(f"await_name {pid} sleep; await_state {pid} S; control add {pid} events=branches:u")
    result = loaded.result(pid)
    assert result["branches:u"] == 0 and "unproven" not in result


@pytest.mark.on("intel/skylake")
def test_perfs_code_for_a_fixed_counter_goes_on_that_counter(loaded):
    assert rates(loaded, ["r300:u", "r10e:u"])[1] == [3, 4]


@pytest.mark.on("intel/skylake")
@pytest.mark.mode("raw")
def test_raw_mode_leaves_the_microcodes_counter_alone_and_auto_has_perf_free_it(loaded):
    events = ["r10e:u", "r81d0:u", "r20d1:u", "r13c:u"]
    assert rates(loaded, events[:3])[1] == [4, 6, 7]
    errno, reply = loaded.tell(f"add 1 events={','.join(events)}")
    assert errno == EBUSY and "none left for r13c:u" in reply
    loaded.mode = "shared"
    assert rates(loaded, events, "mode=auto prefer=raw")[1] == [4, 6, 7, 3]


@pytest.mark.on("intel/skylake", "intel/sapphire-rapids")
@pytest.mark.mode("shared")
def test_auto_leaves_events_with_rules_to_perf_and_they_count(guest):
    is_skylake = guest.machine.boot.model == "skylake"
    tied, off_core = ("r1c0", 0x1B7) if is_skylake else ("r1ce", 0x12A)
    guest.sh("insmod pmccount.ko")
    # The off-core event occurs once an instruction for each bit of its extra register.
    two, nine = (f"cpu/config={off_core:#x},config1={bits:#x}/u" for bits in (0x10001, 0x1FF))
    for events, expected in [
        (["r20d1:u", f"{tied}:u"], [7, 5]),
        ([two, nine], [2, 9]),
        (["L1-dcache-loads:u"], [6]),
    ]:
        assert rates(guest, events, "prefer=raw")[1] == expected
        assert "only perf knows" in guest.tell(f"add 1 mode=raw events={','.join(events)}")[1]
    for event, words in [
        (f"r{off_core:x}", "counts only what its extra register selects"),
        ("cpu/event=0xd1,umask=0x20,config1=1/", "has bits that are no part of an event"),
    ]:
        errno, reply = guest.tell(f"add 1 events={event}")
        assert errno == EINVAL and words in reply


@pytest.mark.on("intel/sapphire-rapids")
@pytest.mark.mode("shared")
def test_perfs_code_for_slots_is_not_put_on_a_general_counter(guest):
    guest.sh("insmod pmccount.ko")
    assert rates(guest, ["r400:u"], "prefer=raw")[1] == [12]


@pytest.mark.on("intel/skylake", "intel/sapphire-rapids")
@pytest.mark.mode("shared")
def test_any_thread_is_taken_where_perf_takes_it(loaded):
    errno, reply = loaded.tell("add 1 events=cpu/event=0xd1,umask=0x20,any/")
    if loaded.machine.boot.model == "skylake":
        assert errno == 0 and "IA32_PERFEVTSEL0 0x7320d1 " in loaded.read("status")
    else:
        assert errno == EINVAL, reply


@pytest.mark.on("intel/alder-lake-p")
@pytest.mark.mode("shared")
@pytest.mark.short_on()
def test_an_alder_lake_with_no_small_cores_has_its_vendors_events(loaded):
    assert loaded.sh("cat /sys/bus/event_source/devices/cpu_core/cpus") == "0\n"
    report = loaded.sh(f"pmccount stat -x, -e uops_issued.any:u known {TURNS} 2>&1")
    assert report.startswith(f"{4 * INSTRUCTIONS},")
