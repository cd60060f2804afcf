"""`all.cgroups`: the counts of every cgroup."""

import pytest
from guest import WITH_CGROUPS, keyed, known, table

EVENTS = ("cycles", "instructions:u")
USER = "instructions:u"
ADD = f"control add all events={','.join(EVENTS)}"
pytestmark = pytest.mark.on(*WITH_CGROUPS)


def by_path(text):
    """The rows of a valid `all.cgroups`, once they have been seen to add up."""
    *rows, idle, total = table(text)
    assert (idle["id"], total["id"], rows[0]["path"]) == ("idle", "total", "/")
    assert {row["valid"] for row in (*rows, idle, total)} == {"yes"}
    for event in EVENTS:
        assert rows[0][event] + idle[event] == total[event]
        for row in rows:
            below = row["path"].rstrip("/") + "/"
            family = (it for it in rows if it is row or it["path"].startswith(below))
            assert sum(it[f"{event}.own"] for it in family) == row[event], row
    return {row["path"]: row for row in rows}


def cgroups_after(guest, script):
    return by_path(guest.sh(f"cd $cgroups\n{script}\ncat $results/all.cgroups"))


@pytest.mark.short_on("intel", "arm64")
@pytest.mark.parametrize("way", ["self", "asleep", "threads", "cloned"])
def test_each_cgroup_gets_exactly_the_work_that_was_done_in_it(loaded, way):
    # Half of the cgroups are older than the target.
    rows = cgroups_after(
        loaded,
        f"""
        mkdir 1 1/a 1/b; {ADD}; mkdir 2 2/a 2/b
        for run in 1 2; do
            [ {way} != threads ] || echo threaded | tee $run/a/cgroup.type >$run/b/cgroup.type
            inside $run tenant {way} ${{run}}000000 $run/a $run/b $run/a
        done
        """,
    )
    # The runs differ only in their turns, and a turn is two instructions.
    for name, turns in (("a", 4_000_000), ("b", 2_000_000)):
        first, second = (rows[f"/{run}/{name}"][USER] for run in (1, 2))
        assert second - first == 2 * turns
        assert 0 < first - 2 * turns < 10_000


@pytest.mark.on("intel", "amd")
@pytest.mark.short_on("intel")
@pytest.mark.boot(smp=4)
def test_a_running_process_is_divided_at_the_moment_of_its_move(loaded):
    # A move waits for RCU, whose thread a real-time task that spins would starve under PREEMPT_RT.
    unpreempted = "chrt -f 1" * (loaded.machine.boot.kernel != "rt")
    script = f"mkdir from to; {ADD}; {unpreempted} tenant running from to >/tmp/turns"
    rows = cgroups_after(loaded, script)
    before, after = map(int, loaded.sh("cat /tmp/turns").split())
    # Around each 10,000 turns, the child takes fewer than 20 instructions to say how far it is.
    assert 2 * before <= rows["/from"][USER] <= 2 * after * 1.001
    assert rows["/to"][USER] >= 2 * 10_000_000


@pytest.mark.mode("shared")
@pytest.mark.short_on("arm64")
@pytest.mark.not_on_debug
def test_each_cgroup_equals_perf_on_the_same_run(loaded):
    job = """inside a known 100000; inside a/b pingpong 50; inside c spawn 20 100
        tenant self 5000 a c a/b; tenant cloned 300 c a/b; tenant asleep 700 a/b c"""
    perf = f"perf stat -a -x, -o /tmp/perf -e {USER} --for-each-cgroup a,a/b,c"
    script = f"mkdir a a/b c; echo +pids >cgroup.subtree_control; {ADD}"
    rows = cgroups_after(loaded, f"{script}\n{perf} sh -ec '. /root/prelude.sh; {job}'")
    lines = [line.split(",") for line in loaded.sh("grep , /tmp/perf").splitlines()]
    assert {f"/{line[3]}": int(line[0]) for line in lines} == {
        path: row[USER] for path, row in rows.items() if path != "/"
    }
    assert rows["/a"][f"{USER}.own"] > known(100_000)


@pytest.mark.short_on("intel")
@pytest.mark.quick
def test_a_removed_cgroup_stays_in_its_parent_and_its_name_starts_from_zero(loaded):
    before = cgroups_after(loaded, f"{ADD}; mkdir -p a/b/c; tenant cloned 50000 a/b/c a/b")
    after = cgroups_after(loaded, "rmdir a/b/c a/b; mkdir a/b")
    assert list(after) == ["/", "/a", "/a/b"]
    assert after["/a"][f"{USER}.own"] == after["/a"][USER] == before["/a"][USER] > 300_000
    assert after["/a/b"]["cycles"] == 0
    assert after["/a/b"]["id"] == int(loaded.sh("stat -c %i $cgroups/a/b")) != before["/a/b"]["id"]


@pytest.mark.short_on("arm64")
def test_short_lived_cgroups_lose_nothing_and_are_not_kept_in_memory(loaded):
    rows = cgroups_after(
        loaded,
        f"""
        {ADD}; mkdir 1 2; tenant churn 1000 100 1; tenant churn 2000 100 2
        await 'cat $results/all.cgroups && grep "nr_dying_descendants 0" cgroup.stat'
        """,
    )
    assert list(rows) == ["/", "/1", "/2"]
    assert rows["/2"][USER] - rows["/1"][USER] == 100 * 2 * 1000


@pytest.mark.short_on("intel")
@pytest.mark.boot(smp=4)
def test_the_cgroups_add_up_and_only_grow_while_everything_moves(loaded):
    out = loaded.sh(f"""
        cd $cgroups; mkdir a a/b c d
        pingpong 100000000 & first=$!
        spawn 100000000 100 & second=$!
        while :; do for to in a c a/b; do
            echo $first >$to/cgroup.procs; echo $second >$to/cgroup.procs
        done; done &
        tenant churn 100 1000000 d &
        {ADD}
        for turn in $(seq 12); do cat $results/all.cgroups; echo; done
    """)
    reads = [by_path(text) for text in out.strip("\n").split("\n\n")]
    for earlier, later in zip(reads, reads[1:], strict=False):
        for path in ("/", "/a", "/a/b", "/c", "/d"):
            assert earlier[path]["cycles.own"] <= later[path]["cycles.own"] < 2**60


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
@pytest.mark.boot(smp=4)
def test_a_cgroup_that_is_made_during_add_all_gets_its_threads(loaded):
    # Each process starts in a new cgroup, some of them while the module walks the 2,000 threads.
    rows = cgroups_after(
        loaded,
        f"""
        mkdir old new; tenant crowd 2000 1 old >/tmp/old & await 'grep ready /tmp/old'
        tenant crowd 150 150 new >/tmp/new & await '[ -e new/5 ]'
        {ADD}; await 'grep ready /tmp/new'; control reset all
        kill $!; await 'grep "populated 0" new/cgroup.events'
        """,
    )
    assert [path for path in rows if path.startswith("/new/") and not rows[path]["cycles"]] == []


@pytest.mark.short_on("intel")
def test_a_pause_and_a_reset_apply_to_the_cgroups(loaded):
    once = cgroups_after(loaded, f"mkdir a b; {ADD}; tenant cloned 1000 a")["/a"][USER]
    script = "control pause all; tenant cloned 5000 a b; control resume all; tenant cloned 1000 a"
    rows = cgroups_after(loaded, script)
    assert (rows["/a"][USER], rows["/b"]["cycles"]) == (2 * once, 0)
    rows = cgroups_after(loaded, "control reset all; tenant cloned 1000 b")
    assert (rows["/a"][USER], rows["/b"][USER]) == (0, once)


@pytest.mark.short_on("intel")
@pytest.mark.mode("shared")
def test_a_path_stays_one_field_and_a_cgroup_past_the_limit_is_in_its_parent(loaded):
    rows = cgroups_after(
        loaded,
        rf"""
        {ADD}; mkdir 'a b ' "$(printf 'x\377\t\\')"
        for level in $(seq 17); do mkdir {"n" * 250}; cd -P {"n" * 250} 2>/dev/null || break; done
        tenant cloned 1000 $(ls -d n* 2>/dev/null || echo .)
        """,
    )
    assert {r"/a b\x20", r"/x\xff\x09\\"} < rows.keys()
    deepest = max(rows, key=len)
    assert len(deepest) == 16 * 251 and rows[deepest][f"{USER}.own"] > 2000


@pytest.mark.on("arm64")
@pytest.mark.mode("shared")
@pytest.mark.not_on_debug
@pytest.mark.short_on()
def test_a_cgroup_that_is_left_out_is_counted_and_gets_its_row_once_there_is_room(loaded):
    # The paths of 4,200 cgroups of 4,000 bytes are more than the table's 16 MiB.
    deep = "/".join(["n" * 250] * 15)
    web = f"{deep}/{'w' * 250}"
    full = keyed(
        loaded.sh(f"""
            cd $cgroups; {ADD}; mkdir -p {deep}
            (cd {deep}; seq 4200 | sed 's/^/{"n" * 240}/' | xargs mkdir)
            mkdir {web}; inside {web} known 1000; cat $results/all.validity
        """)
    )
    assert full["valid"] == "yes" and 1 < full["unlisted_cgroups"] < 100
    rows = cgroups_after(loaded, f"(cd {deep}; rmdir n*)")
    assert rows[f"/{web}"][USER] > known(1000) and loaded.read("all.validity") == "valid yes\n"


@pytest.mark.short_on("intel")
@pytest.mark.mode("shared")
def test_moving_a_process_allocates_nothing(loaded):
    made = loaded.sh(f"""
        cd $cgroups; mkdir a; insmod ~/kmallocs.ko; {ADD}; cd /sys/module/kmallocs/parameters
        crew 100 0 1 >/tmp/crew & await 'grep Threads:.101 /proc/$!/status'
        echo $$ >watched; echo $! >$cgroups/a/cgroup.procs; read -r made <made; echo $made
        /bin/true; read -r made <made; echo $made
    """)
    at_move, at_fork = map(int, made.split())
    assert at_move == 0 < at_fork
