"""The options, the formats and the errors of `pmccount stat`."""

import re
import stat
from pathlib import Path

import pytest
from scenes import make_pmus, objects

SAMPLES = Path(__file__).parents[1] / "release/samples"


def counts(pmccount, arguments, **scene):
    outcome = pmccount(f"stat -j -o - {arguments}", **scene)
    assert outcome.returncode == 0, outcome.stderr
    return {line["event"]: line.get("count") for line in objects(outcome.stdout)}


def passes(pmccount, arguments, **scene):
    """The labels of the events in each pass."""
    said = pmccount(f"stat --passes -v {arguments} true", **scene).stderr
    found = re.findall(r"^pmccount: (\S+) is \S+ in pass (\d)$", said, re.MULTILINE)
    return [
        [label for label, own in found if own == number]
        for number in sorted({*dict(found).values()})
    ]


def test_the_text_is_laid_out_as_in_the_first_release(pmccount):
    scene = {"counts": {"instructions:u": [10037], "cycles:u": [20074]}}
    for name, options in (("stat.txt", ""), ("stat-repeat.txt", "-r 2")):
        today = pmccount(f"stat -o - {options} -e instructions:u,cycles:u true", **scene).stdout
        # The sample's digits are grouped.
        sample = re.sub(r"(\d+),(\d+)", r" \1\2", (SAMPLES / name).read_text())
        assert today.splitlines()[4:6] == sample.splitlines()[4:6]


def test_the_columns_have_the_running_time(pmccount):
    outcome = pmccount("stat -x, -e cycles,task-clock true", counts={"clock": [2_500_000]})
    cycles, clock = (line.split(",") for line in outcome.stderr.splitlines())
    assert cycles == ["1000", "", "cycles", "2500000", "100.00", "0.00", "GHz"]
    assert clock[:5] == ["2.50", "msec", "task-clock", "2500000", "100.00"]


@pytest.mark.parametrize("separator", [",", ":", "/", " ", "=1"])
def test_a_separator_in_a_label_or_a_unit_makes_no_column(pmccount, separator):
    events = "cpu/event=0xb7,umask=1,offcore_rsp=1/,cycles:u,instructions:u"
    lines = pmccount(f"stat -x '{separator}' -e {events} true").stderr.splitlines()
    rows = [line.split(separator) for line in lines]
    assert [len(row) for row in rows] == [7] * 3
    assert ",".join(row[2].encode().decode("unicode_escape") for row in rows) == events


def test_an_event_is_shown_as_it_was_typed(pmccount):
    events = ["cpu-cycles", "R00C0:u", "cpu/event=0x3c/k"]
    assert list(counts(pmccount, f"-e ' {' , '.join(events)} ' true")) == events


def test_repeats_give_the_mean_and_its_standard_error(pmccount):
    (line,) = objects(pmccount("stat -j -r 2 -e cycles true", counts={"cycles": [90, 110]}).stderr)
    assert (line["count"], line["variance"]) == (100, 10.0)


def test_the_long_flags(pmccount):
    line = "stat --output - --event instructions:u"
    text = pmccount(rf"{line} --event=cycles:u --repeat 2 --field-separator '\t' true").stdout
    assert "\n1000\t\tinstructions:u\t0.00%\t" in text and "\tcycles:u\t" in text
    (row,) = objects(pmccount(f"{line} --json-output --interval-print 3600000 true").stdout)
    assert row["count"] == 1000 and "interval" in row


def test_only_events_that_are_named_take_the_last_counter(pmccount):
    assert list(counts(pmccount, "true").values()) == [1000, 1000, None, None]
    assert list(counts(pmccount, "true", counters=5).values()) == [1000] * 4
    assert list(counts(pmccount, "-e r1,r2,r3,r4 true").values()) == [1000] * 4
    assert list(counts(pmccount, "-d -e r1,r2 true").values()) == [1000] * 2 + [None] * 4
    # With no room for a ratio, one event is better than none.
    assert list(counts(pmccount, "true", counters=2).values()) == [1000, None, None, None]
    outcome = pmccount("stat true", counters=1)
    assert outcome.returncode == 125 and "an event that is named can take" in outcome.stderr


def test_an_event_that_the_machine_lacks_leaves_its_partner_counted(pmccount):
    found = counts(pmccount, "true", counters=8, unsupported=["branches"])
    assert list(found.values()) == [1000, 1000, None, 1000]


def test_the_events_of_a_ratio_or_a_group_are_in_one_pass(pmccount):
    events = "r1,r2,LLC-loads,r3,LLC-load-misses,'{r4,r5}'"
    assert passes(pmccount, f"-e {events}") == [
        ["r1", "r2", "r3"],
        ["LLC-loads", "LLC-load-misses"],
        ["r4", "r5"],
    ]
    lines = objects(pmccount(f"stat --passes -j -e {events} true").stderr)
    assert lines[4]["metric-unit"] == "% of all accesses" and lines[4]["caveats"] == [
        "several-passes"
    ]
    # A ratio that fits in no pass is given up, and a group is not.
    assert passes(pmccount, "-e branches,branch-misses", counters=2) == [
        ["branches"],
        ["branch-misses"],
    ]
    outcome = pmccount("stat --passes -e '{r1,r2,r3,r4}' true")
    assert outcome.returncode == 125 and "must fit in one pass" in outcome.stderr


@pytest.mark.parametrize("again", ["-r 3", "--passes -e r1,r2,r3,r4,r5,r6,r7"])
def test_each_run_gets_the_same_input_or_there_is_an_error(pmccount, tmp_path, again):
    (tmp_path / "input").write_text("skipped\na\nb\n")
    outcome = pmccount(f"stat {again} wc -l; }} <input", before="{ read -r _;")
    assert (outcome.returncode, outcome.stdout) == (0, "2\n2\n2\n")
    outcome = pmccount(f"stat {again} wc -l", before="cat input |")
    assert (outcome.returncode, outcome.stdout) == (125, "3\n") and "from a pipe" in outcome.stderr
    # A pipe that the command does not read is left for the script's next step.
    outcome = pmccount(f"stat {again} true && cat; }}", before="cat input | {")
    assert (outcome.returncode, outcome.stdout) == (0, "skipped\na\nb\n")


def test_a_count_that_cannot_be_trusted_is_in_no_format(pmccount):
    for form in ("", "-x,", "-j", "-I 3600000 --summary", "--passes"):
        outcome = pmccount(f"stat {form} -e cycles true", totals="valid no\nreason it was so")
        assert outcome.returncode == 125 and "cannot be trusted: it was so" in outcome.stderr
        assert "<not counted>" in outcome.stderr and "1000" not in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("-e cycels true", 2, "unknown event 'cycels'; use cycles"),
        ("-e cycles:H -p $$", 2, "guest from its host"),
        ("-e faults:k true", 2, "leave out :k"),
        ("-e topdown-retiring true", 2, "is perf's to count"),
        (
            "-e r1,r2,r3,r4,r5,r6,r7,r8,r9 true",
            2,
            "more than 8 events; count them in turns; or give",
        ),
        ("-e r1,r2,r3,r4,r5 true", 125, "or give --passes"),
        ("-e cpu/event=6/ true", 125, "cannot count r6; leave it out (r6 stands for cpu/event=6/)"),
        ("-r 0 true", 2, "1..=100000"),
        ("", 2, "--pid"),
        ("--per-core true", 2, "give -a or -C"),
        ("-M IPC true", 2, "unexpected argument '-M'"),
        ("no-such-program", 127, "check its name"),
        ("./report", 126, "Permission denied"),
        ("-p 4194303", 125, "no process has PID 4194303"),
        ("-t 4194303 true", 125, "no process has PID 4194303"),
        ("--control fifo:report true", 2, "is not a FIFO"),
        ("--control fd:9 true", 2, "descriptor 9 is not open"),
        ("--pre false true", 125, "the script before the command failed"),
        ("--function nothing true", 125, "install its debug file"),
        ("--function main --object report true", 125, "is no program or library"),
        ("--as-user true", 125, "run pmccount with sudo"),
    ],
)
def test_each_error_says_what_to_do_and_loses_nothing(pmccount, tmp_path, arguments, status, words):
    (tmp_path / "report").write_text("old\n")
    aliases = {"slots": "event=0,umask=4", "topdown-retiring": "event=0,umask=0x80"}
    devices = make_pmus(tmp_path, cpu=aliases)
    outcome = pmccount(f"stat -o report {arguments}", devices=devices, unsupported=["r6"])
    assert outcome.returncode == status and words in outcome.stderr, outcome
    assert (tmp_path / "report").read_text() == "old\n"


def test_a_report_goes_to_any_kind_of_file_but_never_over_a_program(pmccount, tmp_path):
    line = "stat -x, -e cycles"
    for path in ("/dev/stdout", "/dev/fd/1"):
        assert "\n1000,,cycles" in pmccount(f"{line} -o {path} true").stdout
    (tmp_path / "real").write_text("a longer old report\n" * 9)
    (tmp_path / "link").symlink_to("bin/../real")
    pmccount(f"{line} -o link true")
    pmccount(f"{line} --append -o link true")
    assert (tmp_path / "real").read_text().count("\n") == 4 and (tmp_path / "link").is_symlink()
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "script").write_text("#!/bin/sh\n")
    for path, words in [
        ("no/folder", "No such file"),
        ("bin", "Is a directory"),
        ("new/", "No such file"),
        ("loop", "Too many levels"),
        ("script", "it is a program"),
        ("/dev/full", "free some space"),
    ]:
        outcome = pmccount(f"{line} -o {path} true")
        assert outcome.returncode == 125 and words in outcome.stderr, outcome
    assert (tmp_path / "script").read_text() == "#!/bin/sh\n"


def test_a_trace_is_a_new_file_that_only_its_owner_can_read(pmccount, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("old\n")
    trace.chmod(0o666)
    with trace.open() as earlier_reader:
        assert pmccount("trace -a -o trace.csv true", before="umask 0;").returncode == 0
        assert earlier_reader.read() == "old\n"
    assert trace.read_text().startswith("version,") and stat.S_IMODE(trace.stat().st_mode) == 0o600


def test_a_descriptor_that_is_not_open_is_named(pmccount):
    outcome = pmccount("stat --log-fd 3 true")
    assert outcome.returncode == 125 and "descriptor 3 is not open" in outcome.stderr


@pytest.mark.parametrize("names", ["", "a,", ",a"])
def test_an_empty_name_is_not_taken_for_the_root_cgroup(pmccount, names):
    outcome = pmccount(f"stat -a --for-each-cgroup '{names}' true")
    assert outcome.returncode == 2 and "empty name" in outcome.stderr
