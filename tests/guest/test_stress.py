"""Races, crowds and a lack of memory. With --long each is at its full size."""

import re

import pytest
from guest import keyed, known

# Only x86's CPUs run truly at once, so the short form is there.
pytestmark = [pytest.mark.boot(smp=4), pytest.mark.short_on("intel")]


@pytest.fixture
def size(pytestconfig):
    return lambda short, long: long if pytestconfig.getoption("long") else short


def entries(guest):
    """The objects in the two slabs that a followed thread takes one of."""
    script = "sleep 1; for slab in /sys/kernel/slab/kmalloc-*; do echo 1 >$slab/shrink; done"
    rows = (line.split() for line in guest.sh(f"{script}; cat /proc/slabinfo").splitlines())
    return sum(int(row[1]) for row in rows if re.fullmatch(r"kmalloc-(\w+-\d+-)?(96|128)", row[0]))


def falls_below(guest, bound):
    """Whether `entries` does. It includes what each CPU holds in stock, which comes and goes."""
    return any(entries(guest) < bound for _ in range(10))


def test_loads_and_unloads_under_a_storm_with_files_open(guest, size):
    # In rounds, so that a guest that is slow is not taken for one that has hung. The two modes make
    # 1,000 loads between them, or 100 on Arm, whose CPUs take turns on one core of the host.
    before = min(entries(guest), entries(guest))
    pid = guest.start("storm & pingpong 1000000000 & storm")
    for _ in range(size(1, 20 if guest.is_x86 else 2)):
        guest.sh(f"reload {size(3, 25)} {pid} 'pid={pid} mode={guest.mode} max_threads=4096'")
    guest.sh(f"kill -0 {pid}; killall storm pingpong")
    assert falls_below(guest, before + 200)
    guest.load()
    assert guest.count("known 1000", "cycles")["threads"] == 1


def test_commands_and_reads_race_with_forks_execs_and_exits(loaded, size):
    loaded.start("storm")
    for _ in range(size(1, 20)):
        assert int(loaded.sh("racer 50; control remove all")) >= 25
    loaded.sh("await \"grep -qx 'threads 0' $results/status\"")


def test_short_children_that_reuse_pids_are_neither_missed_nor_mixed(loaded, size):
    children = size(1000, 10_000)
    loaded.sh("control add 1 children=0")
    before = min(entries(loaded), entries(loaded))
    # A bystander takes its numbers from the same few, and does a hundred times the work.
    few = "echo 300 >/proc/sys/kernel/ns_last_pid; echo 500 >/proc/sys/kernel/pid_max"
    bystander = "while :; do known 100000; done & echo $! >/tmp/bystander"
    try:
        result = loaded.count(
            f"spawn {children} 5000", "instructions:u", prefix=f"{few}; {bystander}"
        )
    finally:
        loaded.sh("echo 32768 >/proc/sys/kernel/pid_max; kill $(cat /tmp/bystander)")
    rows = [row for row in loaded.threads(result["pid"]) if row["pid"] not in (0, result["pid"])]
    assert result["children"] == children and len({row["pid"] for row in rows}) <= 200
    assert {row["comm"] for row in rows} == {"spawn"}
    # QEMU's Arm counters also advance with other CPUs, so only x86 is exact with several.
    if loaded.is_x86:
        (each,) = {row["instructions:u"] for row in rows}
        assert 10_000 < each < 10_200
    loaded.sh(f"control remove {result['pid']}")
    assert falls_below(loaded, before + children // 5)


def test_a_crowd_of_live_threads_is_counted_and_its_memory_returned(loaded, size):
    threads = size(1000, 10_000) // (4 if loaded.cpu == "armv7" else 1)
    loaded.sh("control add 1 children=0")
    before = min(entries(loaded), entries(loaded))
    pid = loaded.sh(f"""
        rm -f /tmp/ready; held crew {threads} 0 5000 >/tmp/ready
        control add $pid start=exec events=instructions:u; kill -CONT $pid; echo $pid
        until [ -s /tmp/ready ]; do sleep 0.1; done
    """).strip()
    assert loaded.result("status")["threads"] == threads + 2 and entries(loaded) - before > threads
    wait = f"until grep -q exited $results/{pid}; do sleep 0.1; done"
    result = keyed(loaded.sh(f"kill -USR1 {pid}; {wait}; cat $results/{pid}; control remove {pid}"))
    assert (result["valid"], result["threads"]) == ("yes", threads + 1)
    assert result["instructions:u"] > threads * 10_000
    assert falls_below(loaded, before + threads // 5)


@pytest.mark.kernel("debug")
@pytest.mark.boot(append="tests.starved=1")
@pytest.mark.parametrize("operation", ["load", "commands", "fork"])
def test_each_allocation_in_turn_can_fail(guest, operation):
    parameters = f"mode={guest.mode} max_threads=1024" + " pid=1" * (operation == "load")
    out = guest.sh(f"""
        for kind in failslab fail_page_alloc; do
            echo 0 >/sys/kernel/debug/$kind/verbose; echo N >/sys/kernel/debug/$kind/ignore-gfp-wait
        done
        starve {operation} '{parameters}'
    """)
    refused, invalid = map(int, out.split())
    assert refused > 0 and (invalid >= 2 if operation == "fork" else refused > 20)
    guest.sh(f"rmmod pmccount 2>/dev/null || true; {guest.insmod()}")
    assert guest.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
