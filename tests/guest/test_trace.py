"""The log of context switches. ftrace is the independent reference."""

import base64
import re
import struct
from errno import EBUSY

import pytest
from guest import known

pytestmark = pytest.mark.portable

EVENTS = "cycles,instructions:u"
FTRACE = "/sys/kernel/tracing"


def records(text):
    def parse(line):
        fields, _, comm = line.partition(" comm=")
        pairs = (field.split("=") for field in fields.split())
        return {key: int(value) if value.isdigit() else value for key, value in pairs} | {
            "comm": comm
        }

    return [parse(line) for line in text.splitlines()]


def drain(guest):
    return records(guest.sh("control trace off; cat $results/trace"))


def test_each_switch_is_logged_as_ftrace_sees_it(loaded):
    loaded.start("known 4000000000")
    pid = loaded.sh(f"""
        held nap 6 2000 15000000
        control trace on
        control add $pid
        echo local >{FTRACE}/trace_clock
        echo >{FTRACE}/trace
        echo "prev_pid == $pid" >{FTRACE}/events/sched/sched_switch/filter
        echo 1 >{FTRACE}/events/sched/sched_switch/enable
        finish $pid
        echo 0 >{FTRACE}/events/sched/sched_switch/enable
        echo $pid
    """)
    result, witness = loaded.result(pid), loaded.sh(f"cat {FTRACE}/trace")
    seen = re.findall(r" (\d+\.\d+): sched_switch: .*prev_state=(\S)", witness)
    *slices, last = drain(loaded)
    assert last["why"] == "exited" and len(slices) == result["switches"]
    # ftrace goes on to see the thread's teardown.
    assert [record["why"] for record in slices] == [
        "preempted" if state == "R" else "slept" for _, state in seen[: len(slices)]
    ]
    assert {record["why"] for record in slices} == {"preempted", "slept"}
    assert float(seen[len(slices)][0]) * 1e9 + 1000 >= last["time"]
    # Each record lies between ftrace's switch before and its switch after.
    times = [0] + [float(time) * 1e9 for time, _ in seen]
    for number, record in enumerate(slices):
        assert times[number] < record["time"] - record["ran"] + 1000 < times[number + 2]
        assert (record["cpu"], record["pid"], record["tid"]) == (0, result["pid"], result["pid"])
    assert last["comm"] == "nap"


@pytest.mark.boot(smp=4)
@pytest.mark.quick
@pytest.mark.short_on("intel")
def test_a_threads_records_add_up_to_its_total_even_while_it_is_read(loaded):
    loaded.sh("control trace on")
    pid = loaded.sh(f"""
        held threads 6 5000000
        control add $pid start=exec events={EVENTS}
        kill -CONT $pid
        until grep -qx 'state exited' $results/$pid; do cat $results/$pid.threads >/dev/null; done
        echo $pid
    """).strip()
    assert loaded.result(pid)["valid"] == "yes"
    log, rows = drain(loaded), loaded.threads(pid)
    assert len(rows) == 7 and len({record["cpu"] for record in log}) > 1
    for row in rows:
        own = [record for record in log if record["tid"] == row["tid"]]
        assert len(own) == row["switches"] + 1
        for event in EVENTS.split(","):
            assert sum(record[event] for record in own) == row[event]


def test_a_full_ring_drops_records_and_says_where(loaded):
    loaded.sh("control trace on size=1")
    first = loaded.count("nap 40 5000 1", "instructions:u")
    early = records(loaded.sh("dd if=$results/trace bs=200 count=3 2>/dev/null"))
    second = loaded.count("nap 40 5000 1", "instructions:u")
    drops = loaded.result("status")["trace_drops"]
    log = early + drain(loaded)
    runs = [record.get("pid", "dropped") for record in log]
    assert [pid for at, pid in enumerate(runs) if runs[at - 1 : at] != [pid]] == [
        *(first["pid"], "dropped", second["pid"], "dropped")
    ]
    assert sum(record.get("dropped", 0) for record in log) == drops
    assert (
        sum(record.get("dropped", 1) for record in log)
        == first["switches"] + second["switches"] + 2
    )


def test_reading_blocks_polls_and_consumes(loaded):
    loaded.sh("control trace on")
    assert loaded.sh("poll $results/trace 30") == "timeout again\n"
    assert (
        loaded.sh("(usleep 50000; counted '' known 1) & poll $results/trace 100000; wait")
        == "readable data\n"
    )
    out = loaded.sh("""
        cat $results/trace >/dev/null & await_state $! S; kill $!; wait
        cat $results/trace >/tmp/log & reader=$!
        counted events=instructions:u known 1000
        await 'grep exited /tmp/log'
        rmmod pmccount 2>/dev/null && exit 1
        control trace off; wait $reader
        cat /tmp/log $results/trace
    """)
    assert sum(record["instructions:u"] for record in records(out)) == known(1000)
    assert loaded.sh("poll $results/trace 100000") == "hangup end\n"


def test_the_binary_form_is_as_documented(loaded):
    loaded.sh("control trace on size=1")
    result = loaded.count("nap 30 5000 1000", "instructions:u,r11:k")
    data = base64.b64decode(
        loaded.sh("control trace off; dd if=$results/trace.bin bs=5 2>/dev/null | base64")
    )
    assert data[:16] == b"PMCCOUNT" + struct.pack("<II", 1, 0)
    at, kinds, awake = 16, [], 0
    while at < len(data):
        kind, length, cpu, time = struct.unpack_from("<HHIQ", data, at)
        if kind == 1:
            ran, pid, tid, why, count, comm = struct.unpack_from("<QIIII16s", data, at + 16)
            counts = dict(struct.iter_unpack("<QQ", data[at + 56 : at + length]))
            assert (cpu, pid, tid, count) == (0, result["pid"], result["pid"], 2)
            assert 0 < ran < time and why in (0, 1)
            assert set(counts) == {1 | 1 << 62, 0x11 | 1 << 60 | 1 << 61}
            # A preemption may cut the spin between two sleeps into several slices.
            awake += counts[1 | 1 << 62]
            if why == 1:
                assert awake >= 2000 and comm == b"nap" + bytes(13)
                awake = 0
        else:
            (dropped,) = struct.unpack_from("<Q", data, at + 16)
        kinds.append(kind)
        at += length
    assert kinds[-1] == 2 and kinds.count(1) + dropped == result["switches"] + 1


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("raw")
def test_unread_records_are_never_lost_to_a_command(loaded):
    loaded.sh("control trace on size=8")
    loaded.count("known 1000", "instructions:u")
    loaded.sh("control trace off")
    loaded.count("known 5", "instructions:u")
    assert loaded.tell("trace on size=16")[0] == EBUSY
    assert loaded.tell("trace on") == (0, "ok\n")
    loaded.count("known 2000", "cycles:u")
    log = drain(loaded)
    assert sum(record.get("instructions:u", 0) for record in log) == known(1000)
    assert sum(record.get("cycles:u", 0) for record in log) == 2 * known(2000)
    assert loaded.sh("control trace on size=9; grep trace_kib $results/status") == "trace_kib 16\n"


def test_a_name_stays_on_its_line(loaded):
    loaded.sh(r"""
        control trace on
        sh -c 'printf "a\ntime=1 \033" >/proc/$$/comm; echo add $$ >/dev/pmccount'
    """)
    assert {record["comm"] for record in drain(loaded)} == {r"a\x0atime=1 \x1b"}
