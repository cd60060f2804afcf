"""What the subcommands have in common, and the options and the errors of `bench`."""

import json
import re

import pytest
from scenes import make_pmus, objects

SUBCOMMANDS = "stat perf bench compare top serve trace list doctor selftest".split()


def test_each_has_its_help(pmccount):
    overview = pmccount("--help").stdout
    for name in SUBCOMMANDS:
        assert f"\n  {name} " in overview and "Usage" in pmccount(f"{name} -h").stdout


def test_each_has_its_flags_and_its_exit_statuses(pmccount):
    top = "top --batch --iterations 1 --delay 0.01 --sort"
    orders = ("cycles", "instructions", "ipc", "switches", "name", "pid", "cpu", "wait")
    expected = {
        **{f"{top} {order}": 0 for order in orders},
        "trace --all --format csv --size 64 --mode shared --output - true": 0,
        "trace --pid $$ --output - true": 0,
        "trace -o - -- sh -c 'exit 7'": 7,
        "stat sh -c 'exit 7'": 7,
        "": 2,
        "frobnicate": 2,
        "top -d 0": 2,
        "trace -o - no-such-program": 127,
    }
    assert {line: pmccount(line).returncode for line in expected} == expected
    assert "tip" not in pmccount("trace -d -o - true").stderr


def test_each_reads_events_alike(pmccount):
    events = "-e '{cycles, instructions}:u,cpu/event=1,name=one/'"
    labels = ["cycles:u", "instructions:u", "one"]
    assert [row["event"] for row in objects(pmccount(f"stat -j {events} true").stderr)] == labels
    (command,) = json.loads(pmccount(f"bench -j -r 1 {events} true").stdout)["commands"]
    assert [row["event"] for row in command["events"]] == labels
    assert pmccount(f"trace -o - {events} true").stdout.strip().split(",")[-3:] == labels
    assert "CYCLES:U INSTRUCTIONS:U ONE" in " ".join(
        pmccount(f"top -n 1 -d 0.01 {events}").stdout.split()
    )
    for line in (
        "stat X true",
        "bench X true",
        "compare X true",
        "trace X -o - true",
        "top X",
        "serve X",
    ):
        outcome = pmccount(line.replace("X", "-e cycles:z"))
        assert (outcome.returncode, outcome.stderr) == (
            2,
            "pmccount: unknown event modifier 'z'; use u or k\n",
        )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("compare -e task-clock true", "is a software event"),
        ("trace -e faults -o - true", "is a software event"),
        ("bench -e cs --fail-over 1 --gate-parts true true", "give --gate-parts a hardware event"),
        ("top -e duration_time", "belongs to a whole run"),
        ("serve -e cpu/event=1,name=a/,cpu/event=2,name=a/", "two events are called a"),
    ],
)
def test_an_event_that_one_cannot_use_is_refused_for_that_reason(pmccount, line, words):
    outcome = pmccount(line)
    assert outcome.returncode == 2 and words in outcome.stderr


def test_list_says_that_top_down_is_perfs(pmccount, tmp_path):
    aliases = {"slots": "event=0,umask=4", "topdown-retiring": "event=0,umask=0x80"}
    listing = pmccount("list topdown", devices=make_pmus(tmp_path, cpu=aliases)).stdout
    assert re.fullmatch(r"  topdown-retiring\n .*is perf's to count.*\n", listing)


def test_bench_saves_and_gates_a_software_event(pmccount):
    assert pmccount("bench -r 2 -e page-faults,cycles --save base true").returncode == 0
    gate = "bench -r 2 --baseline base --fail-over 10 true"
    assert pmccount(gate).returncode == 0
    outcome = pmccount(gate, counts={"page-faults": [3]})
    assert outcome.returncode == 1 and "FAILED: page-faults is more than 10%" in outcome.stdout


def test_a_difference_within_the_spread_is_only_noise(pmccount):
    turns = {"instructions:u": [1000, 1100, 3000, 3100, 2000, 2100]}
    report = pmccount("bench -r 3 -w 0 -e instructions:u true true", counts=turns).stdout
    assert report.splitlines()[4].endswith("only noise")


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
    ]:
        (tmp_path / name).write_text(text)
    for arguments, words in [
        ("--baseline changed", "damaged"),
        ("--baseline short", "damaged"),
        ("--baseline newer", "upgrade pmccount"),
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
