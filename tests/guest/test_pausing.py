"""`pause` and `resume`, single threads, `details=1`, `events=none` and `all.cpus`."""

import pytest
from guest import TICKLESS, keyed, known, perf_counts, table

pytestmark = [pytest.mark.mode("shared"), pytest.mark.portable]

USAGE = ("clock", "page-faults", "major-faults")


def count_phases(guest, name, outside, inside):
    """Runs `phases`, which resumes and pauses the target `name`. Returns the target's file."""
    return guest.sh(f"""
        exec 3<>/dev/pmccount 4<&3
        taskset 1 sh -c 'echo {name} >/tmp/name
            echo add {name} start=paused details=1 events=instructions:u >/dev/pmccount
            exec phases "resume {name}" "pause {name}" {outside} {inside}'
        cat $results/$(cat /tmp/name)
    """)


@pytest.mark.mode("raw", "shared")
def test_only_the_work_between_a_resume_and_a_pause_is_counted(loaded):
    def count(outside, inside):
        result = keyed(count_phases(loaded, "$$", outside, inside))
        rows = loaded.threads(result["pid"])
        assert result["valid"] == "yes" and len(rows) == 7
        for key in ("instructions:u", *USAGE):
            assert sum(row[key] for row in rows) == result[key]
        return result

    short, idle, busy = count(1, 100_000), count(1_000_000, 100_000), count(1, 300_000)
    assert idle["instructions:u"] == short["instructions:u"]
    # Two processes spin in each of two rounds, and a turn is two instructions.
    assert busy["instructions:u"] - short["instructions:u"] == 8 * 200_000
    # An x86 guest's clock is the host's. On Arm, the work outside takes 32 ms.
    assert loaded.is_x86 or idle["clock"] < short["clock"] + 1_000_000 * loaded.slowness


@pytest.mark.on("arm64", "intel")
def test_a_paused_all_stands_still_and_still_adds_up(loaded):
    def total_of(text):
        *rows, total = (row["instructions:u"] for row in table(text))
        assert sum(rows) == total
        return total

    total = total_of(count_phases(loaded, "all", 3_000_000, 1_000_000))
    assert 8_000_000 < total < 8_500_000
    (cpu,) = table(loaded.read("all.cpus"))
    assert total_of(loaded.read("all")) == total == cpu["instructions:u"]
    loaded.sh("control pause all; control reset all; known 1000")
    assert total_of(loaded.read("all")) == table(loaded.read("all.cpus"))[0]["clock"] == 0


@pytest.mark.on("intel/alder-lake")
@pytest.mark.boot(smp=2)
def test_a_pause_keeps_the_kinds_of_core_apart(loaded):
    pid = loaded.sh("""
        held known 20000000000; taskset -p 1 $pid >/dev/null; control add $pid events=instructions:u
        kill -CONT $pid; await "! grep -qx 'instructions:u 0' $results/$pid"; control pause $pid
        echo $pid
    """).strip()
    paused = table(loaded.read(f"{pid}.cores"))
    assert loaded.result(pid)["state"] == "paused" and paused[1]["instructions:u"] == 0
    loaded.sh(f"taskset -p 2 {pid}; usleep 50000; control resume {pid}; usleep 50000; kill {pid}")
    big, small = table(loaded.read(f"{pid}.cores"))
    assert big == paused[0] and small["instructions:u"] > 0


@pytest.mark.on("arm64", "intel")
def test_one_thread_is_counted_alone_or_with_what_it_creates(loaded):
    def count(which, options):
        script = f"""
            rm -f /tmp/tid; crew 2 3 1000000 >/tmp/tid & pid=$!
            await '[ -s /tmp/tid ]'; tid=$(cat /tmp/tid)
            control add {which} threads=0 events=instructions:u {options}
            kill -USR1 $pid; wait; cat $results/{which}
        """
        result = keyed(loaded.sh(script))
        return result["threads"], result["instructions:u"] // 1_000_000, result["state"]

    assert count("$tid", "") == (1, 2, "exited")
    assert count("$pid", "") == (1, 0, "exited")
    assert count("$pid", "children=1") == (4, 6, "exited")


@pytest.mark.on("arm64", "armv7", "intel")
@pytest.mark.parametrize("command", ["known 3000000", "nap 50 1000 100000", "spawn 20 100000"])
def test_the_software_counts_agree_with_perfs_on_the_same_run(loaded, command):
    loaded.load_tickless()
    add = "echo $PPID >/tmp/pid; echo add $PPID start=exec events=none details=1 >/dev/pmccount"
    stat = f"{TICKLESS} perf stat -x, -e task-clock,faults,major-faults,cs --pre '{add}'"
    text = loaded.sh(f"{stat} {command} 2>&1")
    perf, ours = perf_counts(text), loaded.result("$(cat /tmp/pid)")
    print(perf, ours)
    assert (ours["valid"], ours["switches"]) == ("yes", perf["cs"])
    assert (ours["page-faults"], ours["major-faults"]) == (perf["faults"], perf["major-faults"])
    # The two clocks start and stop at different points of each switch and exit.
    # That has no fixed size in an x86 guest, whose clock is the host's, and
    # on the debug kernel it is mostly the kernel's own checks. The next test holds the clock there.
    slices = ours["switches"] + ours["children"] + 1
    difference = ours["clock"] - int(text.split(",")[3])
    assert loaded.is_x86 or loaded.is_debug or abs(difference) < 20_000 * slices


@pytest.mark.on("arm64", "armv7", "intel")
def test_the_clock_is_the_schedulers_to_the_nanosecond(loaded):
    # A task shows as stopped a little before it leaves its CPU. `syscall` tells when it has left.
    text = loaded.sh("""
        runtime() {
            await_state $pid T; await "! grep -q running /proc/$pid/syscall"
            sed -n 's/^se.sum_exec_runtime *: *//p' /proc/$pid/sched | tr -d .
        }
        held nap 1000000 1000 100000; runtime
        control add $pid events=none details=1; kill -CONT $pid
        await "grep -q '^switches ..' $results/$pid"; kill -STOP $pid; runtime
        echo $pid
    """)
    before, after, pid = map(int, text.split())
    assert loaded.result(pid)["clock"] == after - before > 0


@pytest.mark.on("intel")
def test_no_events_take_no_counter(loaded):
    loaded.sh("control add 1 events=none details=1")
    assert loaded.result(1)["clock"] == 0 and "slot0" not in loaded.result("status")


@pytest.mark.on("intel")
@pytest.mark.boot(smp=4)
def test_each_cpu_has_its_own_row(loaded):
    def rows():
        return {row["cpu"]: row for row in table(loaded.read("all.cpus"))}

    loaded.sh("""
        taskset -p 1 $$ >/dev/null; control add all events=instructions:u
        taskset 4 known 5000000; taskset 8 nap 100 100 1; taskset 1 wander 40 1; control pause all
    """)
    cpus, total = rows(), table(loaded.read("all"))[-1]
    assert known(5_000_000) < cpus[2]["instructions:u"] < known(5_200_000)
    assert cpus[3]["switches"] >= 200 and min(row["migrations"] for row in cpus.values()) >= 10
    assert sum(row["instructions:u"] for row in cpus.values()) == total["instructions:u"]
    assert cpus[0]["page-faults"] > cpus[1]["page-faults"]
    loaded.sh("echo 0 >/sys/devices/system/cpu/cpu3/online")
    assert rows()[3] == cpus[3] | {"page-faults": "-", "major-faults": "-"}
