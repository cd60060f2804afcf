"""Programs in assembly, whose instruction counts are known from their source."""

import re

import pytest
from guest import keyed, known

pytestmark = pytest.mark.on("arm64", "intel", "amd", "armv7")

# In every guest an instruction takes two cycles.
EVENTS = "instructions:u,cycles:u"


def user_counts(result):
    return result["instructions:u"], result["cycles:u"]


def expected(turns):
    return known(turns), 2 * known(turns)


@pytest.mark.quick
def test_a_known_program_gives_its_count(loaded):
    for turns in (1, 1_000_000):
        assert user_counts(loaded.count(f"known {turns}", EVENTS)) == expected(turns)


@pytest.mark.mode("raw")
@pytest.mark.parametrize("period", [999, 100_000])
def test_the_total_is_the_same_for_any_period(guest, period):
    guest.load(f"period={period}")
    # QEMU raises an Arm instruction counter's interrupt late, so only cycles are used to
    # check the number of overflows.
    assert guest.count("known 1000000", "instructions:u")["instructions:u"] == known(1_000_000)
    result = guest.count("known 1000000", "cycles:u")
    assert result["cycles:u"] == 2 * known(1_000_000) and "throttled" not in result
    # The skid between an overflow and its handler is not part of the next period.
    most = 2 * known(1_000_000) // period
    assert 0.95 * most <= result["overflows"] <= most + 1


@pytest.mark.mode("raw")
@pytest.mark.parametrize("period", [1, 100])
def test_a_period_too_short_for_the_handler_is_throttled_and_reported(guest, period):
    guest.load(f"period={period}")
    result = guest.count("known 200000", "cycles,instructions:u")
    assert result["instructions:u"] == known(200_000)
    assert result["throttled"] > period
    assert any("was throttled" in line for line in guest.log())


@pytest.mark.mode("shared")
def test_period_is_said_to_have_no_effect_in_shared_mode(guest):
    guest.load("period=999")
    assert guest.count("known 100000", "instructions:u")["overflows"] == 0
    assert any("no effect in shared mode" in line for line in guest.log())


@pytest.mark.mode("shared")
def test_reading_the_register_agrees_with_perfs_own_callback(guest):
    guest.load("fast_read=0")
    assert user_counts(guest.count("known 1000000", EVENTS)) == expected(1_000_000)


# Enough turns for three wraps of the cycle counter, and one of the instruction counter.
LONG = 650_000_000


@pytest.mark.on("arm64", "armv7", "intel/narrow")
@pytest.mark.usefixtures("undisturbed")
@pytest.mark.short_on("arm64:shared", "armv7:raw", "intel/narrow:raw")
def test_a_thread_runs_through_wraps_of_32_bits_with_no_switch(loaded):
    script = "chrt -f 50 sh -c 'echo $$ >/tmp/pid; "
    script += f"echo add $$ start=exec events={EVENTS} >/dev/pmccount; exec known {LONG}'"
    log = loaded.sh(f"control trace on; {script}; control trace off; cat $results/trace")
    result = loaded.result("$(cat /tmp/pid)")
    assert result["valid"] == "yes"
    assert max(map(int, re.findall(r"instructions:u=(\d+)", log))) > 2**32
    assert user_counts(result) == expected(LONG)
    # Raw mode takes an interrupt every 2^31 events. Shared mode leaves overflows to perf.
    instructions, cycles = expected(LONG)
    # Raw mode uses all 64 bits of arm64's cycle counter.
    interrupts = (instructions >> 31) + (0 if loaded.cpu == "arm64" else cycles >> 31)
    assert result["overflows"] == (interrupts if loaded.mode == "raw" else 0)


@pytest.mark.on("arm64/no-irq", "armv7/no-irq")
@pytest.mark.mode("raw")
@pytest.mark.short_on("arm64/no-irq")
def test_the_tick_carries_wraps_on_a_board_with_no_interrupt(loaded):
    assert user_counts(loaded.count(f"known {LONG}", EVENTS)) == expected(LONG)
    assert "pmccount" not in loaded.sh("sleep 9 & control add $!; cat /proc/interrupts")


@pytest.mark.on("armv7/no-irq")
@pytest.mark.mode("shared")
@pytest.mark.short_on()
def test_the_tick_carries_wraps_where_perf_has_no_interrupt(loaded):
    assert user_counts(loaded.count(f"known {LONG}", EVENTS)) == expected(LONG)


def test_user_and_kernel_add_up_to_the_whole(loaded):
    result = loaded.count("nap 20 1000 100000", "instructions,instructions:u,instructions:k")
    parts = result["instructions:u"] + result["instructions:k"]
    assert min(result["instructions:u"], result["instructions:k"]) > 100_000
    # The counters are read one after another, and the hook does more between the reads at the end
    # of a slice than at its start. That is under 20 instructions a counter.
    assert abs(result["instructions"] - parts) <= 40 * (result["switches"] + 1)


@pytest.mark.portable
def test_a_sleeping_target_gains_nothing_from_a_busy_neighbour(loaded):
    pid = loaded.start("sleep 1000")
    loaded.sh(f"await 'grep -q sleep /proc/{pid}/comm'; await_state {pid} S")
    result = keyed(
        loaded.sh(
            f"control add {pid} events=cycles,instructions; known 3000000; cat $results/{pid}"
        )
    )
    assert (result["cycles"], result["instructions"], result["switches"]) == (0, 0, 0)
    assert (result["state"], result["valid"]) == ("running", "yes")


@pytest.mark.portable
def test_targets_that_share_a_cpu_each_get_their_own_count(loaded):
    out = loaded.sh("""
        held known 30000000; first=$pid
        held known 20000000
        control add $first start=exec events=instructions:u
        control add $pid start=exec events=cycles:u,instructions:u
        kill -CONT $first $pid; wait
        echo $first $pid
    """)
    first, second = map(loaded.result, out.split())
    assert first["instructions:u"] == known(30_000_000) and "cycles:u" not in first
    assert user_counts(second) == expected(20_000_000)
    assert min(first["switches"], second["switches"]) > 0
