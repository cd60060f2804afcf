"""pmccount against `perf stat`.

In shared mode both tools count one run. In raw mode perf cannot count at the same time, so each
tool counts a run of its own, and the two runs are made alike: see `make_runs_repeatable`.
"""

import pytest
from guest import CYCLES_PER_INSTRUCTION, TICKLESS, keyed, perf_counts

pytestmark = pytest.mark.on("arm64", "intel", "amd", "armv7")

EVENTS = "instructions:u,cycles"
MAKE_TEXT = "for _ in 1 2 3; do cat LICENSE /usr/bin/gzip; done >/tmp/text"
PIPELINE = "pipeline cat /tmp/text : tr a-z A-Z : /usr/bin/gzip : wc -c"
# Instructions that each tool adds to a switch, from docs/internals/performance.md. For perf
# this is the smaller of the two guests' figures, and for pmccount's shared mode the larger.
PERF_SWITCH_COST = 1406
PMCCOUNT_SWITCH_COST = 116
# The tools start and stop counting a task at slightly different points, about 10,000 cycles in all.
CYCLES_AT_THE_ENDS = 20_000
# perf counts the rest of pmccount's exit hook. The debug kernel records a stack trace for each
# object freed there, and for each work item that is queued, which came to 528,000 cycles.
CYCLES_OF_A_DEBUG_EXIT = 600_000
# What a timer interrupt and its softirqs can add, if they come between those points.
CYCLES_OF_AN_INTERRUPT = 100_000
# Work that the kernel does only now and then, such as refilling a slab, can add 300,000 to one run.
CYCLES_BETWEEN_RUNS = 400_000


def make_runs_repeatable(guest):
    """Removes the causes for which two runs of a program under TICKLESS would count differently."""
    guest.load_tickless()
    # The dynamic loader's work depends on where the libraries are mapped.
    guest.sh("echo 0 >/proc/sys/kernel/randomize_va_space")
    guest.wait_for_entropy()


def count_with_both(loaded, reference, command, launcher=""):
    """Returns pmccount's result for `command` and perf's counts, from one attempt."""
    if loaded.mode == "shared":
        return loaded.count_beside_perf(command, EVENTS, launcher)
    for guest in {loaded, reference}:
        make_runs_repeatable(guest)
    ours, _ = loaded.count_beside_perf(command, EVENTS, TICKLESS)
    return ours, reference.perf(f"--pre true {command}", EVENTS, TICKLESS)


def explained_cycles(guest, result):
    """The most by which the tools' cycles can differ on one CPU with no timer interrupts.

    No part of this grows with the length of the run, or with the load on the host.
    """
    tasks = result["threads"] + result["children"]
    cycles = CYCLES_AT_THE_ENDS * tasks
    cycles += CYCLES_PER_INSTRUCTION * PERF_SWITCH_COST * result["switches"]
    if guest.mode == "raw":
        cycles += CYCLES_BETWEEN_RUNS
    return cycles * guest.slowness + CYCLES_OF_A_DEBUG_EXIT * tasks * guest.is_debug


def assert_agree(guest, ours, perf, cycles_within):
    assert ours["instructions:u"] == perf["instructions:u"]
    # The debug kernel's own work differs widely between two runs, as lockdep's tables fill up and
    # KASAN's quarantine drains.
    if guest.mode == "shared" or not guest.is_debug:
        assert abs(ours["cycles"] - perf["cycles"]) <= cycles_within


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("known 10000000", id="loop", marks=pytest.mark.quick),
        pytest.param("/usr/bin/gzip -c /tmp/text", id="gzip", marks=pytest.mark.short_on()),
        pytest.param(PIPELINE, id="pipeline"),
    ],
)
def test_a_program_agrees(loaded, reference, command):
    for guest in {loaded, reference}:
        guest.sh(MAKE_TEXT)
    loaded.load_tickless()
    ours, perf = count_with_both(loaded, reference, command, TICKLESS)
    assert_agree(loaded, ours, perf, explained_cycles(loaded, ours))


@pytest.mark.short_on("arm64:shared", "intel")
def test_a_tiny_program_agrees(loaded, reference):
    # An interrupt between the two tools' starts is counted by only one, and here that would show.
    loaded.load_tickless()
    # Work that the kernel does only now and then can add a tenth to so short a run. When the tools
    # count different runs, the cycles of five runs are therefore added up.
    count = 1 if loaded.mode == "shared" else 5
    runs = [count_with_both(loaded, reference, "tiny", TICKLESS) for _ in range(count)]
    assert all(ours["instructions:u"] == perf["instructions:u"] for ours, perf in runs)
    ours, perf = (
        {event: sum(run[tool][event] for run in runs) for event in EVENTS.split(",")}
        for tool in (0, 1)
    )
    share = 0.01 if loaded.mode == "shared" else 0.05
    within = min(share * perf["cycles"], sum(explained_cycles(loaded, run[0]) for run in runs))
    assert_agree(loaded, ours, perf, within)
    # Even on a small kernel, most cycles are the kernel's. An instruction takes two.
    assert ours["cycles"] > 2 * 2 * ours["instructions:u"]


@pytest.mark.boot(smp=4)
@pytest.mark.short_on("arm64:shared", "intel")
def test_eight_threads_on_four_cpus_agree(loaded, reference):
    if loaded.is_x86 or loaded.mode == "shared":
        ours, perf = count_with_both(loaded, reference, "unjoined 8 10000000")
        # A CPU can spin for as long as the host holds up another, where only one tool counts it.
        assert_agree(loaded, ours, perf, 0.01 * perf["cycles"])
        return
    # QEMU's Arm counters also advance with the other CPUs' work, which no two runs have in common.
    # The threads take turns, which leaves only the kernel's background work, but not equality.
    # Kernel mode is left out: there two runs under perf alone differ by a quarter.
    ours, perf = count_with_both(loaded, reference, "relay 8 4000000 5000")
    assert ours["instructions:u"] >= 8 * 2 * 4_000_000
    if not loaded.is_debug:
        assert ours["instructions:u"] == pytest.approx(perf["instructions:u"], rel=0.01)


@pytest.mark.mode("shared")
def test_with_frequent_switches_the_difference_is_a_small_constant_for_each(loaded):
    def excess_per_switch(naps, microseconds, turns):
        command = f"nap {naps} {microseconds * loaded.slowness} {turns}"
        ours, perf = loaded.count_beside_perf(command, EVENTS)
        assert ours["instructions:u"] == perf["instructions:u"]
        excess = (ours["cycles"] - perf["cycles"]) / ours["switches"]
        return excess, perf["cycles"] / ours["switches"]

    (idle, _), (busy, cycles_per_nap) = (
        excess_per_switch(1000, 100, turns=1),
        excess_per_switch(1000, 200, turns=2000),
    )
    # pmccount counts the part of a switch during which perf has stopped its counters. That is less
    # than the work that perf adds to the switch.
    for excess in (idle, busy):
        assert 0 < excess < CYCLES_PER_INSTRUCTION * PERF_SWITCH_COST * loaded.slowness
    assert abs(busy - idle) < 0.01 * cycles_per_nap


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("shared")
@pytest.mark.kernel("")
def test_with_frequent_switches_a_bpf_program_at_the_same_tracepoint_agrees(loaded):
    # The program is stopped while either tool starts or ends, so both see the same slices.
    out = loaded.sh("""
        held nap 1000000000 200 1
        control add $pid events=cycles
        bpf-counters 1 $pid 1 sh -c '
            . ./prelude.sh
            kill -CONT $0; await "grep -qE ^switches.[0-9]{4} $results/$0"
            kill -STOP $0; await_state $0 T' $pid
        cat $results/$pid
    """)
    bpf, _, result = out.partition("\n")
    ours = keyed(result)
    assert ours["valid"] == "yes" and ours["switches"] >= 1000
    # Both read a running counter at sched_switch. The distance between the two reads differs at a
    # slice's start and end only by the path that pmccount's probe takes.
    bound = CYCLES_PER_INSTRUCTION * PMCCOUNT_SWITCH_COST * ours["switches"]
    assert abs(ours["cycles"] - int(bpf)) <= bound


@pytest.mark.mode("shared")
@pytest.mark.usefixtures("undisturbed")
def test_switches_are_as_perf_counts_them(loaded):
    add = "echo $PPID >/tmp/pid; echo add $PPID start=exec >/dev/pmccount"
    # perf starts just before pmccount and stops just after, so nothing may preempt the ends.
    stat = f"chrt -f 99 perf stat -x, -e context-switches --pre '{add}'"
    perf = perf_counts(loaded.sh(f"{stat} pingpong 600 2>&1"))
    assert loaded.result("$(cat /tmp/pid)")["switches"] == perf["context-switches"] >= 1000


@pytest.mark.mode("shared")
@pytest.mark.short_on()
def test_the_demo_shows_both_tools(guest):
    shown = guest.sh("./demo shared")
    assert "They agree" in shown and "mode=" not in shown and "\nmode shared\nvalid yes\n" in shown
    rows = [line.split() for line in shown.splitlines() if line.endswith("%")]
    assert [row[0] for row in rows] == ["cycles", "instructions:u"]
    ours, perf = ({row[0]: int(row[column]) for row in rows} for column in (1, 2))
    interrupts = 2 * CYCLES_OF_AN_INTERRUPT * guest.slowness
    assert_agree(guest, ours, perf, explained_cycles(guest, keyed(shown)) + interrupts)


@pytest.mark.mode("raw")
@pytest.mark.not_on_debug
def test_the_demo_shows_raw_modes_registers_and_overflows(guest):
    shown = guest.sh("./demo raw")
    registers = {"intel": ["IA32_PERFEVTSEL0", "IA32_PMC0"], "amd": ["PERF_CTL0", "PERF_CTR0"]}
    listed = [line.split()[1] for line in shown.splitlines() if line.startswith("cpu0 ")]
    assert sorted(listed) == registers.get(guest.cpu, ["PMCCFILTR", "PMCCNTR"])
    result = keyed(shown)
    assert (result["comm"], result["mode"], result["valid"]) == ("gzip", "raw", "yes")
    # Each switch can move one overflow to or from another task.
    periods = result["cycles"] / 1_000_000
    assert periods > 100 and abs(result["overflows"] - periods) <= result["switches"] + 2


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("shared")
@pytest.mark.kernel("")
def test_the_benchmarks_bpf_program_really_counts(guest):
    counts = guest.sh("""
        held known 1000000
        bpf-counters 3 $pid 1 sh -c "kill -CONT $pid
            while [ -e /proc/$pid/exe ]; do sleep 0.1; done"
    """)
    assert int(counts.split()[2]) == pytest.approx(10_000_058, abs=20_000)
