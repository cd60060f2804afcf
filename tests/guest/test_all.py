"""`add all`: system-wide counting."""

from errno import EEXIST, EINVAL

import pytest
from guest import known, table

pytestmark = pytest.mark.portable

EVENTS = ("cycles", "instructions:u")
ADD = f"control add all events={','.join(EVENTS)}"


def by_pid(text):
    rows = table(text)
    assert [row["pid"] for row in rows[-3:]] == ["ended", "idle", "total"]
    assert {row["valid"] for row in rows} == {"yes"}
    for event in EVENTS:
        assert sum(row[event] for row in rows[:-1]) == rows[-1][event]
    return {row["pid"]: row for row in rows}


@pytest.mark.boot(smp=4)
@pytest.mark.quick
@pytest.mark.short_on("intel")
def test_the_rows_add_up_exactly_while_tasks_come_go_and_switch(loaded):
    # Under this load, hotplug stalls QEMU's ARMv7 guests even with no module loaded.
    online = "/dev/null" if loaded.cpu == "armv7" else "/sys/devices/system/cpu/cpu2/online"
    out = loaded.sh(f"""
        pingpong 100000000 & spawn 100000000 100 &
        while :; do threads 4 1000; done &
        {ADD}
        for turn in $(seq 12); do
            cat $results/all; echo
            [ $turn != 4 ] || echo 0 >{online}
            [ $turn != 8 ] || echo 1 >{online}
        done
    """)
    reads = [by_pid(text) for text in out.strip("\n").split("\n\n")]
    for earlier, later in zip(reads, reads[1:], strict=False):
        assert later["total"]["cycles"] > earlier["total"]["cycles"]
        assert all(
            later[pid]["cycles"] >= earlier[pid]["cycles"] for pid in later.keys() & earlier.keys()
        )
    assert min(reads[-1][row]["cycles"] for row in ("ended", "idle")) > 0
    assert not loaded.result("status")["teardown"].startswith("cycles=0 ")


@pytest.mark.short_on("intel")
def test_present_and_future_processes_have_rows_and_the_ended_share_one(loaded):
    loaded.sh(f"held known 1000000; echo $pid >/tmp/pid; {ADD}")
    pid = int(loaded.sh("cat /tmp/pid"))
    later = loaded.start("crew 3 0 100000")
    loaded.sh(f"await_state {later} S; await 'grep Threads:.4 /proc/{later}/status'")
    before = by_pid(loaded.read("all"))
    assert (before[1]["comm"], before[2]["comm"], before[pid]["cycles"]) == ("init", "kthreadd", 0)
    assert (before[later]["comm"], before[later]["threads"]) == ("crew", 4)
    assert before["total"]["threads"] == pytest.approx(
        int(loaded.sh("ls -d /proc/[0-9]*/task/* | wc -l")), abs=5
    )
    loaded.sh(f"kill -CONT {pid}; await '! [ -e /proc/{pid} ]'")
    after = by_pid(loaded.read("all"))
    assert pid not in after
    assert after["ended"]["instructions:u"] - before["ended"]["instructions:u"] > known(1_000_000)
    assert after["idle"]["instructions:u"] == 0


@pytest.mark.mode("shared")
def test_the_total_agrees_with_perf_on_the_whole_cpu(loaded):
    job = "sh -c 'cat $0 >/tmp/1; known 30000000; cat $0 >/tmp/2' $results/all"
    loaded.sh(f"{ADD}; cat $results/all >/tmp/0")
    perf = loaded.perf(f"-a {job}", ",".join(EVENTS))
    loaded.sh("cat $results/all >/tmp/3")
    totals = [by_pid(loaded.sh(f"cat /tmp/{number}"))["total"] for number in range(4)]
    # perf counts for longer than the inner two reads span, and for less than the outer two.
    for event, each in zip(EVENTS, (2, 1), strict=True):
        inner, outer = totals[2][event] - totals[1][event], totals[3][event] - totals[0][event]
        assert each * known(30_000_000) < inner < perf[event] < outer
    assert inner == pytest.approx(perf["instructions:u"], rel=0.01)


def test_a_process_keeps_the_counts_of_its_ended_threads(loaded):
    out = loaded.sh(f"""
        held thread-exec sh -c 'touch /tmp/execed$$; kill -STOP $$'
        {ADD}
        control add $pid events=instructions:u children=0
        kill -CONT $pid; await "[ -e /tmp/execed$pid ]"; await_state $pid T
        echo $pid; cat $results/all
    """)
    pid, _, text = out.partition("\n")
    row = by_pid(text)[int(pid)]
    assert row["threads"] == 1 and row["instructions:u"] == loaded.result(pid)["instructions:u"]
    assert len(loaded.threads(pid)) == 2


def test_all_can_be_reset_and_removed_beside_other_targets(loaded):
    loaded.sh(f"{ADD}; known 3000000")
    assert loaded.tell("add all")[0] == EEXIST
    assert loaded.tell("add all start=exec")[0] == EINVAL
    assert loaded.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
    assert by_pid(loaded.sh("control reset all; cat $results/all"))["total"][
        "instructions:u"
    ] < known(100_000)
    assert loaded.tell("remove all") == (0, "ok all\n")
    status = loaded.result("status")
    assert (status["state"], status["threads"]) == ("idle", 0)
