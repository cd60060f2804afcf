"""What users have stored stays readable.

Each sample in tests/release and today's output of the same command go through one decoder.
"""

from functools import partial
from pathlib import Path

import pytest
from guest import UNPREEMPTED, known
from release import formats

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw"), pytest.mark.not_on_debug]

SAMPLES = Path(__file__).parents[1] / "release/samples"
OPTIONS = "-o /tmp/saved -e instructions:u,cycles:u"
# A program of known length is logged whole. Then one that sleeps 40 times overfills the ring.
LOG = f"""
    {UNPREEMPTED}
    control trace on size=1
    counted events=instructions:u,cycles:k,r3f24 known 1000
    counted events=instructions:u nap 40 20000 1
    control trace off
"""
TRACES = {
    "trace.bin": (f"{LOG} cat $results/trace.bin >/tmp/saved", formats.binary_log),
    "trace.txt": (f"{LOG} cat $results/trace >/tmp/saved", formats.text_log),
    "trace.csv": (f"pmccount trace {OPTIONS} known 1000", formats.csv_trace),
    "trace.pftrace": (
        f"pmccount trace {OPTIONS} --format perfetto known 1000",
        formats.perfetto_trace,
    ),
}

STAT = f"pmccount stat {OPTIONS}"
COLUMNS = f"{STAT} -x ';'"
INTERVAL = "-I 3600000 --per-thread known 1000"
FUNCTION = "--per-thread --function stepped functions stepped 1 10 100"
COMPARE = "pmccount compare -o /tmp/saved"
KNOWN = {"instructions:u": known(1000)}
# stepped(n) executes 2 * n + 2 instructions.
CALLS = {"instructions:u.total": 224}
# For each sample: the command that wrote it, its decoder, and a count that it must have.
REPORTS = {
    "stat.txt": (f"{STAT} known 1000", formats.text_report, KNOWN),
    "stat-repeat.txt": (f"{STAT} -r 2 known 1000", formats.text_report, KNOWN),
    "stat-interval.txt": (f"{STAT} -I 3600000 known 1000", formats.text_report, KNOWN),
    "stat-function.txt": (f"{STAT} {FUNCTION}", formats.text_report, CALLS),
    "stat.csv": (f"{COLUMNS} known 1000", formats.csv_report, KNOWN),
    "stat-repeat.csv": (f"{COLUMNS} -r 2 known 1000", formats.csv_report, KNOWN),
    "stat-interval.csv": (f"{COLUMNS} {INTERVAL}", partial(formats.csv_report, leading=2), KNOWN),
    "stat-function.csv": (f"{COLUMNS} {FUNCTION}", formats.csv_report, CALLS),
    "stat.json": (f"{STAT} -j known 1000", formats.json_report, KNOWN),
    "stat-repeat.json": (f"{STAT} -j -r 2 known 1000", formats.json_report, KNOWN),
    "stat-interval.json": (f"{STAT} -j {INTERVAL}", formats.json_report, KNOWN),
    "stat-function.json": (f"{STAT} -j {FUNCTION}", formats.json_report, CALLS),
    "compare.txt": (f"{COMPARE} -e instructions:u known 1000", formats.text_comparison, KNOWN),
    "compare.json": (
        f"{COMPARE} -j -e instructions known 3000000",
        formats.json_comparison,
        {"instructions": known(3_000_000)},
    ),
}


def sample_and_today(guest, name, script):
    return (SAMPLES / name).read_bytes(), guest.sh(f"{script}\ncat /tmp/saved").encode("latin-1")


def test_a_saved_trace_is_read_as_todays_is(loaded):
    for name, (script, decode) in TRACES.items():
        sample, today = map(decode, sample_and_today(loaded, name, script))
        assert set().union(*sample) <= set().union(*today), name
        for records in (sample, today):
            slices = [record for record in records if record.get("pid") == records[0]["pid"]]
            last = slices[-1]
            assert (last["comm"], last["why"], last["tid"]) == ("known", "exited", last["pid"])
            assert 0 < last["ran"] < last["time"], name
            assert sum(record["instructions:u"] for record in slices) == known(1000), name


def test_a_saved_report_is_read_as_todays_is(loaded):
    for name, (script, decode, count) in REPORTS.items():
        both = sample_and_today(loaded, name, script)
        assert all(count in decode(data) for data in both), (name, both[1])
        if name.endswith(".json"):
            sample, today = (formats.json_types(formats.json_lines(data)) for data in both)
            assert sample - today == set(), name
