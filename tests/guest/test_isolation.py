"""CPUs that run no tracked thread are left alone, and a nohz_full CPU gets no tick.

ftrace is the witness. Its events name the function that an interrupt runs, which tells pmccount's
interrupts from the kernel's own however busy the host is.
"""

from collections import Counter

import pytest
from guest import keyed, known, table

ACT = "/sys/module/meddler/parameters/act"
TRACING = "/sys/kernel/tracing"
# Each trace event, and the kind of interrupt that it shows.
KINDS = {
    "hrtimer_expire_entry": "tick",
    "csd_function_entry": "ipi",
    "ipi_send_cpu": "irq_work",
    "irq_handler_entry": "overflow",
    "nmi_handler": "overflow",
}
OURS = r"\[pmccount\]|name=pmccount|name=arm-pmu"


def isolated(test):
    """Boots with CPU 1 isolated. The debug kernel is built without nohz_full."""
    boot = pytest.mark.boot(smp=2, append="nohz_full=1 isolcpus=1")
    return boot(pytest.mark.kernel("", "7.2")(test))


@pytest.fixture
def traced(guest):
    """A guest with the trace events that `interrupts` needs turned on."""
    guest.sh(f"""
        [ -e {TRACING}/trace ] || mount -t tracefs none {TRACING}
        cd {TRACING}; echo 0 >tracing_on
        for event in {" ".join(KINDS)}; do
            for folder in events/*/$event; do [ ! -e $folder ] || echo 1 >$folder/enable; done
        done
    """)
    yield guest
    guest.sh(f"cd {TRACING}; echo 0 >events/enable; echo >trace; echo 1 >tracing_on")


def interrupts(guest, cpu, script):
    """How many interrupts of each kind pmccount causes on a CPU while a script runs."""
    lines = guest.sh(f"""
        echo >{TRACING}/trace; echo 1 >{TRACING}/tracing_on
        {{ {script}
        }} >/dev/null
        echo 0 >{TRACING}/tracing_on
        grep -E '{OURS}' {TRACING}/per_cpu/cpu{cpu}/trace || true
    """).splitlines()
    found = Counter()
    for line in lines:
        (event,) = (event for event in KINDS if f" {event}: " in line)
        # An IPI that is sent to another CPU is no interrupt of this one.
        if event != "ipi_send_cpu" or f" cpu={cpu} " in line:
            found[KINDS[event]] += 1
    return found


def let_counters_overflow(guest, cpu):
    """A script in which an untracked program runs on a CPU, and a 32-bit counter wraps."""
    # Arm's cycles pass at 1 GHz while the guest is idle, and that takes no time on the host.
    return f"taskset {1 << cpu} known 100000; sleep {0.5 if guest.is_x86 else 5}"


def start_spinning(guest, cpu, options="events=cycles:u"):
    """Starts a target that stays in user mode on a CPU, and gives its PID."""
    pid = guest.start(f"taskset {1 << cpu} known 4000000000")
    guest.sh(f"await_name {pid} known; control add {pid} {options}")
    return pid


def stop_and_await_parking(guest, pid, cpu):
    """Stops a target, and waits until its CPU goes three tick intervals with no interrupt."""
    guest.sh(f"kill -STOP {pid}; await_state {pid} T")
    assert any(not interrupts(guest, cpu, "usleep 300000") for _ in range(20))


def final_result(guest, pid):
    guest.sh(f"kill -KILL {pid}; await '! [ -e /proc/{pid}/exe ]'")
    guest.sh(f"await 'grep -q exited $results/{pid}'")
    return guest.result(pid)


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.parametrize("period", [0, 999])
@pytest.mark.short_on("intel")
def test_an_isolated_cpu_takes_no_interrupt_while_the_target_is_elsewhere(traced, period):
    traced.load(f"period={period}")
    # An idle Arm CPU wraps only a counter that includes the kernel.
    events = "events=cycles:u" if period else "events=cycles"
    add = f"held known 1000000; echo $pid >/tmp/pid; control add $pid start=exec {events}"
    # Starting a counter does interrupt every CPU, which shows that the trace can see it.
    assert interrupts(traced, 1, f"{add}; control add 1 {events}")["ipi"] > 0
    pid = int(traced.sh("cat /tmp/pid"))
    life = f"""
        {let_counters_overflow(traced, 1)}
        cat $results/{pid}; kill -CONT {pid}; cat $results/{pid}
        await 'grep -q exited $results/{pid}'
    """
    assert interrupts(traced, 1, life) == {}
    assert traced.result(pid)["valid"] == "yes"


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("intel")
def test_stat_with_intervals_leaves_an_isolated_cpu_alone(traced):
    traced.load()
    # The first target starts the counter, so `stat` has only its own threads to attach to.
    pid = traced.sh("control add 1 children=0 events=cycles; held true; echo $pid").strip()
    stat = "pmccount stat -I 20 -x, -o /tmp/intervals -e cycles"
    assert interrupts(traced, 1, f"{stat} sleep 0.2") == {}
    # Attaching to a process interrupts every CPU once, and the intervals add nothing to that.
    assert interrupts(traced, 1, f"{stat} -p {pid} -- sleep 0.2") == {"ipi": 1}
    assert traced.sh("cat /tmp/intervals").count("cycles") > 1


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("intel")
def test_an_ordinary_cpu_ticks_only_while_it_runs_the_target(traced):
    traced.load()
    pid = start_spinning(traced, 0)
    assert interrupts(traced, 0, "usleep 300000")["tick"] > 0
    stop_and_await_parking(traced, pid, 0)
    assert interrupts(traced, 0, let_counters_overflow(traced, 0)) == {}
    again = interrupts(traced, 0, f"kill -CONT {pid}; usleep 300000; usleep 300000")
    assert again["irq_work"] > 0 and again["tick"] > 0
    assert final_result(traced, pid)["valid"] == "yes"


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("arm64:raw", "intel")
def test_a_nohz_full_cpu_that_runs_the_target_takes_only_overflows(traced):
    traced.load()
    pid = start_spinning(traced, 1)
    # Raw mode uses all 64 bits of Arm's cycle counter, and perf on this core uses 32.
    is_narrow = not traced.is_x86 and traced.mode == "shared"
    # On Arm this is long enough for an overflow, after far more than half a second with no check.
    running = interrupts(traced, 1, f"sleep {1 if traced.is_x86 else 4.5}")
    # Two IPIs find out how soon a 32-bit counter's overflow is due. After them, there are no more.
    if is_narrow:
        assert running.pop("ipi", 0) <= 2
        assert set(interrupts(traced, 1, "sleep 2.5")) == {"overflow"}
    assert set(running) == ({"overflow"} if is_narrow else set())
    assert final_result(traced, pid)["valid"] == "yes"


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("intel")
def test_a_nohz_full_cpu_is_parked_by_one_ipi_after_the_target_has_left(traced):
    traced.load("period=1000000")
    pid = start_spinning(traced, 1, "events=cycles")
    leaving = f"""
        kill -STOP {pid}; await_state {pid} T
        await "grep -q 'csd_function_entry.*pmccount' {TRACING}/per_cpu/cpu1/trace"
        sleep 0.5
    """
    left = interrupts(traced, 1, leaving)
    assert (left["ipi"], left["tick"]) == (1, 0)
    assert interrupts(traced, 1, let_counters_overflow(traced, 1)) == {}


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("intel")
def test_counting_all_tasks_gives_an_idle_nohz_full_cpu_no_tick(traced):
    traced.load()
    traced.sh("control add all events=cycles")
    idling = interrupts(traced, 1, f"sleep {0.5 if traced.is_x86 else 5}")
    assert idling.pop("ipi", 0) <= (0 if traced.is_x86 else 2) and set(idling) <= {"overflow"}
    rows = {row["pid"]: row for row in table(traced.read("all"))}
    assert traced.result("status")["valid"] == "yes"
    # Each of the two Arm CPUs has been idle through a wrap, at a cycle a nanosecond.
    assert traced.is_x86 or rows["idle"]["cycles"] > 2 * 4_900_000_000


@pytest.mark.on("arm64", "intel", "armv7")
@pytest.mark.parametrize("period", [0, 100_000])
@pytest.mark.short_on("intel")
def test_counts_are_exact_across_parking_and_the_wraps_meanwhile(guest, period):
    guest.load(f"period={period}")
    turns = 20_000_000
    # An Arm cycle counter is in the bottom half of its range after 3 s, and in the top after 5.
    pauses = "0.3 0.3" if guest.is_x86 else "3 5"
    result = guest.sh(f"""
        held known {turns}; renice -n 19 -p $pid
        control add $pid start=exec events=cycles:u,instructions:u,cycles
        for pause in {pauses}; do
            sleep 0.3; known 1000000; sleep $pause
            kill -CONT $pid; await_name $pid known; kill -STOP $pid
        done
        finish $pid; cat $results/$pid
    """)
    result = keyed(result)
    assert result["valid"] == "yes"
    assert (result["cycles:u"], result["instructions:u"]) == (2 * known(turns), known(turns))
    assert 0 < result["cycles"] - result["cycles:u"] < known(turns) * guest.slowness


@pytest.mark.on("arm64")
def test_idle_states_that_reset_the_pmu_do_not_keep_a_cpu_active(traced):
    traced.sh("insmod meddler.ko")
    traced.load("events=cycles")
    traced.sh("held true; control add $pid")
    dozing = f"for _ in $(seq 10); do echo doze >{ACT}; usleep 50000; done"
    traced.sh(dozing)
    assert interrupts(traced, 0, dozing)["tick"] == 0


@pytest.fixture
def meddled(traced):
    """A guest with the meddler loaded. The registers of CPU 1 are reset afterwards."""
    traced.sh("insmod meddler.ko")
    traced.load()
    yield traced
    traced.sh(f"rmmod pmccount; taskset 2 sh -c 'echo reset >{ACT}'")


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("arm64:raw", "intel")
def test_a_write_to_a_parked_cpu_is_found_when_the_target_comes(meddled):
    result = meddled.sh(f"""
        held taskset 2 known 1000; control add $pid start=exec events=cycles,instructions:u
        taskset 2 sh -c 'echo selector >{ACT}'
        finish $pid; cat $results/$pid
    """)
    assert "of CPU 1 was reset or written by someone else" in keyed(result)["reason"]


@isolated
@pytest.mark.on("arm64", "intel")
@pytest.mark.short_on("arm64:raw", "intel")
def test_a_write_is_found_before_a_nohz_full_cpu_is_parked(meddled):
    # The target zeroes the counters of CPU 1 and leaves, so its end does not check that CPU.
    moves = f"echo counter >{ACT}; taskset -p 1 $$ >/dev/null; sleep 1"
    result = meddled.sh(f"""
        counted events=cycles taskset 2 sh -c '{moves}'; cat $results/$(cat /tmp/pid)
    """)
    assert "of CPU 1 was reset or written by someone else" in keyed(result)["reason"]


@isolated
@pytest.mark.on("arm64")
@pytest.mark.short_on()
def test_a_stall_of_a_nohz_full_cpu_makes_the_result_invalid(meddled):
    result = meddled.sh(f"""
        counted events=cycles taskset 2 sh -c 'echo stall >{ACT}'; cat $results/$(cat /tmp/pid)
    """)
    assert keyed(result)["reason"].startswith("CPU 1 was held up for so long")


@isolated
@pytest.mark.on("arm64")
@pytest.mark.short_on("arm64:raw")
def test_an_overflow_interrupt_that_never_comes_gives_no_wrong_count(guest):
    # QEMU raises an event counter's interrupt only when something else interrupts the CPU.
    turns = 2**32 // 10 + 1
    guest.load()
    script = f"taskset -p 2 $$ >/dev/null; counted events=instructions:u known {turns}"
    result = keyed(guest.sh(f"{script}; cat $results/$(cat /tmp/pid)"))
    assert "wrapped twice" in result.get("reason", "") or result["instructions:u"] >= known(turns)
