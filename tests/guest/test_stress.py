"""Races, crowds and a lack of memory. With --long each is at its full size."""

import re

import pytest
from guest import WITH_CGROUPS, keyed, known
from machine import without_failed_stacks

# Only an x86 guest's CPUs run in parallel, so the short form runs there.
pytestmark = [pytest.mark.boot(smp=4), pytest.mark.short_on("intel")]


@pytest.fixture
def size(pytestconfig):
    """Chooses between a test's short size and its full size."""
    return lambda short, long: long if pytestconfig.getoption("long") else short


HOOKS = (
    "sched_switch",
    "task_newtask",
    "task_rename",
    "sched_process_exec",
    "sched_process_exit",
)


@pytest.fixture
def unpatched(guest, size):
    """At full size on x86, keeps Linux from patching its code when pmccount attaches its hooks.

    QEMU can lose such a patch, as tests/lost-patch shows. Linux patches nothing for a tracepoint's
    third probe, so two idle ftrace instances supply the first two.
    """
    is_needed = guest.is_x86 and size(False, True)
    instances = [f"/sys/kernel/tracing/instances/{n}" for n in (1, 2) if is_needed]
    for folder in instances:
        guest.sh(f"mkdir {folder}; echo 0 >{folder}/tracing_on")
        enabled = guest.sh(f"echo {' '.join(HOOKS)} >{folder}/set_event; cat {folder}/set_event")
        assert len(enabled.split()) == len(HOOKS)
    yield
    for folder in instances if guest.machine.alive else ():
        guest.sh(f"rmdir {folder}")


OBJECTS = "/sys/module/kmallocs/parameters/objects"


def objects(guest):
    """Returns the number of objects that pmccount has allocated and not freed."""
    return int(guest.sh(f"cat {OBJECTS}"))


@pytest.fixture
def audited(guest):
    """A guest with the module loaded, and with kmallocs.ko counting its allocations.

    A target that never ends keeps the hooks and counters in place. Without it, stopping them could
    free what a finished target had left behind.
    """
    guest.sh(
        f"insmod kmallocs.ko; {guest.insmod()}; control add 1 children=0 events=instructions:u"
    )
    return guest


def assert_all_freed(guest, before):
    """Checks that the module returns to `before` objects, and that unloading it leaves none."""
    # Objects are freed after an RCU grace period. Nothing allocates meanwhile, so the count can
    # only fall, and waiting cannot hide a leak.
    freed = f"[ $(cat {OBJECTS}) -gt {before} ] || break"
    guest.sh(f"for _ in $(seq {100 * guest.slowness}); do {freed}; sleep 0.2; done")
    assert objects(guest) <= before
    guest.sh("rmmod pmccount")
    assert objects(guest) == 0


@pytest.mark.usefixtures("unpatched")
@pytest.mark.short_on("intel:shared")
def test_loads_and_unloads_under_a_storm_with_files_open(guest, size):
    # The loads come in rounds, so that a slow guest is not mistaken for a hung one. A load
    # takes about five seconds of a core, and make stress does 50 on each CPU in each mode.
    guest.sh("insmod kmallocs.ko")
    pid = guest.start("storm & pingpong 1000000000 & storm")
    for _ in range(size(1, 2)):
        guest.sh(f"reload {size(3, 25)} {pid} 'pid={pid} mode={guest.mode} max_threads=4096'")
    guest.sh(f"kill -0 {pid}; killall storm pingpong")
    assert objects(guest) == 0
    guest.load()
    assert guest.count("known 1000", "cycles")["threads"] == 1


@pytest.mark.usefixtures("unpatched")
@pytest.mark.short_on("intel:raw")
def test_commands_and_reads_race_with_forks_execs_and_exits(loaded, size):
    loaded.start("storm")
    for _ in range(size(1, 20)):
        assert int(loaded.sh("racer 50; control remove all")) >= 25
    loaded.sh("await \"grep -qx 'threads 0' $results/status\"")


@pytest.mark.on(*WITH_CGROUPS)
@pytest.mark.short_on("intel:shared")
def test_cgroups_programs_regions_pauses_and_members_race_and_leave_nothing(audited, size):
    audited.sh("chgrp 77 /dev/pmccount; chmod 660 /dev/pmccount")
    before, turns = objects(audited), size(3, 100)
    member = "/usr/bin/setpriv --reuid 1000 --regid 77 --clear-groups" * (audited.mode == "shared")
    stat = "pmccount stat -x, -e instructions:u"
    jobs = {
        "regions": f"{member} {stat} regions crowd 2 3",
        "functions": f"{stat} --function stepped functions stepped 3 295 295",
        # The command dies in the middle, so its descriptor's release removes a busy target.
        "killed": f"{member} {stat} sh -c 'regions crowd 2 9 & kill -KILL $PPID; wait' || true",
        "storms": f"{member} {stat} spawn 30 100",
        "cgroups": "mkdir -p a.service/b; inside a.service/b spawn 5 100; "
        "await 'rmdir a.service/b'; rmdir a.service",
        "workloads": "pmccount top --by workload -e instructions:u -b -n 2 -d 0.01",
        # A program is rewritten and replaced while its function is counted.
        "changes": "cat $(which functions) >/tmp/app || true; sleep 0.3; "
        "cp $(which functions) /tmp/new; mv /tmp/new /tmp/app",
        "changed": f"s=0; {stat} --function stepped /tmp/app stepped 3 295 295 || s=$?; echo =$s",
        # Root reads the member's files while their targets end.
        "peeks": "for _ in 1 2 3 4 5; do cat $results/*@* || true; done",
        "pauses": "for name in all $storm; do control pause $name; control resume $name; done",
        "reads": "control reset all; cat $results/all.cgroups $results/all.programs",
    }
    loops = "".join(
        f'(for _ in $(seq {min(turns, 10)}); do {job}; done) >/tmp/{name} 2>&1 & jobs="$jobs $!"\n'
        for name, job in jobs.items()
    )
    storm = audited.start("storm")
    audited.sh(f"cp $(which functions) /tmp/app; control add {storm} regions=1; control add all")
    for _ in range(0, turns, 10):
        audited.sh(f"cd $cgroups; storm={storm}\n{loops}for job in $jobs; do wait $job; done")
        regions, functions, reads = (
            audited.sh(f"cat /tmp/{name}") for name in ("regions", "functions", "reads")
        )
        assert regions.count("12,,region.busy.calls") == min(turns, 10)
        assert functions.count("\n6,,calls,") == min(turns, 10)
        assert not audited.is_x86 or regions.count("1200012,,region.busy") == min(turns, 10)
        for report, status in re.findall(
            r"(.*?)^=(\d+)$", audited.sh("cat /tmp/changed"), re.S | re.M
        ):
            is_right_or_marked = "\n6,,calls," in report or "\n# " in f"\n{report}"
            assert status in ("2", "125", "126") or status == "0" and is_right_or_marked, report
        assert " yes " in reads and " no " not in reads
    audited.sh(f"control remove all; control remove {storm}; killall storm")
    audited.sh("await '! pidof regions'")
    # The engine keeps its hook for markers, its list of probes, and the three objects of its last
    # cut. The manager keeps its list of probed files. The device keeps its list of members, and
    # the quota of one whose threads outlasted their descriptor.
    assert_all_freed(audited, before + 2 + 3 + 1 + 2 * bool(member))


@pytest.mark.short_on("intel:raw")
def test_short_children_that_reuse_pids_are_neither_missed_nor_mixed(audited, size):
    children = size(1000, 10_000)
    before = objects(audited)
    # An untracked process takes its PIDs from the same 200, and does a hundred times the work.
    few = "echo 300 >/proc/sys/kernel/ns_last_pid; echo 500 >/proc/sys/kernel/pid_max"
    bystander = "while :; do known 100000; done & echo $! >/tmp/bystander"
    try:
        result = audited.count(
            f"spawn {children} 5000", "instructions:u", prefix=f"{few}; {bystander}"
        )
    finally:
        audited.sh("echo 32768 >/proc/sys/kernel/pid_max; kill $(cat /tmp/bystander)")
    rows = [row for row in audited.threads(result["pid"]) if row["pid"] not in (0, result["pid"])]
    assert result["children"] == children and len({row["pid"] for row in rows}) <= 200
    assert {row["comm"] for row in rows} == {"spawn"}
    # QEMU's Arm counters also advance with other CPUs, so only x86 is exact with several.
    if audited.is_x86:
        (each,) = {row["instructions:u"] for row in rows}
        assert 10_000 < each < 10_200
    audited.sh(f"control remove {result['pid']}")
    assert_all_freed(audited, before)


def test_a_crowd_of_live_threads_is_counted_and_its_memory_returned(audited, size):
    threads = size(1000, 10_000) // (4 if audited.cpu == "armv7" else 1)
    before = objects(audited)
    pid = audited.sh(f"""
        rm -f /tmp/ready; held crew {threads} 0 5000 >/tmp/ready
        control add $pid start=exec events=instructions:u; kill -CONT $pid; echo $pid
        until [ -s /tmp/ready ]; do sleep 0.1; done
    """).strip()
    assert (
        audited.result("status")["threads"] == threads + 2 and objects(audited) - before > threads
    )
    wait = f"until grep -q exited $results/{pid}; do sleep 0.1; done"
    result = keyed(
        audited.sh(f"kill -USR1 {pid}; {wait}; cat $results/{pid}; control remove {pid}")
    )
    assert (result["valid"], result["threads"]) == ("yes", threads + 1)
    assert result["instructions:u"] > threads * 10_000
    assert_all_freed(audited, before)


def starve(guest, operation, parameters):
    """Returns how often the operation was refused, and how often its result showed a loss."""
    out = guest.sh(f"""
        for kind in failslab fail_page_alloc; do
            echo 0 >/sys/kernel/debug/$kind/verbose; echo N >/sys/kernel/debug/$kind/ignore-gfp-wait
        done
        starve {operation} '{parameters}'
    """)
    guest.machine.check_log(without_failed_stacks(guest.sh("dmesg -c")))
    return map(int, out.split())


@pytest.mark.kernel("debug")
@pytest.mark.boot(append="tests.starved=1")
@pytest.mark.on("intel", "arm64")
@pytest.mark.parametrize("operation", ["load", "fork"])
def test_each_allocation_in_turn_can_fail(guest, operation):
    parameters = f"mode={guest.mode} max_threads=1024" + " pid=1" * (operation == "load")
    refused, invalid = starve(guest, operation, parameters)
    assert refused > 0 and (invalid >= 2 if operation == "fork" else refused > 20)
    guest.sh(f"rmmod pmccount 2>/dev/null || true; {guest.insmod()}")
    assert guest.count("known 1000", "instructions:u")["instructions:u"] == known(1000)


@pytest.mark.kernel("debug")
@pytest.mark.on("intel:shared")
@pytest.mark.boot(append="tests.starved=1")
@pytest.mark.parametrize("operation", ["commands", "marker", "cgroup", "member"])
def test_each_allocation_for_a_command_a_region_a_cgroup_or_a_member_can_fail(guest, operation):
    guest.sh("insmod kmallocs.ko")
    refused, invalid = starve(guest, operation, "mode=shared max_threads=1024")
    assert (invalid if operation in ("marker", "cgroup") else refused) > 0
    assert operation != "commands" or refused > 20
    guest.sh("rmmod pmccount")
    assert objects(guest) == 0
    guest.load()
    assert guest.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
