"""The options, the gate and the errors of `bench`."""

import json

import pytest


def test_bench_saves_and_gates_a_software_event(pmccount):
    assert pmccount("bench -r 2 -e page-faults,cycles --save base true").returncode == 0
    gate = "bench -r 2 --baseline base --fail-over 10 true"
    assert pmccount(gate).returncode == 0
    outcome = pmccount(gate, counts={"page-faults": [3]})
    assert outcome.returncode == 1 and "FAILED: page-faults is more than 10%" in outcome.stdout


def test_a_difference_within_the_spread_is_only_noise(pmccount):
    turns = {"instructions:u": [1000, 1100, 3000, 3100, 2000, 2100]}
    report = pmccount("bench -r 3 -w 0 -e instructions:u true true", counts=turns).stdout
    assert report.splitlines()[8].endswith("only noise")


@pytest.fixture
def saved(pmccount, tmp_path):
    """The text of the baseline b/base."""
    (tmp_path / "b").mkdir()
    assert pmccount("bench -r 3 --save b/base true").returncode == 0
    return (tmp_path / "b/base").read_text()


@pytest.mark.parametrize(
    ("arguments", "scene", "status", "words"),
    [
        ("true", {"counts": {"instructions:u": [2000]}}, 1, "left its file as it was"),
        ("true", {"totals": "valid no"}, 125, "cannot be trusted"),
        ("false", {}, 125, "failed with exit status 1"),
        ("'kill -SEGV $$'", {}, 125, "Segmentation fault"),
        ("'false | cat'", {}, 125, "failed with exit status 1"),
        ("'false; true'", {}, 125, "failed with exit status 1"),
        ("cksum /bin/gzip", {}, 2, "one pair of quotes"),
        ("nonesuch", {}, 127, "cannot run 'nonesuch'"),
        ("true true", {}, 125, "the baseline has 1 where you gave 2"),
        ("-e cycles true", {}, 125, "no count of cycles"),
        ("--markdown b/base true", {}, 2, "would overwrite a baseline"),
        ("--export bencher b/base true", {}, 2, "would overwrite a baseline"),
        ("--export csv out true", {}, 2, "has no format 'csv'"),
        ("--fail-over cycles=1 true", {}, 2, "names 'cycles', which is not counted"),
        ("-n a -n a true true", {}, 2, "a name of its own"),
        ("-n other false", {}, 125, "none of these commands"),
        ("--input none true", {}, 125, "cannot take the input from 'none'"),
        ("--prepare false true", {}, 125, "the script before the command failed"),
        ("true", {"counts": {"instructions:u": [900, 1000, 1100]}}, 125, "too noisy"),
        ("'kill $PPID; sleep 1'", {}, 143, "interrupted"),
    ],
)
def test_nothing_that_goes_wrong_is_a_pass_or_harms_the_old_file(
    pmccount, tmp_path, saved, arguments, scene, status, words
):
    gate = "bench -r 3 --baseline b/base --save b/base --fail-over 1"
    outcome = pmccount(f"{gate} {arguments} || exit $?", **scene)
    assert outcome.returncode == status and words in outcome.stderr, outcome
    assert [file.read_text() for file in (tmp_path / "b").iterdir()] == [saved]


def test_a_file_that_is_no_baseline_or_must_not_be_written_is_named(pmccount, tmp_path, saved):
    for name, text in [
        ("changed", saved.replace("1000", "1001")),
        ("short", saved[:200]),
        ("newer", saved.replace('"version": 1', '"version": 2')),
        ("program", "\x7fELF"),
        ("merged", saved.replace("\n", "\n<<<<<<< HEAD\n=======\n>>>>>>> main\n", 1)),
        ("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
        ("wide", saved.encode("utf-16-le").decode()),
    ]:
        (tmp_path / name).write_text(text)
    for arguments, words in [
        ("--baseline changed", "has been edited"),
        ("--baseline short", "damaged"),
        ("--baseline newer", "upgrade pmccount"),
        ("--baseline merged", "merge conflict"),
        ("--baseline pointer", "git lfs pull"),
        ("--baseline wide", "UTF-16"),
        ("--baseline none", "No such file"),
        ("--save /dev/null", "not a regular file"),
        ("--markdown program", "it is a program"),
    ]:
        outcome = pmccount(f"bench {arguments} true")
        assert outcome.returncode == 125 and words in outcome.stderr, (arguments, outcome)


def test_markdown_has_a_row_for_each_event_and_keeps_a_command_as_text(pmccount, tmp_path, saved):
    line = "bench --baseline b/base --fail-over 0 --markdown md 'true | cat # @me `'"
    pmccount(line, counts={"instructions:u": [1001]})
    title, _, _, _, row, *_, verdict = (tmp_path / "md").read_text().splitlines()
    assert title == "1. `` true | cat # @me ` ``  (the baseline ran ` true `)"
    assert row.startswith("| 1 | ` instructions:u ` | ") and row.endswith("over the limit |")
    assert verdict == "FAILED: instructions:u is more than 0% above the baseline."


def report_of(outcome):
    assert outcome.stdout, outcome
    return json.loads(outcome.stdout)


def test_a_named_suite_can_gain_lose_and_reorder_commands(pmccount):
    counts = {"instructions:u": [100, 200, 300]}
    pmccount("bench -w 0 -r 2 --save base -n a -n b -n c true true true", counts=counts)
    counts = {"instructions:u": [300, 999, 100]}
    line = "bench -w 0 -r 2 -j --baseline base --fail-over 0 -n c -n new -n a true true ls"
    report = report_of(pmccount(line, counts=counts))
    changes = [command["events"][0]["change"] for command in report["commands"]]
    assert [change and change["reference"] for change in changes] == [300, None, 100]
    assert report["passed"] and "Only the baseline has 'b'." in report["notes"]
    assert "Command 2 is not in the baseline, and is not compared." in report["notes"]


def test_each_event_has_its_own_limit_and_a_resource_has_none_unless_named(pmccount):
    counts = {"instructions:u": [1000, 1010], "cycles:u": [1000, 1100], "peak-memory": [10, 20]}
    for limits, status in [
        ("2", 1),
        ("2 --fail-over cycles:u=11%", 0),
        ("11 --fail-over 'instructions:u = 0.5'", 1),
        ("instructions:u=2", 0),
        ("11 --fail-over peak-memory=99", 1),
        ("peak-memory=100", 0),
    ]:
        line = f"bench -r 2 -e instructions:u,cycles:u --fail-over {limits} true true"
        assert pmccount(line, counts=counts).returncode == status, limits


def test_a_run_gets_its_own_preparation_input_and_variables(pmccount):
    line = "bench -w 0 -r 2 --show-output --clear-env --env KEPT --env A=1=2 --input in"
    line += " -p 'echo one >in' -p 'echo two $A >in' cat 'echo $(cat) $KEPT $LOST'"
    outcome = pmccount(line, before="KEPT=kept LOST=lost")
    assert outcome.stderr.splitlines() == ["one", "two 1=2 kept"] * 2


def test_events_that_do_not_fit_are_counted_in_passes(pmccount):
    line = "bench -r 1 -j -e r1,r2,r3,r4,r5,r6 true"
    assert pmccount(line).returncode == 125
    (command,) = report_of(pmccount(f"{line} --passes"))["commands"]
    assert len(command["events"]) == 6 and command["caveats"] == ["several-passes"]


def test_two_saved_files_are_compared_and_exported(pmccount, tmp_path):
    for name, count in (("old", 1000), ("new", 1020)):
        line = f"bench -r 2 --save {name} --label commit={name} -n 'a \"b\"' true"
        assert pmccount(line, counts={"instructions:u": [count]}).returncode == 0
    exports = "--export bencher bmf --export github-action-benchmark gab"
    outcome = pmccount(f"bench --baseline old --load new --fail-over 1 {exports}")
    assert outcome.returncode == 1 and "+2.000%" in outcome.stdout
    assert "These runs have 'commit=new'.\nThe baseline has 'commit=old'." in outcome.stdout
    measures = json.loads((tmp_path / "bmf").read_text())['a "b"']
    assert measures["instructions-u"] == dict.fromkeys(
        ("value", "lower_value", "upper_value"), 1020
    )
    assert json.loads((tmp_path / "gab").read_text())[0] == {
        "name": 'a "b": instructions:u',
        "unit": "count",
        "value": 1020,
        "range": "± 0",
        "extra": "commit=new",
    }


def test_without_perf_there_is_no_explanation_and_still_a_gate(pmccount):
    line = "bench -r 2 --explain --fail-over 1 /bin/true /bin/true"
    outcome = pmccount(line, before="PATH=$PWD/bin", counts={"instructions:u": [1000, 2000]})
    assert outcome.returncode == 1 and "no explanation: perf is not on PATH" in outcome.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--gate-parts --fail-over wall-time=5", "needs a limit for an event"),
        ("--fail-over region.x=5", "add --gate-parts"),
    ],
)
def test_a_gate_of_parts_that_would_hold_nothing_is_refused(pmccount, options, words):
    outcome = pmccount(f"bench {options} true true")
    assert outcome.returncode == 2 and words in outcome.stderr


def test_the_verdict_names_every_failure_and_what_was_not_compared(pmccount):
    assert pmccount("bench -r 2 -e cycles,branches --save base -n a true").returncode == 0
    gate = "bench -r 2 --baseline base --fail-over 1 -n a true -n b true"
    assert pmccount(gate).stdout.endswith("which has only 1 of the 2 commands.\n")
    verdict = pmccount(gate, counts={"cycles": [2000], "branches": [2000]}).stdout.splitlines()[-1]
    assert "cycles is more" in verdict and "branches is more" in verdict
