"""The first release's `pmccount` command: its flags, where it writes, and its exit statuses.

test_release_formats.py has the reports. tests/release/README.md has the rules for these tests.
"""

import json
import re
from signal import SIGTERM

import pytest
from guest import known
from release import formats
from release.checks import first_missing, kept

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw"), pytest.mark.not_on_debug]

FLAGS = {
    "stat": "-e,--event -r,--repeat -I,--interval-print -x,--field-separator -j,--json "
    "-o,--output --per-thread --function --object -p,--pid --mode",
    "compare": "-e,--event -r,--repeat -j,--json -o,--output",
    "top": "-b,--batch -n,--iterations -d,--delay -s,--sort --mode",
    "trace": "-e,--event --format -o,--output -a,--all --size -p,--pid --mode",
    "list": "",
    "doctor": "",
    "selftest": "",
}
DISTURB = "sh -c 'echo selector >/sys/module/meddler/parameters/act'"


def statuses(guest, commands):
    """The exit status of each command, from one script."""
    script = (f"s=0; {command} >/dev/null 2>&1 || s=$?; echo $s" for command in commands)
    return dict(zip(commands, map(int, guest.sh("\n".join(script)).split()), strict=True))


def test_the_help_lists_every_subcommand_and_flag(guest):
    overview = guest.sh("pmccount --help")
    for subcommand, flags in FLAGS.items():
        assert re.search(rf"^  {subcommand} ", overview, re.MULTILINE)
        text = guest.sh(f"pmccount {subcommand} -h")
        listed = re.findall(r"^ +(?:(-\w), )?(--[\w-]+)", text, re.MULTILINE)
        spellings = {long for _, long in listed} | {",".join(pair) for pair in listed}
        assert {*flags.split(), "-h,--help"} - spellings == set(), subcommand
    assert re.fullmatch(
        r"(pmccount \d+\.\d+\.\d+\n)\1", guest.sh("pmccount -V; pmccount --version")
    )


def test_the_long_flags_and_their_values(loaded):
    def stat(flags):
        return loaded.sh(f"pmccount stat --output - --event instructions:u {flags}")

    text = stat(r"--event=cycles:u --repeat 2 --field-separator '\t' --mode shared known 1000")
    assert f"\n{known(1000)}\t\tinstructions:u\t0.00%\t" in text and "\tcycles:u\t" in text
    assert ", in shared mode:" in stat("--mode shared known 1")
    line = json.loads(stat("--json-output --interval-print 3600000 --mode auto known 1000"))
    assert line["count"] == known(1000) and "interval" in line
    text = stat("--json --mode raw --per-thread --pid 1,2 true")
    assert {line["thread"].rpartition("-")[2] for line in formats.json_lines(text)} == {"1", "2"}
    library = "--object /usr/local/bin/libfunctions.so"
    text = stat(f"--json --function stepped {library} functions-shared stepped 1 10")
    assert {line["event"]: line["count"] for line in formats.json_lines(text)}["calls"] == 1

    for flags in ["--all", "--all-cpus", "-a", "--pid $$", "-p $$"]:
        command = f"pmccount trace {flags} --format csv --size 64 --mode raw --output - known 1"
        rows = formats.csv_trace(loaded.sh(f"{command}; true").encode())
        assert all("cycles" in row for row in rows)
        assert "-p" in flags or "known" in {row["comm"] for row in rows}
    for name in ("t.pftrace", "t.perfetto-trace"):
        data = loaded.sh(f"pmccount trace -o /tmp/{name} known 1; cat /tmp/{name}")
        assert formats.perfetto_trace(data.encode("latin-1"))[-1]["comm"] == "known"


def test_the_exit_statuses(loaded):
    expected = {
        "pmccount stat true": 0,
        "pmccount stat sh -c 'exit 7'": 7,
        "pmccount trace -o - -- sh -c 'exit 7'": 7,
        "pmccount compare -e instructions:u sh -c 'exit 7'": 7,
        "pmccount stat sh -c 'kill -TERM $$'": 128 + SIGTERM,
        "pmccount": 2,
        "pmccount frobnicate": 2,
        "pmccount stat": 2,
        "pmccount stat -e cycels true": 2,
        "pmccount stat -r 0 true": 2,
        "pmccount top -d 0": 2,
        "pmccount stat -p 4194303": 125,
        "pmccount stat -e r1,r2,r3,r4,r5 true": 125,
        "pmccount stat -o /no/folder/file true": 125,
        "pmccount stat ./LICENSE": 126,
        "pmccount stat no-such-program": 127,
        "pmccount trace -o - no-such-program": 127,
    }
    assert statuses(loaded, expected) == expected


def test_stat_loads_the_module_and_reports_on_standard_error(guest):
    outcome = guest.run("pmccount stat -x, echo hello")
    events = [line.split(",")[2] for line in outcome.err.splitlines()]
    assert (outcome.status, outcome.out) == (0, "hello\n")
    assert events == ["cycles", "instructions", "branches", "branch-misses"]
    assert guest.result("status")["targets"] == 0
    guest.sh("rmmod pmccount")
    assert guest.run("PMCCOUNT_MODULE=/no/file pmccount stat true").status == 125
    guest.sh("PMCCOUNT_MODULE=$PWD/pmccount.ko pmccount stat true")


def test_counts_that_cannot_be_trusted(loaded):
    loaded.sh("insmod meddler.ko")
    columns, as_json, trace = (
        loaded.run(f"pmccount {arguments} -e cycles -o - {DISTURB}")
        for arguments in ("stat -x,", "stat -j", "trace")
    )
    assert columns.status == as_json.status == trace.status == 125
    assert "\n<not counted>,,cycles,,0.00,," in columns.out
    line = json.loads(as_json.out)
    assert (line["valid"], line["counter-value"], line.get("count")) == (
        False,
        "<not counted>",
        None,
    )
    row = formats.csv_trace(trace.out.encode())[-1]
    assert row["why"] == "invalid"
    assert "written by someone else" in row["comm"] and "written by someone else" in line["reason"]


def test_top(loaded):
    text = loaded.sh("pmccount top --batch --iterations 2 --delay 0.01 --sort pid --mode raw")
    _, table = text.strip().split("\n\n")
    title, headings, *rows = table.splitlines()
    released = "PID THR CYCLES % INSTRUCTIONS IPC SWITCH NAME".split()
    assert re.fullmatch(r"pmccount top: counts of the last [\d.]+ s", title)
    assert kept(headings.split(), released) == released and headings.endswith(" NAME")
    assert [row.split()[0] for row in rows[:3]] == ["total", "idle", "ended"]
    orders = ("cycles", "instructions", "ipc", "switches", "name")
    commands = [f"pmccount top -b -n 1 -d 0.01 -s {order}" for order in orders]
    assert statuses(loaded, commands) == dict.fromkeys(commands, 0)


def test_list(loaded):
    released = [
        "PMU: Intel perfmon version 4, 4 counters of 48 bits, full-width writes",
        "Events:",
        "  cycles OR cpu-cycles",
        "  instructions",
        "  cache-references",
        "  cache-misses",
        "  branches OR branch-instructions",
        "  branch-misses",
        "  rNNN, a raw code in hexadecimal",
    ]
    assert first_missing(released, loaded.sh("pmccount list").splitlines()) is None


def test_doctor(loaded):
    released = "kernel rust metadata compiler pmu virtualisation watchdog lockdown signing debugfs"
    released = [*released.split(), "permissions", "module", "perf"]
    topics = re.findall(r"^(?:ok  |note)  (\w+)", loaded.sh("pmccount doctor"), re.MULTILINE)
    assert kept(topics, released) == released
