"""`--function`, which probes a function's own exits. tests/workloads/exits.c has the lengths."""

import json

import pytest
from test_regions import figures, region

pytestmark = [pytest.mark.on("intel", "arm64", "armv7"), pytest.mark.mode("shared")]
once = pytest.mark.on("intel")
FIGURES = ("calls", "instructions:u.total", "instructions:u.min", "instructions:u.max")


def calls(guest, name, arguments):
    """The calls, and the total, the least and the most, if every call has ended properly."""
    report = figures(guest, f"--function {name} {arguments}")
    assert [report.get(key, 0) for key in ("open", "abandoned", "skipped", "cut-short")] == [0] * 4
    return [report[key] for key in FIGURES]


def test_a_function_has_its_known_lengths(loaded):
    assert calls(loaded, "looping", "exits looping 10 1 1000") == [3, 2028, 4, 2002]


@pytest.mark.short_on("intel")
def test_interrupts_that_land_on_a_probe_change_no_count(loaded):
    assert calls(loaded, "looping", "exits looping $(yes 1 | head -n 10000)")[1] == 40_000


def test_a_tail_call_and_a_cold_part_belong_to_the_call(loaded):
    assert calls(loaded, "tail", "exits tail 10 1") == [2, 30, 6, 24]
    assert calls(loaded, "maybe", "exits maybe 0 10 0 0") == [4, 33, 3, 24]
    assert calls(loaded, "split", "exits split 0 1 1") == [3, 13, 3, 5]
    # A call of the function that is jumped to is none of this one's.
    assert calls(loaded, "tail", "exits looping 10")[0] == 0


def test_a_jump_through_a_pointer_is_reported_and_a_switch_is_followed(loaded):
    report = figures(loaded, "--function through exits through 10 10 10")
    assert [report[key] for key in (*FIGURES, "cut-short")] == [3, 6, 2, 2, 3]
    assert "are counted up to that jump" in loaded.sh("cat /tmp/report")
    assert calls(loaded, "choose", "exits choose $(seq 0 12)")[0] == 13


def test_a_handler_on_another_stack_can_call_the_function(loaded):
    count, total, least, most = calls(loaded, "signalled", "exits signalled 1")
    assert count == 2 and total == most > 5 * least


def test_recursions_and_threads_have_their_known_lengths(loaded):
    assert calls(loaded, "recursive", "functions recursive 1 5 0") == [7, 41, 3, 38]
    assert calls(loaded, "emulated", "functions emulated 3 1000 5")[:2] == [6, 3 * 2014]


@pytest.mark.mode("raw", "shared")
def test_a_longjmp_is_reported_and_spoils_no_other_call(loaded):
    report = figures(loaded, "--function jumper functions jumper 1 0 1 0 1 1 0 1")
    count, total, least, most = (report[key] for key in FIGURES)
    assert (count, report["abandoned"], report["open"]) == (3, 4, 0)
    assert (total, most) == (3 * least, least)


def test_a_panic_unwinds_through_the_function(loaded):
    report = figures(loaded, "--function guards::risky guards regions")
    assert (report["calls"], report["abandoned"]) == (5, 5)
    assert loaded.sh("cat /tmp/output") == "5 panics\n"


@once
def test_an_exception_is_thrown_through_the_function_and_caught_in_it(loaded):
    report = figures(loaded, "--function parse throws")
    assert (report["calls"], report["abandoned"]) == (5, 5)
    assert loaded.sh("cat /tmp/output") == loaded.sh("throws") == "sum 20, caught 5\n"


def test_several_functions_leave_each_other_and_a_region_exact(loaded):
    alone = region(figures(loaded, "exits maybe 0 10"), "call")
    report = figures(loaded, "-r 2 --function maybe --function looping exits maybe 0 10")
    assert [report[f"function.maybe.{key}"] for key in FIGURES] == [2, 27, 3, 24]
    assert [report[f"function.looping.{key}"] for key in FIGURES] == [1, 22, 22, 22]
    assert region(report, "call") == alone


@once
def test_bench_compares_a_function(loaded):
    commands = "'exits looping 10' 'exits looping 32'"
    report = json.loads(loaded.sh(f"pmccount bench -r 2 --json --function looping {commands}"))
    part = report["commands"][1]["parts"][0]
    assert (part["name"], part["events"][0]["counts"]) == ("function.looping", [66, 66])
    assert part["events"][0]["change"]["percent"] == 200


@once
def test_the_gate_never_passes_parts_that_it_could_not_compare(loaded):
    gate = "pmccount bench -r 1 --fail-over 1000 --gate-parts --markdown /tmp/report"
    loaded.sh(f"{gate} --function looping --save /tmp/base 'exits looping 9' 'exits looping 9'")
    assert "Passed" in loaded.sh("cat /tmp/report")
    loaded.sh("cp /usr/local/bin/exits /tmp/other")
    objects = "--function looping --object /usr/local/bin/exits"
    for arguments, words in [
        ("--baseline /tmp/base 'exits looping 9' 'exits looping 9'", "compare function.looping"),
        (f"{objects} 'exits looping 9' '/tmp/other looping 9'", "'looping' was never called"),
        ("'known 1' 'known 1'", "nothing to compare"),
        ("'regions leaky 1' 'regions leaky 1'", "'leak' had 1"),
        ("--function jumper 'functions jumper 1 0' 'functions jumper 1 1'", "1 calls that"),
    ]:
        outcome = loaded.run(f"{gate} {arguments}")
        assert outcome.status == 125 and words in outcome.err, outcome
        assert loaded.sh("tail -n 1 /tmp/report").startswith("FAILED")
    loaded.sh(f"{gate} {objects} --object /tmp/other 'exits looping 9' '/tmp/other looping 9'")


def test_what_cannot_be_probed_is_refused_before_the_program_starts(loaded):
    program = "--object /usr/local/bin/exits echo started"
    for name, words in [
        ("atomic", "cannot safely probe"),
        ("privileged", "kernel cannot probe"),
        ("turning", "trap at every turn"),
    ]:
        outcome = loaded.run(f"pmccount stat --function {name} {program}")
        assert (outcome.status, outcome.out) == (125, "") and words in outcome.err
