"""Today's saved formats beside the first release's samples, each opened by the same decoder.

tests/release/README.md has the rules for these tests.
"""

import re
from pathlib import Path

import pytest
from guest import UNPREEMPTED, known
from release import formats
from release.checks import first_missing, kept

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw"), pytest.mark.not_on_debug]

SAMPLES = Path(__file__).parents[1] / "release/samples"
EVENTS = "instructions:u,cycles:u"
STAT = f"pmccount stat -o /tmp/saved -e {EVENTS}"
FUNCTION = "--per-thread --function stepped functions stepped 1 10 100"
# A program of known length is logged whole. Then one that sleeps 40 times overfills the ring.
LOG = f"""
    {UNPREEMPTED}
    control trace on size=1
    counted events=instructions:u,cycles:k,r3f24 known 1000
    counted events=instructions:u nap 40 20000 1
    control trace off
"""
# The script that writes each sample to /tmp/saved.
SCRIPTS = {
    "trace.bin": f"{LOG} cat $results/trace.bin >/tmp/saved",
    "trace.txt": f"{LOG} cat $results/trace >/tmp/saved",
    "trace.csv": f"pmccount trace -e {EVENTS} -o /tmp/saved known 1000",
    "trace.pftrace": f"pmccount trace -e {EVENTS} --format perfetto -o /tmp/saved known 1000",
    "stat.txt": f"{STAT} known 1000",
    "stat-repeat.txt": f"{STAT} -r 2 known 1000",
    "stat-interval.txt": f"{STAT} -I 3600000 known 1000",
    "stat-function.txt": f"{STAT} {FUNCTION}",
    "stat.csv": f"{STAT} -x ';' known 1000",
    "stat-repeat.csv": f"{STAT} -x ';' -r 2 known 1000",
    "stat-interval.csv": f"{STAT} -x ';' -I 3600000 --per-thread known 1000",
    "stat-function.csv": f"{STAT} -x ';' {FUNCTION}",
    "stat.json": f"{STAT} -j known 1000",
    "stat-repeat.json": f"{STAT} -j -r 2 known 1000",
    "stat-interval.json": f"{STAT} -j -I 3600000 --per-thread known 1000",
    "stat-function.json": f"{STAT} -j {FUNCTION}",
    "compare.txt": "pmccount compare -o /tmp/saved -e instructions:u known 1000",
    "compare.json": "pmccount compare -o /tmp/saved -j -e instructions known 3000000",
}
STAT_SAMPLES = ["stat", "stat-repeat", "stat-interval", "stat-function"]


def sample_and_today(guest, name):
    today = guest.sh(f"{SCRIPTS[name]}\ncat /tmp/saved").encode("latin-1")
    return (SAMPLES / name).read_bytes(), today


@pytest.mark.parametrize(
    "name, decode", [("trace.bin", formats.binary_log), ("trace.txt", formats.text_log)]
)
def test_the_modules_log(loaded, name, decode):
    # The events come in the order of their counters, which the module is free to choose.
    keys = ["time", "cpu", "pid", "tid", "ran", "why", "instructions:u", "comm"]
    for data in sample_and_today(loaded, name):
        *slices, drops = records = decode(data)
        whole = [record for record in slices if record["pid"] == slices[0]["pid"]]
        last = whole[-1]
        assert kept(last, keys) == keys and list(last)[-1] == "comm"
        assert (last["cpu"], last["tid"], last["comm"]) == (0, last["pid"], "known")
        assert last["why"] == "exited" and 0 < last["ran"] < last["time"]
        assert last["cycles:k"] > last["r3f24"] == 0
        assert sum(record["instructions:u"] for record in whole) == known(1000)
        assert ("nap", "slept") in {(record["comm"], record["why"]) for record in slices}
        assert kept(drops, ["time", "cpu", "dropped", "pid"]) == ["time", "cpu", "dropped"]
        assert 0 < drops["dropped"] < 100
        times = [record["time"] for record in records]
        assert times == sorted(times)


def assert_slices_of_known(slices):
    last = slices[-1]
    assert (last["comm"], last["why"], last["tid"]) == ("known", "exited", last["pid"])
    assert 0 < last["ran"] < last["time"]
    assert sum(each["instructions:u"] for each in slices) == known(1000)
    assert sum(each["cycles:u"] for each in slices) == 2 * known(1000)


def test_a_csv_trace(loaded):
    columns = f"version,time,ran,cpu,pid,tid,comm,why,dropped,{EVENTS}".split(",")
    for data in sample_and_today(loaded, "trace.csv"):
        rows = formats.csv_trace(data)
        assert kept(rows[0], columns) == columns
        assert {(row["version"], row["cpu"], row["dropped"]) for row in rows} == {(1, 0, 0)}
        assert_slices_of_known(rows)


def test_a_perfetto_trace(loaded):
    for data in sample_and_today(loaded, "trace.pftrace"):
        slices = formats.perfetto_trace(data)
        tracks = {(each["group"], each["track"]) for each in slices}
        assert tracks == {("pmccount trace, version 1", "CPU 0")}
        assert_slices_of_known(slices)


def test_the_reports_for_people(loaded):
    for name in [*STAT_SAMPLES, "compare"]:
        sample, today = sample_and_today(loaded, f"{name}.txt")
        assert first_missing(formats.layout(sample), formats.layout(today)) is None, today.decode()
        if name != "stat-function":
            assert re.search(rf" {known(1000)} ", today.decode().replace(",", ""))


def test_the_columns_of_stat(loaded):
    for name in STAT_SAMPLES:
        sample, today = sample_and_today(loaded, f"{name}.csv")
        header, *released = (line.split(";") for line in formats.layout(sample))
        first, *rows = (line.split(";") for line in formats.layout(today))
        assert first == header == ["# pmccount stat, version 1"]
        for old, new in zip(released, rows, strict=True):
            assert new[: len(old)] == old, name
        count = "224;;instructions:u.total;" if name == "stat-function" else f"{known(1000)};;ins"
        assert count in today.decode()


def test_the_json_of_stat(loaded):
    # These keys have the same value in every run. So do the counts of code written in assembly.
    fixed = ["version", "function", "unit", "event", "pcnt-running", "metric-unit", "valid"]
    for name in STAT_SAMPLES:
        sample, today = map(formats.json_lines, sample_and_today(loaded, f"{name}.json"))
        assert formats.json_types(sample) - formats.json_types(today) == set(), name
        for old, new in zip(sample, today, strict=True):
            is_known = name != "stat-function" or "function" in old and "cycles" not in old["event"]
            for key in fixed + ["count", "counter-value", "metric-value"] * is_known:
                assert new.get(key) == old.get(key), (name, key)


def test_the_json_of_compare(loaded):
    (sample,), (today,) = map(formats.json_lines, sample_and_today(loaded, "compare.json"))
    assert formats.json_types(sample) - formats.json_types(today) == set()
    for report in (sample, today):
        assert (report["version"], report["command"], report["runs"]) == (1, "known 3000000", 1)
        (event,) = report["events"]
        assert report["same_execution"] and report["agree"] and event["event"] == "instructions"
        assert event["user"] == {"pmccount": known(3_000_000), "perf": known(3_000_000)}
