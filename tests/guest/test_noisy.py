"""On a CPU whose counts vary, no check fails at random, and none misses a planted fault."""

import json

import pytest
from guest import ACT, known
from test_command_compare import compare, install_perf_that_edits
from test_command_others import verdicts
from test_regions import figures

pytestmark = [pytest.mark.on("intel/noisy"), pytest.mark.mode("shared")]


def gate(guest, arguments):
    return guest.run(f"pmccount bench --json {arguments}")


def test_perf_sees_the_same_noise(loaded):
    events = ["instructions:u", "cycles:u"]
    runs = [loaded.count_beside_perf("known 3000000", ",".join(events)) for _ in range(4)]
    assert all(ours[event] == perf[event] for ours, perf in runs for event in events)
    # Its one page of code takes a fault, and the timer interrupts it.
    assert all(0 < perf["instructions:u"] - known(3_000_000) < 2000 for _, perf in runs)
    cycles = {perf["cycles:u"] / known(3_000_000) for _, perf in runs}
    assert len(cycles) == 4 and all(2 < each < 2.05 for each in cycles)


def test_noise_fails_no_gate_and_hides_no_rise(loaded):
    loaded.sh("pmccount bench --save /tmp/base 'known 300000'")
    against = "--baseline /tmp/base --fail-over 0"
    assert [gate(loaded, f"{against} 'known 300000'").status for _ in range(3)] == [0] * 3
    # A hundredth of a percent.
    assert gate(loaded, f"{against} 'known 300030'").status == 1


def test_cycles_are_gated_only_by_a_limit_that_is_above_their_noise(loaded):
    def outcome(limit, turns):
        return gate(loaded, f"-e cycles:u --fail-over {limit} 'known 100000' 'known {turns}'")

    assert [outcome(5, turns).status for turns in (100_000, 110_000)] == [0, 1]
    # The second command does twice the limit more, which noise could hide.
    too_fine = outcome(0.001, 100_002)
    assert too_fine.status == 125 and "too noisy" in too_fine.err
    assert json.loads(too_fine.out)["passed"] is False


def test_a_small_function_is_gated_to_a_few_instructions(loaded):
    def status(turns):
        commands = f"'exits looping 500' 'exits looping {turns}'"
        return gate(loaded, f"--fail-over 0 --gate-parts --function looping {commands}").status

    assert [status(500), status(500), status(505)] == [0, 0, 1]


def test_a_span_gains_no_more_than_its_interrupts_and_faults(loaded):
    report = figures(loaded, "regions known")
    assert 100 <= report["region.inner.instructions:u.min"] <= 102
    report = figures(loaded, f"--function stepped functions stepped 1 {'295 ' * 10}")
    assert report["instructions:u.min"] == 592 and report["instructions:u.max"] < 600


def test_compare_agrees_on_a_program_that_switches_a_lot_and_sees_a_planted_error(loaded):
    assert compare(loaded, "nap 1000 100 1")["agree"]
    install_perf_that_edits(
        loaded, """awk -F ';' -v OFS=';' '$1 > 1000 { $1 = int($1 * 0.98) } 1'"""
    )
    assert not compare(loaded, "-e cycles:u known 900000", "PATH=/tmp/bin:$PATH", status=1)["agree"]


def test_selftest_passes(loaded):
    found = verdicts(loaded.sh("pmccount selftest"))
    assert found.pop("shared overflow") == "skip" and list(found.values()) == ["ok"] * 13


@pytest.mark.short_on()
def test_selftest_sees_a_disturbance(loaded):
    disturb = f"insmod meddler.ko; while usleep 10000; do echo counter >{ACT}; done &"
    assert "FAIL" in verdicts(loaded.run(f"{disturb} pmccount selftest").out).values()
