"""The module's parameters, and the keys and columns of its files, as in docs/interface.md."""

import re

import pytest
from guest import ACT, UNPREEMPTED, keyed, known, table

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw")]

EVENTS = ["instructions:u", "cycles:u"]
COUNTS = [*EVENTS, "switches", "migrations", "overflows"]
# A shell that has one child. The last command keeps the shell from replacing itself.
PARENT = "/usr/bin/sh -c 'known 1000; true'"


def test_by_default_cycles_are_counted_with_children(guest):
    result = keyed(
        guest.sh(f"insmod pmccount.ko; counted '' {PARENT}; cat $results/$(cat /tmp/pid)")
    )
    assert result["cycles"] > 2 * known(1000) and "instructions" not in result
    assert result["children"] == 1


def test_each_parameter_takes_effect_and_is_the_default_of_add(guest):
    parameters = f"events={','.join(EVENTS)} children=0 period=100000 max_threads=77"
    pid = guest.sh(f"""
        held {PARENT}; {guest.insmod(f"pid=$pid {parameters}")}; finish $pid
        control add 1; echo $pid
    """).strip()
    status = guest.result("status")
    assert (status["period"], status["max_threads"]) == (100_000, 77)
    assert guest.result(pid)["children"] == 0
    added = keyed(guest.sh(f"{UNPREEMPTED}; counted '' known 104000; cat $results/$(cat /tmp/pid)"))
    assert [added[event] for event in EVENTS] == [known(104_000), 2 * known(104_000)]
    # The counters go through 10.4 and 20.8 periods, which leaves room for each interrupt's skid.
    assert added["overflows"] >= 30
    assert guest.count(PARENT, "cycles", "children=1")["children"] == 1
    # Only the targets of pid= have their totals logged, and each only once.
    guest.sh("rmmod pmccount")
    (totals,) = (line for line in guest.log() if line.startswith("pid "))
    assert totals.startswith(f"pid {pid}, comm sh, state exited, mode raw, valid yes, ")


def test_add_takes_each_option_at_its_default_or_its_limit(loaded):
    options = "start=now children=1 threads=1 irq=include owned=0 period=2147483648"
    assert loaded.tell(f"add 1 {options}".ljust(1024)) == (0, "ok 1\n")
    assert loaded.result(1)["state"] == "running"
    assert loaded.tell("trace on size=8 owned=0") == (0, "ok\n")


def test_the_columns_of_the_tables(loaded):
    result = loaded.count("known 1000", ",".join(EVENTS))
    (row,) = loaded.threads(result["pid"])
    assert list(row) == ["pid", "tid", "state", "valid", *COUNTS, "comm"]
    assert row.items() <= (result | {"tid": result["pid"]}).items()
    rows = table(loaded.sh(f"control add all events={','.join(EVENTS)}; cat $results/all"))
    assert list(rows[0]) == ["pid", "threads", "valid", *COUNTS, "comm"]
    assert [row["comm"] for row in rows[-3:]] == ["-"] * 3
    assert sum(row["threads"] for row in rows[:-1]) == rows[-1]["threads"]


def test_status_has_the_settings_and_what_is_in_use(loaded):
    idle = {"state": "idle", "mode": "raw", "valid": "yes", "trace": "off", "period": 0}
    idle |= {"targets": 0, "live_targets": 0, "max_targets": 512, "max_events": 8}
    idle |= {"max_threads": 262144, "missed_threads": 0, "trace_kib": 0, "trace_drops": 0}
    assert idle.items() <= loaded.result("status").items()
    loaded.sh("""
        counted '' known 1
        control add 1; control add all events=cycles,r3f24:u; control trace on
    """)
    status = loaded.result("status")
    counting = idle | {"state": "counting", "trace": "on", "trace_kib": 1024}
    counting |= {"targets": 3, "live_targets": 2}
    counting |= {"slot0": "cycles targets=2", "slot1": "r3f24:u targets=1"}
    assert {key: status[key] for key in counting} == counting
    assert re.fullmatch(r"cycles=\d+ r3f24:u=0", status["teardown"])


def test_the_reason_follows_valid_no_and_a_removal_starts_afresh(loaded):
    loaded.sh(f"control add 1; insmod meddler.ko; echo selector >{ACT}")
    for name in ("status", 1):
        assert "\nvalid no\nreason " in loaded.read(name)
    assert loaded.sh("control remove 1; control add 2; grep valid $results/2") == "valid yes\n"


def test_every_file_is_roots_alone(loaded):
    assert "trace" not in loaded.sh("ls $results").split()
    device, *files = loaded.sh("""
        control add 1; control add all; control trace on
        control probe 1 1 $(functions sites stepped) /usr/local/bin/functions
        cd $results; stat -c '%a %u %g %n' /dev/pmccount *
    """).splitlines()
    assert device == "600 0 0 /dev/pmccount"
    assert [file for file in files if not file.startswith("400 0 0 ")] == ["600 0 0 control"]
    assert {"1.function1", "all", "trace", "trace.bin"} <= {file.split()[3] for file in files}
