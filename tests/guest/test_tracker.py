"""The tracker against the rest of the kernel: attaching, hotplug, failed loads, and its locks."""

import re
from collections import Counter

import pytest
from guest import known, perf_counts, table
from test_trace import drain

ONLINE = "/sys/devices/system/cpu/cpu1/online"

# Only x86's CPUs run truly at once, and only its counts are exact with several.
pytestmark = [pytest.mark.on("intel"), pytest.mark.boot(smp=4)]


def test_attaching_misses_no_thread_and_keeps_none_that_has_gone(loaded):
    # With another target live, `add` goes straight to the walk and does not attach the hooks first.
    assert loaded.sh("control add 1 children=0; swarm 12").split() == ["0"] * 12


@pytest.mark.parametrize("event", ["instructions:u", "branch-misses"])
def test_an_offline_cpu_brings_nothing_from_before_a_target_was_added(loaded, event):
    # An open set keeps CPU 1 from being parked, and its event takes the first slot. Once the set
    # has gone, `branch-misses` gets that slot.
    replace = "control add 2 children=0 events=cycles:k; rmmod client"
    rows = table(
        loaded.sh(f"""
            insmod client.ko flags=0 events=instructions:u
            taskset 2 known 10000000
            echo 0 >{ONLINE}
            {replace if event == "branch-misses" else ""}
            control add all events={event}
            echo 1 >{ONLINE}
            cat $results/all
        """)
    )
    counts = {row["pid"]: row[event] for row in rows}
    assert {row["valid"] for row in rows} == {"yes"}
    # The idle task never runs in user mode, and the emulated CPU never misses a branch.
    assert counts["idle"] == 0 and counts.pop("total") == sum(counts.values())
    assert sum(counts.values()) < (known(1_000_000) if event == "instructions:u" else 1)


def test_the_time_that_a_cpu_is_offline_is_in_no_record(loaded):
    loaded.sh(f"control trace on; control add all; echo 0 >{ONLINE}; echo 1 >{ONLINE}")
    loaded.sh("taskset 2 known 1")
    log = drain(loaded)
    assert {"migration/1", "known"} <= {record["comm"] for record in log if record["cpu"] == 1}
    assert [record for record in log if record["pid"] == 0] == []


@pytest.mark.mode("raw")
def test_no_file_opens_during_a_load_that_goes_on_to_fail(guest):
    # The first process fits, and gets its files. The second is one thread too many.
    seen, opened = map(int, guest.sh("pounce 3 'mode=raw pid=1,2 max_threads=1'").split())
    assert seen > 0 and opened == 0


@pytest.mark.mode("raw")
@pytest.mark.kernel("")
def test_threads_that_call_a_function_share_no_lock(loaded):
    threads, calls = 4, 50
    # The kprobe records the address of each spinlock that the module, or a Rust helper, takes.
    program = f"functions stepped {threads} $(yes 1 | head -n {calls})"
    trace = loaded.sh(f"""
        cd /sys/kernel/tracing; echo >trace
        echo 'p:locked _raw_spin_lock lock=%di from=$stack0:symstr' >kprobe_events
        echo 'from ~ "*pmccount*" || from ~ "rust_helper*"' >events/kprobes/locked/filter
        echo 1 >events/kprobes/locked/enable
        pmccount stat -x, -o /tmp/report -e instructions:u --function stepped {program}
        echo 0 >events/kprobes/locked/enable
        cat trace; echo >kprobe_events
    """)
    taken = Counter(re.findall(r"functions-(\d+) .* lock=(\w+)", trace))
    at_every_call = [lock for (_, lock), times in taken.items() if times >= calls]
    assert len(at_every_call) == len(set(at_every_call)) == threads
    report = perf_counts(loaded.sh("cat /tmp/report"))
    assert (report["calls"], report["instructions:u.max"]) == (threads * calls, 4)
