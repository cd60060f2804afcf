"""pmccount against `perf stat`: on one run in shared mode, and on two in raw mode."""

import pytest
from guest import perf_counts

EVENTS = "instructions:u,cycles"
TEXT = "for _ in 1 2 3; do cat LICENSE /usr/bin/gzip; done >/tmp/text"
PIPELINE = "/usr/bin/sh -c 'cat /tmp/text | tr a-z A-Z | /usr/bin/gzip | wc -c'"


def least(runs):
    return {key: min(run[key] for run in runs) for key in runs[0] if isinstance(runs[0][key], int)}


def typical_run(guest, command):
    """The middle one of three, since an interrupt can fall between the tools' starts or ends."""
    runs = [guest.count_beside_perf(command, EVENTS) for _ in range(3)]
    return sorted(runs, key=lambda run: run[0]["cycles"] - run[1]["cycles"])[1]


def assert_tools_agree(loaded, reference, command, cycles=0.01, launcher=""):
    """Gives pmccount's result. `cycles` is how closely they are to agree in those."""
    if loaded.mode == "shared":
        ours, perf = typical_run(loaded, command)
        assert_agree(ours, perf, cycles)
        return ours
    # The loader's work depends on where its libraries land.
    for guest in (loaded, reference):
        guest.sh("echo 0 >/proc/sys/kernel/randomize_va_space")
    # An x86 guest's ticks follow the host's clock, and an Arm one counts its other CPUs' work. On
    # the debug kernel those swamp the rest, so even perf's own runs have only user mode in common.
    is_noisy = loaded.is_debug and (loaded.is_x86 or loaded.machine.boot.smp > 1)
    check = assert_user_mode_agrees if is_noisy else assert_agree
    # Two runs meet different interrupts, the more so on a busy host. Those only ever add, so the
    # runs go on until each tool has had a quiet one.
    ours, perf = [], []
    while True:
        ours.append(loaded.count_beside_perf(command, EVENTS, launcher)[0])
        perf.append(reference.perf(f"--pre true {command}", EVENTS, launcher))
        try:
            check(least(ours), least(perf), cycles)
            return least(ours)
        except AssertionError:
            if len(ours) == 24:
                raise


def assert_user_mode_agrees(ours, perf, _cycles=None):
    assert ours["instructions:u"] == pytest.approx(perf["instructions:u"], rel=0.0001)


def assert_agree(ours, perf, cycles=0.01, switch_cost=0):
    assert_user_mode_agrees(ours, perf)
    assert ours["cycles"] - switch_cost * ours["switches"] == pytest.approx(
        perf["cycles"], rel=cycles
    )


@pytest.mark.parametrize(
    "command",
    ["known 3000000", "/usr/bin/gzip -c /tmp/text", PIPELINE],
    ids=["loop", "gzip", "pipeline"],
)
def test_a_program_agrees(loaded, reference, command):
    loaded.sh(TEXT)
    reference.sh(TEXT)
    assert_tools_agree(loaded, reference, command)


def test_a_tiny_program_agrees(loaded, reference):
    ours = assert_tools_agree(loaded, reference, "tiny", cycles=0.05)
    # Nearly all of it is the kernel's, which is what a count of user mode alone leaves out.
    assert ours["cycles"] > 10 * ours["instructions:u"]


@pytest.mark.boot(smp=4)
def test_eight_threads_on_four_cpus_agree(loaded, reference):
    if loaded.is_x86 or loaded.mode == "shared":
        assert_tools_agree(loaded, reference, "threads 8 10000000")
    elif loaded.cpu == "arm64":
        # With a shorter gap, one thread is still moving to its CPU as the next starts.
        assert_tools_agree(loaded, reference, "relay 8 400000 5000")
    else:
        # With a longer gap, pmccount's first check of the other CPUs falls in a spin. perf is kept
        # to the first thread's CPU, or what it does meanwhile would be counted too.
        assert_tools_agree(loaded, reference, "relay 8 400000 1000", launcher="taskset 1")


@pytest.mark.mode("shared")
def test_with_frequent_switches_the_difference_is_a_constant_for_each(loaded):
    def excess(naps):
        ours, perf = typical_run(loaded, f"nap {naps} {100 * loaded.slowness} 1")
        return ours["cycles"] - perf["cycles"], ours["switches"]

    (few, few_switches), (many, many_switches) = excess(100), excess(600)
    switch_cost = (many - few) / (many_switches - few_switches)
    naps = f"nap 2000 {200 * loaded.slowness} 1000"
    assert_agree(*loaded.count_beside_perf(naps, EVENTS), switch_cost=switch_cost)


@pytest.mark.mode("shared")
def test_switches_are_as_perf_counts_them(loaded):
    add = "echo $PPID >/tmp/pid; echo add $PPID start=exec >/dev/pmccount"
    # perf starts just before pmccount and stops just after, so nothing may preempt the ends.
    stat = f"chrt -f 1 perf stat -x, -e context-switches --pre '{add}'"
    perf = perf_counts(loaded.sh(f"{stat} pingpong 600 2>&1"))
    assert loaded.result("$(cat /tmp/pid)")["switches"] == perf["context-switches"] >= 1000


@pytest.mark.mode("shared")
def test_the_demo_shows_both_tools(guest):
    shown = guest.sh("./demo")
    assert "They agree" in shown
    rows = [line.split() for line in shown.splitlines() if line.endswith("%")]
    assert [row[0] for row in rows] == ["cycles", "instructions:u"]
    ours, perf = ({row[0]: int(row[column]) for row in rows} for column in (1, 2))
    assert_agree(ours | {"switches": 0}, perf)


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
