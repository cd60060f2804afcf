"""Every caveat reaches every format, and no gate passes beside one that could hide a regression."""

import json
import re
from pathlib import Path

import pytest
from scenes import CAVEATS, CAVEATS_OF_REGIONS, objects

ALL = CAVEATS | CAVEATS_OF_REGIONS
GATE = "bench -r 2 --fail-over 1 --save base --markdown report.md"


@pytest.mark.parametrize("code", ALL)
@pytest.mark.parametrize("destination", ["2>out", "-o out", "--log-fd 3 3>out"])
def test_stat_has_it_in_each_format_wherever_the_report_goes(pmccount, tmp_path, code, destination):
    events, scene, words = ALL[code]

    def report(form):
        assert pmccount(f"stat -e {events} {form} {destination} true", **scene).returncode == 0
        return (tmp_path / "out").read_text()

    assert re.search(f" Note: .*{re.escape(words)}", report(""))
    assert re.search(f"^# {code}: .*{re.escape(words)}", report("-x,"), re.MULTILINE)
    for line in objects(report("--json")):
        applies = code in CAVEATS or "region" in line
        assert line.get("caveats") == ([code] if applies else None)


def test_a_caveat_of_one_event_is_on_that_event_alone(pmccount):
    _, scene, _ = CAVEATS["unproven"]
    lines = objects(pmccount("stat -j -e cycles,r5 true", **scene).stderr)
    assert [line.get("caveats") for line in lines] == [None, ["unproven"]]


def test_intervals_have_it_at_once_and_columns_have_it_once(pmccount):
    _, scene, _ = CAVEATS["stopped-at-exec"]
    line = "stat -e cycles -I 10 --interval-count 3 -p $$"
    assert [row["caveats"] for row in objects(pmccount(f"{line} -j", **scene).stderr)] == [
        ["stopped-at-exec"]
    ] * 3
    rows = pmccount(f"{line} -x,", **scene).stderr.splitlines()
    assert [row.startswith("# stopped-at-exec") for row in rows] == [False, True, False, False]


def test_children_that_are_older_than_the_count_are_named(pmccount, tmp_path):
    older = "sleep 30 >/dev/null 2>&1 & echo $! >child;"
    outcome = pmccount("stat -x, -e cycles -p $$ true; kill $!", before=older)
    child = (tmp_path / "child").read_text().strip()
    assert re.search(f"^# children-missed: .*: {child}; add them to -p$", outcome.stderr, re.M)


def test_a_mean_of_fewer_runs_than_were_asked_for_says_so(pmccount):
    once = "--pre '[ ! -e ran ] && touch ran'"
    outcome = pmccount(f"stat -j -o - -e cycles -r 3 {once} true")
    (line,) = objects(outcome.stdout)
    assert (outcome.returncode, line["count"], line["caveats"]) == (125, 1000, ["runs-left-out"])
    assert "the script before the command failed" in outcome.stderr


@pytest.mark.parametrize("code", ALL)
def test_the_gate_fails_on_it_and_says_so_in_each_format(pmccount, tmp_path, code):
    events, scene, words = ALL[code]
    line = f"{GATE} --gate-parts -e {events} true true"
    text, as_json = pmccount(line, **scene), pmccount(f"{line} --json", **scene)
    assert text.returncode == as_json.returncode == 125 and words in text.stderr
    for report in (text.stdout, (tmp_path / "report.md").read_text()):
        assert words in report and "Passed" not in report
        assert report.splitlines()[-1].startswith(f"FAILED: command 1 has the caveat {code}")
    report = json.loads(as_json.stdout)
    command = report["commands"][0]
    counted = command if code in CAVEATS else command["parts"][0]
    assert report["passed"] is False and not (tmp_path / "base").exists()
    assert command["caveats"] == counted["events"][0]["caveats"] == [code]


@pytest.mark.parametrize("code", CAVEATS_OF_REGIONS)
def test_a_caveat_of_parts_that_are_not_gated_is_only_reported(pmccount, code):
    report = json.loads(pmccount(f"{GATE} --json true true", **ALL[code][1]).stdout)
    command = report["commands"][0]
    assert report["passed"] and command["parts"][0]["caveats"] == [code]
    assert "caveats" not in command["events"][0]


@pytest.mark.parametrize("event", ["faults:u", "{minor-faults}:u", "faults", "faults:uk", "cs:u"])
def test_faults_in_user_mode_say_that_they_include_the_kernels(pmccount, event):
    (line,) = objects(pmccount(f"stat --json -o - -e {event} true").stdout)
    assert line.get("caveats") == (["kernel-faults"] if re.search("faults}?:u$", event) else None)


def test_so_do_faults_that_have_a_name_of_their_own_under_all_user(pmccount):
    command = "stat --json -o - --all-user -e faults/name=mine/ true"
    (line,) = objects(pmccount(command).stdout)
    assert (line["event"], line["caveats"]) == ("mine", ["kernel-faults"])


def test_so_do_those_that_come_from_a_baseline(pmccount):
    assert pmccount("bench -r 2 -e faults:u,cycles --save base true").returncode == 0
    report = json.loads(pmccount("bench -r 2 --baseline base --json true").stdout)
    assert report["commands"][0]["events"][0]["caveats"] == ["kernel-faults"]


def test_the_manual_lists_every_code():
    checkout = Path(__file__).parents[2]
    source = (checkout / "tools/client/src/caveat.rs").read_text()
    manual = (checkout / "docs/stat.md").read_text().partition("\n## Caveats")[2]
    codes = re.findall(r'^    \w+ = "([a-z-]+)", (true|false);', source, re.MULTILINE)
    listed = re.findall(r"^\| `([a-z-]+)` \|.*\| (yes|no) \|$", manual, re.MULTILINE)
    assert listed == [(code, "yes" if hides == "true" else "no") for code, hides in codes] != []
