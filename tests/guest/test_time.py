"""The columns `clock` and `wait`, against the kernel's own `schedstat` and `cpu.stat`."""

import pytest
from guest import WITH_CGROUPS, keyed, table

pytestmark = pytest.mark.portable

OPTIONS = "details=1 events=instructions:u"
# times PID: prints for how long the process has run, and has waited to, once it has stopped.
TIMES = """
    times() { await_state $1 T; usleep 50000; cut -d ' ' -f 1,2 /proc/$1/schedstat; }
    ln -sf /usr/local/bin/nap /tmp/worker
"""


def times_of(row):
    return [row["clock"], row["wait"]]


def row_of(guest, file, key, value):
    (row,) = (row for row in table(guest.read(file)) if row[key] == value)
    return row


def test_a_process_and_its_program_have_the_schedulers_times_and_keep_them_after_the_exit(loaded):
    # The worker shares the only CPU with a process that never sleeps, so it has to wait.
    pid, *figures = map(
        int,
        loaded.sh(f"""{TIMES}
            while :; do :; done >/dev/null 2>&1 & rival=$!
            /tmp/worker 1000000 1000 3000000 >/dev/null 2>&1 & pid=$!; echo $pid
            await_name $pid worker; kill -STOP $pid; times $pid
            control add $pid {OPTIONS}; control add all {OPTIONS}
            kill -CONT $pid; sleep 1; kill -STOP $pid; times $pid; kill $rival
        """).split(),
    )
    expected = [after - before for before, after in zip(figures[:2], figures[2:], strict=True)]
    assert min(expected) > 1_000_000
    lasting = [
        lambda: loaded.result(pid),
        lambda: row_of(loaded, f"{pid}.threads", "tid", pid),
        lambda: row_of(loaded, f"{pid}.programs", "program", "worker"),
        lambda: row_of(loaded, "all.programs", "program", "worker"),
    ]
    assert times_of(row_of(loaded, "all", "pid", pid)) == expected
    assert [times_of(read()) for read in lasting] == [expected] * len(lasting)
    loaded.sh(f"kill -KILL {pid}; await 'grep exited $results/{pid}'")
    for clock, wait in (times_of(read()) for read in lasting):
        assert expected[0] < clock < 2 * expected[0] and expected[1] <= wait


@pytest.mark.on(*WITH_CGROUPS)
@pytest.mark.short_on("intel:shared", "arm64:raw")
def test_a_cgroup_has_the_time_of_its_cpu_stat_and_leaves_it_to_its_parent(loaded):
    def row(path):
        return row_of(loaded, "all.cgroups", "path", path)

    def usage(path):
        return keyed(loaded.sh(f"cat $cgroups{path}/cpu.stat"))["usage_usec"]

    # No process moves while it runs, since `cpu.stat` would give the new cgroup its time since the
    # last tick. A read of `syscall` waits until a stopped process is off the run queue.
    loaded.sh(f"""
        cd $cgroups; mkdir p p/a p/b; control add all {OPTIONS}
        held spawn 20 100000; first=$pid; held threads 4 3000000
        cat /proc/$first/syscall /proc/$pid/syscall
        echo $first >p/a/cgroup.procs; echo $pid >p/b/cgroup.procs; kill -CONT $first $pid
        tenant asleep 2000000 p/a p/b p/a; tenant cloned 1000000 p/b p/a; wait; usleep 100000
    """)
    for path in ("/p", "/p/a", "/p/b"):
        assert row(path)["clock"] // 1000 == usage(path) > 1000
    before = times_of(row("/p"))
    assert before[1] == row("/p/a")["wait"] + row("/p/b")["wait"] > 0
    loaded.sh("cd $cgroups; rmdir p/a p/b; await 'grep \"nr_dying_descendants 0\" p/cgroup.stat'")
    assert times_of(row("/p")) == before


@pytest.mark.on(*WITH_CGROUPS)
@pytest.mark.short_on("intel:shared")
def test_a_cgroups_wait_is_that_of_its_processes(loaded):
    out = loaded.sh(f"""{TIMES}
        cd $cgroups; mkdir a; control add all {OPTIONS}
        for _ in 1 2; do
            held /tmp/worker 1000000 1000 3000000 >/dev/null 2>&1
            times $pid; echo $pid >a/cgroup.procs; pids="$pids $pid"
        done
        kill -CONT $pids; sleep 1; kill -STOP $pids
        for pid in $pids; do times $pid; done
    """)
    waits = [int(line.split()[1]) for line in out.splitlines()]
    assert (
        row_of(loaded, "all.cgroups", "path", "/a")["wait"] == sum(waits[2:]) - sum(waits[:2]) > 0
    )
