"""Which threads a target includes, and when."""

import re

import pytest
from guest import UNPREEMPTED, keyed, known, table

pytestmark = pytest.mark.portable

# A thread's start and end, and a shell's steps up to an exec, take fewer instructions than this.
OVERHEAD = 20_000


def spun(row, turns):
    return 0 <= row["instructions:u"] - 2 * turns < OVERHEAD


def start_crew(guest, arguments):
    """Starts a `crew`. Returns its PID, and the ID of one of its other threads."""
    script = f"rm -f /tmp/tid; crew {arguments} >/tmp/tid & await '[ -s /tmp/tid ]'"
    return map(int, guest.sh(f"{script}; echo $! $(cat /tmp/tid)").split())


def release_crew(guest, pid):
    guest.sh(f"kill -USR1 {pid}; await '! [ -e /proc/{pid} ]'")


@pytest.mark.quick
def test_insmod_counts_a_process_and_keeps_its_result(guest):
    load = guest.insmod("pid=$pid events=instructions:u")
    pid = int(guest.sh(f"held known 1000000; {load}; finish $pid; echo $pid"))
    result = guest.result(pid)
    assert list(result) == [
        *("pid", "comm", "state", "mode", "valid", "instructions:u"),
        *("threads", "children", "switches", "migrations", "overflows"),
    ]
    assert list(result.values())[:5] == [pid, "known", "exited", guest.mode, "yes"]
    # The shell's last steps before its exec are counted too.
    assert 0 < result["instructions:u"] - known(1_000_000) < OVERHEAD
    guest.sh("known 100000")
    assert guest.result(pid) == result
    guest.sh("rmmod pmccount")
    (line,) = (line for line in guest.log() if line.startswith(f"pid {pid},"))
    assert f"instructions:u {result['instructions:u']}," in line


def test_several_pids_are_counted_and_logged_at_unload(guest):
    first, second = guest.start("sleep 1000"), guest.start("sleep 1000")
    guest.load(f"pid={first},{second},{first}")
    names = [
        f"{pid}{ending}"
        for pid in (first, second)
        for ending in ("", ".cores", ".programs", ".threads")
    ]
    assert set(guest.sh("ls $results").split()) == {*names, "control", "cores", "status"}
    assert set(guest.sh("stat -c %a $results/[0-9s]* $results/cores").split()) == {"400"}
    assert guest.sh("stat -c %a /dev/pmccount $results/control; rmmod pmccount") == "600\n600\n"
    assert sum("state running" in line for line in guest.log()) == 2


@pytest.mark.quick
def test_existing_and_new_threads_are_all_counted(guest):
    pid, _ = start_crew(guest, "3 4 500000")
    guest.load(f"pid={pid} events=instructions:u children=0")
    assert guest.result(pid)["threads"] == 4
    release_crew(guest, pid)
    result, (leader, *workers) = guest.result(pid), guest.threads(pid)
    assert (result["threads"], result["children"], result["state"]) == (8, 0, "exited")
    assert leader["tid"] == pid and len(workers) == 7
    assert all(spun(row, 500_000) for row in workers)
    for column in ("instructions:u", "switches"):
        assert sum(row[column] for row in [leader, *workers]) == result[column]


def test_a_threads_id_stands_for_its_whole_process_once(guest):
    pid, tid = start_crew(guest, "2 0 1000")
    guest.load(f"pid={tid},{pid}")
    assert (
        guest.sh("cd $results; echo [0-9]*") == f"{pid} {pid}.cores {pid}.programs {pid}.threads\n"
    )
    assert guest.result(pid)["threads"] == 3
    assert guest.tell(f"add {tid}") == (
        17,
        f"process {pid} is already a target; reset or remove it\n",
    )
    assert guest.tell(f"remove {tid}") == (0, f"ok {pid}\n")


@pytest.mark.quick
def test_children_are_counted_unless_turned_off(loaded):
    command = "/usr/bin/sh -c 'known 100000; (known 200000; true); true'"
    family = loaded.count(command, "instructions:u")
    rows = loaded.threads(family["pid"])
    programs = [row["instructions:u"] for row in rows if row["comm"] == "known"]
    assert family["children"] == len(rows) - 1 == 3
    assert all(
        0 < got - known(turns) < OVERHEAD
        for got, turns in zip(programs, (100_000, 200_000), strict=True)
    )
    alone = loaded.count(command, "instructions:u", "children=0")
    assert alone["children"] == 0
    assert abs(alone["instructions:u"] - rows[0]["instructions:u"]) < 1000


def test_a_target_lives_until_its_last_child_has_gone(loaded):
    loaded.sh("counted '' /usr/bin/sh -c 'sleep 1000 & echo $! >/tmp/child'")
    assert loaded.result("$(cat /tmp/pid)")["state"] == "running"
    loaded.sh("kill $(cat /tmp/child); await 'grep -q exited $results/$(cat /tmp/pid)'")


def test_start_exec_waits_and_counts_nothing_before(loaded):
    out = loaded.sh("""
        held known 1000
        control add $pid start=exec events=instructions:u
        echo $pid; cat $results/$pid
    """)
    pid, _, before = out.partition("\n")
    assert (keyed(before)["state"], keyed(before)["instructions:u"]) == ("waiting", 0)
    loaded.sh(f"kill -CONT {pid}; await 'grep -q exited $results/{pid}'")
    assert loaded.result(pid)["instructions:u"] == known(1000)


def test_a_target_that_never_execs_is_not_a_valid_zero(loaded):
    loaded.run("counted '' /no/such/program")
    result = loaded.result("$(cat /tmp/pid)")
    assert result["valid"] == "no" and "before the exec" in result["reason"]


def test_an_exec_from_a_thread_that_is_not_the_leader_is_followed(loaded):
    result = loaded.count("thread-exec known 1000000", "instructions:u", prefix=UNPREEMPTED)
    assert (result["comm"], result["threads"]) == ("known", 2)
    short = loaded.count("thread-exec known 1000", "instructions:u", prefix=UNPREEMPTED)
    difference = result["instructions:u"] - short["instructions:u"]
    assert difference == pytest.approx(known(1_000_000) - known(1000), abs=100)


@pytest.mark.boot(smp=4)
@pytest.mark.short_on("arm64", "intel")
def test_a_thread_is_followed_from_cpu_to_cpu(loaded, reference):
    result = loaded.count(
        "wander 12 1000000", "instructions:u", prefix="taskset -p 1 $$ >/dev/null"
    )
    perf = reference.perf("wander 12 1000000", "migrations", launcher="taskset 1")
    assert result["migrations"] == perf["migrations"] == 12
    assert result["instructions:u"] >= 24_000_000
    if loaded.is_x86:
        idle = loaded.count("wander 12 1", "instructions:u", prefix="taskset -p 1 $$ >/dev/null")
        assert spun(
            {"instructions:u": result["instructions:u"] - idle["instructions:u"]}, 11_999_988
        )


@pytest.mark.boot(smp=4)
@pytest.mark.short_on("arm64", "intel")
def test_a_read_includes_the_slice_of_a_running_thread_and_interrupts_only_its_cpu(loaded):
    out = loaded.sh("""
        taskset -p 1 $$ >/dev/null
        # The target spins only once all is set up: see "Limits of the emulators" in testing.md.
        chrt -f 1 taskset 2 sh -c 'kill -STOP $$; exec known 4000000000' & pid=$!
        await_state $pid T
        control add $pid events=instructions:u
        cd /sys/kernel/tracing; echo >trace; echo 1 >events/csd/csd_queue_cpu/enable
        kill -CONT $pid; await "grep -q known /proc/$pid/comm"
        for _ in $(seq 40); do
            while read -r key value; do
                case $key in instr*|switches) printf '%s ' $value;; esac
            done <$results/$pid
            echo
        done
        echo 0 >tracing_on; kill $pid; wait
        echo 0 >events/csd/csd_queue_cpu/enable; echo 1 >tracing_on
    """)
    reads = [line.split() for line in out.splitlines()]
    counts, switches = ([int(read[column]) for read in reads] for column in (0, 1))
    assert counts == sorted(counts)
    assert len(set(counts)) > len(set(switches)) + 10
    calls = re.findall(r" cpu=(\d+) .*func=\S*pmccount", loaded.sh("cat /sys/kernel/tracing/trace"))
    assert set(calls) == {"1"} and len(calls) > 20


def test_a_thread_in_two_targets_counts_for_each_from_its_own_start(loaded):
    inner = (
        "echo \\$\\$ >/tmp/inner; echo add \\$\\$ start=exec events=instructions:u >/dev/pmccount"
    )
    outer = loaded.count(
        f"/usr/bin/sh -c 'sh -c \"{inner}; exec known 100000\"; true'", "instructions:u"
    )
    pid = int(loaded.sh("cat /tmp/inner"))
    (row,) = (row for row in loaded.threads(outer["pid"]) if row["pid"] == pid)
    assert loaded.result(pid)["instructions:u"] == known(100_000) < row["instructions:u"]


@pytest.mark.quick
def test_reset_starts_again_from_zero(loaded):
    pid = loaded.sh("""
        sh -c 'echo add $$ events=instructions:u >/dev/pmccount; known 500000; kill -STOP $$
               exec known 100000' &
        await_state $! T; echo $!
    """).strip()
    assert loaded.result(pid)["instructions:u"] > known(500_000)
    assert loaded.tell(f"reset {pid}") == (0, f"ok {pid}\n")
    result = loaded.result(pid)
    assert [result[key] for key in ("instructions:u", "switches", "children", "threads")] == [
        0,
        0,
        0,
        1,
    ]
    loaded.sh(f"kill -CONT {pid}; await 'grep -q exited $results/{pid}'")
    assert 0 < loaded.result(pid)["instructions:u"] - known(100_000) < OVERHEAD


def test_a_reused_pid_moves_the_old_results_aside(loaded):
    for turns in (100, 200, 300):
        prefix = "echo 19999 >/proc/sys/kernel/ns_last_pid"
        assert loaded.count(f"known {turns}", "instructions:u", prefix=prefix)["pid"] == 20000
    counts = [loaded.result(name)["instructions:u"] for name in ("20000", "20000.1", "20000.2")]
    assert counts == [known(300), known(200), known(100)]
    assert loaded.threads("20000.2")[0]["instructions:u"] == known(100)
    assert loaded.tell("reset 20000.1") == (0, "ok 20000.1\n")
    assert loaded.result("20000.1")["instructions:u"] == 0
    assert loaded.tell("remove 20000.1") == (0, "ok 20000.1\n")
    endings = ("", ".cores", ".programs", ".threads")
    left = {name + ending for name in ("20000", "20000.2") for ending in endings}
    assert set(loaded.sh("cd $results; echo 2*").split()) == left


def test_a_pid_is_read_in_the_writers_namespace(loaded):
    script = "echo add 1 start=exec events=instructions:u | tell; exec known 1000"
    reply = loaded.sh(f"unshare -p -f sh -c '{script}'").split()
    assert reply[0] == "ok" and reply[1] != "1"
    (row,) = (row for row in loaded.threads(reply[1]) if row["comm"] == "known")
    assert (row["pid"], row["instructions:u"]) == (int(reply[1]), known(1000))


def test_a_kernel_thread_is_counted(guest):
    # RCU's thread has work to do whenever a process exits.
    pid = int(guest.sh("pidof rcu_preempt rcu_sched"))
    guest.load(f"pid={pid} events=instructions:u,instructions:k")
    guest.sh(f"await 'grep -q \"^switches [1-9]\" $results/{pid}'")
    result = guest.result(pid)
    assert (result["valid"], result["instructions:u"]) == ("yes", 0)
    assert result["instructions:k"] > 0


@pytest.mark.short_on("intel:shared", "armv7:raw")
def test_thousands_of_short_children_are_all_counted_in_bounded_rows(loaded):
    result = loaded.count("spawn 4200 500", "instructions:u")
    rows = loaded.threads(result["pid"])
    children = [row["instructions:u"] for row in rows if row["pid"] not in (0, result["pid"])]
    assert result["children"] == 4200 and len(rows) == 4097
    assert len(set(children)) == 1 and 1000 < children[0] < 1100
    assert sum(row["instructions:u"] for row in rows) == result["instructions:u"]
    assert loaded.result("status")["threads"] == 0


def test_a_thread_past_max_threads_makes_the_result_invalid(guest):
    guest.load("max_threads=3")
    pid, _ = start_crew(guest, "3 0 1")
    assert guest.tell(f"add {pid}") == (
        28,
        "more than 3 threads would be followed; raise max_threads\n",
    )
    assert guest.count("threads 2 1000", "cycles")["threads"] == 3
    pid, _ = start_crew(guest, "2 2 1000000")
    guest.sh(f"control add {pid}; taskset -a -p 1 {pid}; chrt -f -p 1 {pid}")
    release_crew(guest, pid)
    result = guest.result(pid)
    assert result["valid"] == "no" and "max_threads" in result["reason"]
    assert {row["valid"] for row in guest.threads(pid)} == {"no"}
    assert guest.result("status")["missed_threads"] == 2


def test_a_name_cannot_forge_a_line_or_reach_the_terminal(loaded):
    out = loaded.sh(r"""
        printf '\nvalid no\033[\377\\ ' >/proc/$$/comm
        control add $$ children=0; cat $results/$$; echo; cat $results/$$.threads
    """)
    totals, threads = out.split("\n\n")
    escaped = r"\x0avalid no\x1b[\xff\\\x20"
    assert (keyed(totals)["comm"], keyed(totals)["valid"]) == (escaped, "yes")
    assert [row["comm"] for row in table(threads)] == [escaped]
