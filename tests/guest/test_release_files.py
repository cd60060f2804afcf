"""The first release's files in debugfs. tests/release/README.md has the rules for these tests."""

import re

import pytest
from guest import RESULTS, keyed, known, table
from release.checks import converse, kept

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw")]

EVENTS = ["instructions:u", "cycles:u"]
EXTRAS = ["switches", "migrations", "overflows"]
PROGRAM = "/usr/local/bin/functions"


def assert_keys(text, released):
    """Checks that a file of keys and values has the released ones, in order. None is any value."""
    keys = [line.partition(" ")[0] for line in text.splitlines()]
    assert kept(keys, released) == list(released)
    values = {key: value for key, value in released.items() if value is not None}
    assert {key: keyed(text)[key] for key in values} == values


def assert_columns(text, released):
    """Checks that a table has the released columns, in order, and that the name is still last."""
    columns = text.partition("\n")[0].split()
    assert kept(columns, released) == released and columns[-1] == "comm"


def test_a_process_and_its_threads(loaded):
    pid = int(loaded.sh(f"counted events={','.join(EVENTS)} known 1000; cat /tmp/pid"))
    totals, threads = loaded.read(pid), loaded.read(f"{pid}.threads")
    counts = {"instructions:u": known(1000), "cycles:u": 2 * known(1000)}
    assert_keys(
        totals,
        {"pid": pid, "comm": "known", "state": "exited", "mode": "raw", "valid": "yes"}
        | counts
        | {"threads": 1, "children": 0, "switches": None, "migrations": 0, "overflows": 0},
    )
    columns = ["pid", "tid", "state", "valid", *EVENTS, *EXTRAS, "comm"]
    assert_columns(threads, columns)
    (row,) = table(threads)
    expected = keyed(totals) | {"tid": pid}
    assert [row[column] for column in columns] == [expected[column] for column in columns]


def test_an_invalid_result_has_its_reason_on_the_next_line(loaded):
    pid = loaded.sh("sh -c 'echo add $$ start=exec >/dev/pmccount; echo $$'").strip()
    reason = "the target exited before the exec that was to start it"
    assert f"\nvalid no\nreason {reason}\n" in loaded.read(pid)
    status = loaded.sh("""
        control add 1; insmod meddler.ko; echo selector >/sys/module/meddler/parameters/act
        await 'grep -x "valid no" $results/status'; cat $results/status
    """)
    reason = "IA32_PERFEVTSEL0 of CPU 0 was reset or written by someone else"
    assert f"\nvalid no\nreason {reason}\n" in status
    assert [row["valid"] for row in loaded.threads(1)] == ["no"]


def test_a_name_is_escaped(loaded):
    script = r"""sh -c 'printf " a\\\\b c\n\377" >/proc/$$/comm; echo add $$ >&3; echo $$'"""
    pid = loaded.sh(f"{script} 3>/dev/pmccount").strip()
    name = r"\x20a\\b c\x0a\xff"
    assert (loaded.result(pid)["comm"], loaded.threads(pid)[0]["comm"]) == (name, name)


def test_a_function(loaded):
    offset = loaded.sh("functions where stepped").strip()
    text = loaded.sh(f"""
        held functions stepped 1 10 100
        control add $pid start=exec events=instructions:u,instructions
        control function $pid {offset} {PROGRAM}
        cat $results/$pid.function >/tmp/before
        finish $pid; cat $results/$pid.function
    """)
    # stepped(n) executes 2 * n + 2 instructions.
    assert_keys(
        text,
        {"file": PROGRAM, "offset": offset, "valid": "yes"}
        | {"open": 0, "calls": 2, "abandoned": 0, "skipped": 0}
        | {"instructions:u.total": 224, "instructions:u.min": 22, "instructions:u.max": 202}
        | {f"instructions.{figure}": None for figure in ("total", "min", "max", "probes")},
    )
    assert keyed(loaded.sh("cat /tmp/before"))["instructions:u.min"] == "unknown"


def test_all_tasks(loaded):
    text = loaded.sh(f"control add all events={','.join(EVENTS)}; known 1000; cat $results/all")
    assert_columns(text, ["pid", "threads", "valid", *EVENTS, *EXTRAS, "comm"])
    *processes, ended, idle, total = rows = table(text)
    assert [(row["pid"], row["comm"]) for row in (ended, idle, total)] == [
        ("ended", "-"),
        ("idle", "-"),
        ("total", "-"),
    ]
    assert {row["valid"] for row in rows} == {"yes"}
    assert {row["pid"]: row["comm"] for row in processes}[2] == "kthreadd"
    assert ended["instructions:u"] >= known(1000)
    for column in ["threads", *EVENTS]:
        assert sum(row[column] for row in rows[:-1]) == total[column]


def test_status(loaded):
    idle = {"state": "idle", "mode": "raw", "why": "mode=raw was asked for", "valid": "yes"}
    idle |= {"trace": "off", "period": 0, "targets": 0, "live_targets": 0, "max_targets": 512}
    idle |= {"threads": 0, "max_threads": 262144, "missed_threads": 0, "max_events": 8}
    idle |= {"trace_kib": 0, "trace_drops": 0}
    assert_keys(loaded.read("status"), idle)

    text = loaded.sh("""
        counted '' known 1
        control add 1; control add all events=cycles,r3f24:u; control trace on
        cat $results/status
    """)
    counting = idle | {"state": "counting", "trace": "on", "trace_kib": 1024}
    counting |= {"targets": 3, "live_targets": 2, "threads": None}
    counting |= {"slot0": "cycles targets=2", "slot1": "r3f24:u targets=1", "teardown": None}
    assert_keys(text, counting)
    assert re.fullmatch(r"cycles=\d+ r3f24:u=0", keyed(text)["teardown"])

    cpu = keyed("\n".join(re.findall(r"^cpu0 (.*)", text, re.MULTILINE)))
    released = ["pmu", "LVTPC", "IA32_PERF_GLOBAL_CTRL", "IA32_PERF_GLOBAL_STATUS"]
    released += ["IA32_FIXED_CTR_CTRL"]
    released += [f"IA32_{name}{number}" for number in range(4) for name in ("PERFEVTSEL", "PMC")]
    assert kept(cpu, released) == released
    assert cpu["pmu"].startswith("Intel perfmon version 4, 4 counters of 48 bits")
    assert cpu["IA32_PERFEVTSEL1"] == (
        "0x513f24 event=0x24 umask=0x3f usr=1 os=0 edge=0 int=1 en=1 inv=0 cmask=0x0"
    )


def test_the_names_owners_and_modes(loaded):
    assert "trace" not in loaded.sh("ls $results").split()
    listing = loaded.sh(f"""
        control add 1; control add all; control trace on
        control function 1 $(functions where stepped) {PROGRAM}
        stat -c '%n %A %u %g' /dev/pmccount $results/*
    """)
    names = ["1", "1.threads", "1.function", "all", "status", "trace", "trace.bin"]
    released = {f"{RESULTS}/{name} -r-------- 0 0" for name in names}
    assert (released | {"/dev/pmccount crw------- 0 0"}) - set(listing.splitlines()) == set()


def test_a_result_moves_aside_when_its_pid_is_used_again(loaded):
    pid = loaded.sh("""
        counted events=instructions:u known 1; read -r pid </tmp/pid
        for turns in 2 3; do
            echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
            counted events=instructions:u known $turns
        done
        echo $pid
    """).strip()
    for name, turns in [(f"{pid}.2", 1), (f"{pid}.1", 2), (pid, 3)]:
        assert loaded.result(name)["instructions:u"] == known(turns)
    assert loaded.threads(f"{pid}.1")[0]["instructions:u"] == known(2)
    converse(loaded, [(f"reset {pid}.1", 0, f"ok {pid}.1"), (f"remove {pid}.2", 0, f"ok {pid}.2")])
    files = loaded.sh("ls $results").split()
    assert f"{pid}.1" in files and not [name for name in files if name.startswith(f"{pid}.2")]
