"""Regions that a program marks, whose lengths are known from their assembly."""

import csv
import json
import re

import pytest
from guest import keyed, table

pytestmark = pytest.mark.mode("shared")
once = pytest.mark.on("intel")


def figures(guest, arguments, events="instructions:u"):
    """Runs `pmccount stat -x,`, and returns each region's or function's figures by their labels."""
    guest.sh(f"pmccount stat -x, -o /tmp/report -e {events} {arguments} >/tmp/output")
    rows = csv.reader(guest.sh("grep -v '^#' /tmp/report").splitlines())
    return {row[2]: int(row[0]) if row[0].isdigit() else None for row in rows}


def region(report, name, event="instructions:u"):
    """The calls, and the total, the least and the most."""
    keys = ["calls", *(f"{event}.{figure}" for figure in ("total", "min", "max"))]
    return [report[f"region.{name}.{key}"] for key in keys]


def assert_known_lengths(report):
    assert [region(report, name) for name in ("empty", "inner", "outer", "left", "right")] == [
        [1, 0, 0, 0],
        [2, 200, 100, 100],
        [1, 230, 230, 230],
        [1, 3, 3, 3],
        [1, 6, 6, 6],
    ]


@pytest.mark.quick
@pytest.mark.mode("raw", "shared")
def test_an_empty_region_is_zero_and_one_of_known_length_is_that_length(loaded):
    assert_known_lengths(figures(loaded, "regions known"))
    assert loaded.sh("grep -c '^#' /tmp/report") == "1\n"


@once
def test_the_same_holds_with_clang_and_no_optimisation(loaded):
    assert_known_lengths(figures(loaded, "regions-clang known"))


@pytest.mark.portable
def test_threads_and_children_that_preempt_each_other_are_added_up(loaded):
    report = figures(loaded, "regions crowd 3 20")
    assert region(report, "busy") == [120, 120 * 100_001, 100_001, 100_001]


@once
@pytest.mark.boot(smp=4)
def test_a_region_is_exact_across_sleeps_and_migration(loaded):
    alone = region(figures(loaded, "regions restless 1"), "nap")[1]
    loaded.start("known 4000000000")
    report = figures(loaded, "regions restless 20", "instructions:u,migrations")
    assert region(report, "nap") == [20, 20 * alone, alone, alone] and report["migrations"] >= 19


def test_without_pmccount_a_marker_is_a_test_and_a_branch(loaded):
    def pairs(count):
        return loaded.count(f"regions pairs {count}", "instructions:u")["instructions:u"]

    # The loop and the call take the rest. Arm needs more instructions to form the flag's address.
    marker = {"arm64": 3, "armv7": 6}.get(loaded.cpu, 2)
    # On ARMv7 the function also pushes and pops r4 and r5, which a marker clobbers.
    rest = 6 + 2 * (loaded.cpu == "armv7")
    assert 2 * marker < (pairs(2000) - pairs(1000)) / 1000 <= 2 * marker + rest


@once
@pytest.mark.portable
def test_a_recursion_is_in_the_total_once(loaded):
    calls, total, least, most = region(figures(loaded, "regions recursive 9"), "again")
    assert calls == 10 and total == most and 100 <= least < 105 and 1000 < most < 1100


@once
@pytest.mark.portable
def test_an_unmatched_marker_is_reported_and_spoils_no_other_region(loaded):
    report = figures(loaded, "regions leaky 100")
    assert (report["region.leak.unended"], region(report, "leak")) == (100, [0, 0, None, None])
    assert report["region.outer.calls"] == 1 and 1000 < region(report, "outer")[1] < 1500
    assert "the region 'leak' had 100 begins with no end" in loaded.sh("cat /tmp/report")
    text = loaded.run("pmccount stat -e instructions:u regions stray").err
    assert "the region 'stray' had 1 ends with no begin" in text and "2 markers were lost" in text


def test_a_name_on_a_page_that_is_not_mapped_in_changes_no_count(loaded):
    report = figures(loaded, "regions names first")
    _, _, least, most = region(report, "around")
    assert region(report, "first") == [2, 10, 5, 5] and least == most


@once
@pytest.mark.portable
def test_any_name_stays_text_and_one_past_a_limit_is_reported(loaded):
    names = """'a,"b" c' "$(printf 'x\\n\\377')" '' =1 """ + "n" * 127 + " " + "n" * 128
    report = figures(loaded, f"regions names {names}")
    shown = [r"a\x2c\x22b\x22 c", r"x\x0a\xff", "", r"\x3d1", "n" * 127]
    assert [report[f"region.{name}.calls"] for name in shown] == [2] * 5
    assert "4 markers were lost" in loaded.sh("cat /tmp/report")
    report = figures(loaded, "regions names $(seq 300)")
    assert sum(label.endswith(".calls") for label in report) == 256
    assert f"{4 * 45} markers were lost" in loaded.sh("cat /tmp/report")


@once
@pytest.mark.portable
def test_the_module_has_a_file_of_regions_which_a_reset_clears(loaded):
    pid = loaded.count("regions known", "instructions:u", "regions=1")["pid"]
    rows = table(loaded.read(f"{pid}.regions"))
    assert [row["name"] for row in rows] == ["empty", "outer", "inner", "left", "right", "-"]
    assert (rows[2]["calls"], rows[2]["instructions:u.total"], rows[2]["valid"]) == (2, 200, "yes")
    loaded.sh(f"control reset {pid}")
    assert {row["calls"] for row in table(loaded.read(f"{pid}.regions"))} == {0}
    assert loaded.tell(f"show {pid}.regions") == (0, "ok\n" + loaded.read(f"{pid}.regions"))
    assert keyed(loaded.tell(f"show {pid}")[1])["pid"] == pid


@once
@pytest.mark.portable
def test_repeats_passes_and_nested_commands_each_get_the_regions(loaded):
    assert_known_lengths(figures(loaded, "-r 3 regions known"))
    assert_known_lengths(figures(loaded, "pmccount stat -o /dev/null -e cycles regions known"))
    events = "cycles:u,branches:u,branches,branches:k,branch-misses,branch-misses:u,instructions:u"
    report = figures(loaded, "--passes regions known", events)
    assert_known_lengths(report)
    assert report["passes"] > 1 and report["region.inner.branch-misses:u.total"] is not None
    assert "region" not in loaded.sh("pmccount perf stat -x, -e cycles regions known 2>&1")


@once
def test_bench_compares_regions_and_can_gate_on_them(loaded):
    commands = "'regions crowd 1 2' 'regions crowd 1 3'"
    report = json.loads(loaded.sh(f"pmccount bench -r 2 --json {commands}"))
    (part,) = report["commands"][1]["parts"]
    event = part["events"][0]
    assert (part["name"], part["calls"]["counts"]) == ("region.busy", [6, 6])
    assert (event["mean"], event["change"]["percent"], event["call_max"]) == (600_006, 50, 100_001)
    # The region doubles, and the whole command hardly changes.
    loaded.sh("pmccount bench -r 2 --save /tmp/parts 'regions recursive 0'")
    gate = "pmccount bench -r 2 --baseline /tmp/parts --fail-over 50 'regions recursive 1'"
    assert [loaded.run(gate + option).status for option in ("", " --gate-parts")] == [0, 1]
    assert re.search(r"region.again.calls +2 .*\+100.000%", loaded.sh(gate))


def test_the_crates_guard_marks_regions_even_through_a_panic(loaded):
    report = figures(loaded, "guards regions")
    assert (region(report, "empty"), region(report, "hundred")[1]) == ([1, 0, 0, 0], 100)
    assert report["region.risky.calls"] == 10 and "region.risky.unended" not in report
    assert loaded.sh("cat /tmp/output") == loaded.sh("guards regions") == "5 panics\n"


def test_the_crate_reads_its_own_threads_counts(loaded):
    nothing, hundred, thousand = map(int, loaded.sh("guards counters").split())
    assert nothing <= 3 and (hundred - nothing, thousand - nothing) == (100, 1000)
    counts = [int(line.split()[2]) for line in loaded.sh("harness").splitlines()]
    assert counts[0] > 100 and counts[1] > 10 * counts[0] and counts[2] > 10 * counts[1]
