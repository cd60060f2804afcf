"""What the subcommands have in common."""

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
