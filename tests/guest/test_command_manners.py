"""The command as a Unix citizen: its signals, its output, its children and its scripts."""

import json
import re

import pytest
from guest import known

pytestmark = [pytest.mark.on("arm64"), pytest.mark.mode("shared")]

STAT = "pmccount stat -e instructions:u"
AWAIT_COUNTING = "await \"grep -qx 'state counting' $results/status\""


def rows(guest, arguments, launcher=""):
    report = guest.sh(f"{launcher} {STAT} -j -o - {arguments}")
    return [json.loads(line) for line in report.splitlines()]


def assert_nothing_is_left(guest):
    assert guest.result("status")["targets"] == 0 and guest.run("pidof sleep pmccount").out == ""


def test_digits_are_grouped_only_as_the_locale_says(loaded):
    total = "awk '/instructions/ { s += $1 } END { print s }'"
    assert loaded.sh(f"{STAT} known 200000 2>&1 | {total}") == f"{known(200_000)}\n"
    assert " 2.000.051 " in loaded.sh(f"LC_ALL=de_DE {STAT} known 200000 2>&1")


def test_the_software_events_and_their_ratios(loaded):
    report = rows(loaded, "-e cycles:u,task-clock,duration_time,cs,cs:u known 5000000")
    lines = {row["event"]: row for row in report}
    # The guest runs at 1 GHz, and an instruction takes 2 ns.
    clock = lines["task-clock"]
    assert 0 < clock["count"] - 2 * known(5_000_000) < 5_000_000
    assert clock["count"] == clock["event-runtime"] < lines["duration_time"]["count"]
    assert (clock["unit"], clock["metric-unit"]) == ("msec", "CPUs utilized")
    assert float(lines["cycles:u"]["metric-value"]) == pytest.approx(1, abs=0.05)
    assert lines["cs:u"]["count"] == 0


def test_two_threads_that_had_one_number_have_a_line_each(loaded):
    reuse = "echo 19999 >/proc/sys/kernel/ns_last_pid"
    script = f"sh -c '{reuse}; known 100000; {reuse}; tiny >/dev/null; true'"
    threads = [row["thread"] for row in rows(loaded, f"--per-thread {script}")]
    assert threads[1:] == ["known-20000", "tiny-20000"]


def test_threads_have_the_numbers_of_the_callers_namespace(loaded):
    threads = rows(loaded, "--per-thread threads 2 10", "unshare -pf --mount-proc")
    assert [row["thread"] for row in threads] == ["threads-2", "threads-3", "threads-4"]


@pytest.mark.parametrize(
    "command",
    [
        "stat -o /tmp/unopened sleep 1000",
        "trace -o /tmp/unopened sleep 1000",
        "stat -I 1 sleep 1000 2>/tmp/full",
        "trace -a -o /tmp/full sleep 1000",
        "top -b -d 0.01 >/tmp/full",
    ],
)
def test_a_signal_ends_it_although_its_reader_has_stalled(loaded, command):
    outcome = loaded.run(f"""
        rm -f /tmp/unopened /tmp/full; mkfifo /tmp/unopened /tmp/full
        exec 5<>/tmp/full; head -c 65536 /dev/zero >&5
        pmccount {command} & {AWAIT_COUNTING}
        usleep 200000; kill $!; wait $!
    """)
    assert outcome.status in (125, 143)
    assert_nothing_is_left(loaded)


def test_it_counts_although_sigchld_is_ignored(guest):
    assert rows(guest, "known 1000", "trap '' CHLD;")[0]["count"] == known(1000)


def test_a_scripts_sigint_ends_a_timer_and_leaves_the_report(loaded):
    outcome = loaded.run(f"""
        (trap '' INT; exec {STAT} -p 1 -- sleep 1000) & await 'pidof sleep'
        kill -INT $!; wait $!
    """)
    assert outcome.status == 130 and "instructions:u" in outcome.err
    assert_nothing_is_left(loaded)


def test_on_a_full_disk_it_waits_for_the_command_and_then_fails(loaded):
    script = "sh -c 'sleep 0.2; echo done'"
    outcome = loaded.run(f"{STAT} -I 1 -o /dev/full {script} || echo status $?")
    assert outcome.out == "done\nstatus 125\n" and "free some space" in outcome.err


@pytest.mark.short_on()
def test_as_many_processes_as_there_can_be_targets(loaded):
    pids = "$(pidof sleep | tr ' ' ,)"
    start = "for _ in $(seq 512); do sleep 1000 >/dev/null 2>&1 & done"
    ready = "await '[ $(pidof sleep | wc -w) = 512 ]'"
    assert " cycles" in loaded.sh(f"{start}; {ready}; pmccount stat -p {pids} true 2>&1")


def test_it_says_which_children_are_not_counted_in_full(loaded):
    late = loaded.sh(f"{STAT} sh -c 'sleep 1000 >/dev/null 2>&1 & known 1' 2>&1")
    assert "with 1 of its children still running" in late
    assert "Note" not in loaded.sh(f"{STAT} sh -c 'known 1; known 2; true' 2>&1")
    early = loaded.sh(f"""
        sh -c 'sleep 1000 & echo $! >/tmp/child; wait' >/dev/null 2>&1 & await '[ -s /tmp/child ]'
        {STAT} -p $! true 2>&1; cat /tmp/child
    """)
    assert re.search(r"running already are left out: (\d+); add them to -p\.\s+\1\n", early)


@pytest.mark.mode("raw", "shared")
def test_a_success_leaves_nothing_in_the_kernel_log(loaded):
    loaded.sh("dmesg -c; pmccount stat true; pmccount list")
    assert loaded.log() == []


def test_cap_perfmon_alone_is_told_why_it_is_not_enough(loaded):
    user = "/usr/bin/setpriv --reuid 1000 --inh-caps +perfmon --ambient-caps +perfmon"
    assert "even one with CAP_PERFMON" in loaded.run(f"{user} {STAT} true").err


def test_the_calls_of_post_are_not_the_commands(loaded):
    program = "functions stepped 1 10 1000"
    report = rows(loaded, f"--function stepped --post '{program}' {program}")
    assert {row["event"]: row["count"] for row in report}["calls"] == 2


def test_an_order_during_the_delay_and_between_short_intervals_is_obeyed(loaded):
    ask = "printf enable >/tmp/ctl; read -r _ </tmp/ack"
    options = f"-I 1 -D 100 --control fifo:/tmp/ctl,/tmp/ack sh -c '{ask}; sleep 0.1; {ask}'"
    assert len(rows(loaded, options, "rm -f /tmp/ctl /tmp/ack; mkfifo /tmp/ctl /tmp/ack;")) > 2
