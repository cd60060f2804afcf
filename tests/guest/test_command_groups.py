"""`stat` and `top` by cgroup and by program, and `stat --irq`."""

import json

import pytest
from guest import known, table

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared")]

USER = "instructions:u"
# Other names for `known`. The last has the separator of `-x,` in it.
LINKS = (
    "mkdir -p /tmp/bin; cd /tmp/bin; for name in cc ld a,b; do ln -sf $(which known) $name; done"
)


def lines(guest, arguments, prefix=""):
    """Runs `pmccount stat -x,`, and returns the columns of each line."""
    report = guest.sh(f"{prefix}\npmccount stat -x, {arguments} 2>&1 >/dev/null")
    return [line.split(",") for line in report.splitlines() if not line.startswith("#")]


def test_stat_counts_a_cgroup_as_perf_does_on_the_same_run(loaded):
    # The work starts after both tools have. The last cgroup is removed before they stop.
    job = "sh -c 'tenant cloned 70000 a a/b c; tenant self 900 c a/b; rmdir c'"
    selection = f"-a -x, -e {USER},cycles:u --for-each-cgroup a,a/b,c"
    out = loaded.sh(f"""
        cd $cgroups; mkdir a a/b c; echo +pids >cgroup.subtree_control
        pmccount perf stat -o /tmp/ours {selection} perf stat -o /tmp/perfs {selection} {job}
        for tool in ours perfs; do grep , /tmp/$tool | cut -d , -f 1-4 | xargs; done
    """)
    ours, perfs = out.splitlines()
    assert ours == perfs and len(ours.split()) == 6 and ours[0].isdigit()


def test_a_cgroup_is_found_however_it_is_typed_and_a_mistake_is_named(loaded):
    loaded.sh("mkdir -p $cgroups/a/b")
    spellings = ("a/b", "/a/b", "a/b/", "/sys/fs/cgroup/a/b")
    job = "tenant cloned 5000 $cgroups/a/b"
    (count,) = {lines(loaded, f"-e {USER} -G {name} {job}")[0][0] for name in spellings}
    assert 10_000 < int(count) < 10_100
    for arguments, words in [
        ("-G nonesuch", "no cgroup nonesuch"),
        ("--for-each-cgroup 'x.*'", "matches"),
        ("--for-each-cgroup 'a('", "not a regular expression"),
        ("-G a -A", "as a whole"),
        ("-e cycles -G a -e instructions", "both before and after"),
    ]:
        outcome = loaded.run(f"pmccount stat -a {arguments} true")
        assert outcome.status != 0 and words in outcome.err.replace("'", ""), outcome.err


def test_a_pattern_is_perfs_or_extended_and_one_that_matches_nothing_is_named(loaded):
    loaded.sh(r"cd $cgroups; mkdir -p a/b c 'd\x2de' g++")
    for patterns, names, said in [
        (r"b\|c", ["a/b", "c"], ""),
        (r"g\+\+", ["g++"], ""),
        ("^/a/.*", ["a/b"], ""),
        (r"d\x2de,typo,c.*", ["c", r"d\x2de"], "pmccount: no cgroup matches 'typo'\n"),
    ]:
        outcome = loaded.run(
            f"pmccount stat -x, -o - -e {USER} --for-each-cgroup '{patterns}' true"
        )
        found = [line.split(",")[3] for line in outcome.out.splitlines() if USER in line]
        assert (found, outcome.err) == (names, said)


def test_each_run_counts_the_cgroup_that_has_the_name_and_follows_a_restart(loaded):
    remake, job = "rmdir a; mkdir a", "tenant cloned 5000 a"
    (count,) = lines(loaded, f"-e {USER} -G a {job}", "cd $cgroups; mkdir a")
    arguments = f"-e {USER} -G a -r 2 --pre '{remake}' {job}"
    assert lines(loaded, arguments, "cd $cgroups")[0][0] == count[0]
    # The cgroup is made again twice, and at the end it is removed.
    restarts = f"{job}; usleep 100000; {remake}; {job}; {remake}; {job}; usleep 100000; rmdir a"
    report = loaded.sh(
        f"cd $cgroups; pmccount stat -j -o - -I 50 -e {USER} -G a sh -c '{restarts}'"
    )
    intervals = [json.loads(line) for line in report.splitlines()]
    assert sum(interval["count"] for interval in intervals) == 3 * int(count[0])
    assert "caveats" not in intervals[0] and intervals[-1]["caveats"] == ["cgroup-removed"]


def test_a_cgroup_has_perfs_faults_and_the_clock_of_its_cpu_stat(loaded):
    job = "perf stat -a -x, -o /tmp/perf -e faults -G a tenant cloned 500000 a"
    prefix = "cd $cgroups; mkdir a; echo +pids >cgroup.subtree_control"
    faults, clock = lines(loaded, f"-e faults,task-clock -G a {job}", prefix)
    assert faults[0] == loaded.sh("grep faults /tmp/perf").split(",")[0] != "0"
    microseconds = int(loaded.sh("head -1 $cgroups/a/cpu.stat").split()[1])
    # The clock is printed in hundredths of a millisecond.
    assert float(clock[0]) * 1000 == pytest.approx(microseconds, abs=10)


def test_each_program_has_its_faults(loaded):
    found = lines(loaded, "--per-program -e faults /bin/sh -c 'known 1; spawn 3 1; true'")
    faults = {line[0]: int(line[1]) for line in found}
    assert faults.keys() == {"sh", "known", "spawn"} and 0 < faults["known"] < faults["spawn"]


def test_top_marks_a_zero_that_proves_nothing(loaded):
    assert top(loaded, "-e branch-misses,cycles")["unproven"] == ["branch-misses"]


def test_per_program_ranks_the_programs_and_gives_their_shares(loaded):
    build = "/bin/sh -c './ld 300000; ./cc 400000; ./cc 400000; exec ./a,b 7'"
    found = lines(loaded, f"--per-program -e {USER} {build}", LINKS)
    counts = {line[0]: int(line[1]) for line in found}
    assert list(counts) == ["cc", "ld", "sh", r"a\x2cb"]
    assert (counts["cc"], counts[r"a\x2cb"]) == (2 * known(400_000), known(7))
    assert float(found[0][-2]) == pytest.approx(100 * counts["cc"] / sum(counts.values()), abs=0.01)
    everyone = lines(loaded, f"-a --per-program -e {USER} {build}", LINKS)
    assert everyone[0][:2] == found[0][:2]


def test_threads_past_the_limit_on_rows_are_summed_under_their_programs_name(loaded):
    def counts_of_cc(earlier):
        job = f"sh -c 'spawn {earlier} 1; ./cc 10; ./cc 10; true'"
        found = lines(loaded, f"--per-thread -e {USER} {job}", LINKS)
        return {line[0]: int(line[1]) for line in found if line[0].startswith("cc-")}

    assert counts_of_cc(4096) == {"cc-0": sum(counts_of_cc(1).values())}


def test_irq_shows_the_handlers_parts(loaded):
    loaded.sh("insmod handlers.ko")
    loaded.load_tickless()
    job = "chrt -f 77 sh -c 'echo 2000000 7000000 1000000 >/sys/module/handlers/parameters/run'"
    counts = {line[2]: int(line[0]) for line in lines(loaded, f"--irq -e instructions {job}")}
    assert list(counts) == ["instructions", "instructions.hardirq", "instructions.softirq"]
    whole, hard, soft = counts.values()
    assert 6_000_000 < hard < 14_000_000 < soft < whole - hard


def top(guest, options):
    return json.loads(guest.sh(f"pmccount top --json -n 2 -d 0.5 {options}").splitlines()[-1])


def test_top_names_a_neighbour_that_is_made_of_short_processes(loaded):
    loaded.sh(f"{LINKS}; mkdir -p $cgroups/a/b")
    loaded.start("inside $cgroups/a/b sh -c 'while :; do /tmp/bin/cc 1000000; done'")
    by_program = top(loaded, f"--by program -e {USER}")
    first = by_program["rows"][0]
    assert first["name"] == "cc" and first["exits"] > 0
    assert (
        sum(row["counts"][USER] for row in by_program["rows"])
        == by_program["total"]["counts"][USER]
    )
    assert "cc" in top(loaded, "")["ended"]["name"].split(", ")
    root, above, own = top(loaded, "--by cgroup")["rows"]
    assert [row["name"] for row in (root, above, own)] == ["/", "/a", "/a/b"]
    assert above["counts"] == own["counts"] and own["counts"].keys() == {"cycles", "instructions"}
    assert loaded.sh("pmccount top -b -n 1 -d 0.1 --by cgroup -e cycles:u").split("\n")[
        1
    ].split() == ["ID", "CPU%", "WAIT%", "CYCLES:U", "SWITCH", "NAME"]


def test_top_does_not_mistake_a_process_for_an_earlier_one_with_its_pid(loaded):
    # `top` is stopped between two tables, while the PID passes to a busier process.
    out = loaded.sh(f"""
        pmccount top --json -d 0.1 -e {USER} >/tmp/tables & top=$!
        await 'grep rows /tmp/tables'
        held true; await "grep 'pid.:$pid[^0-9]' /tmp/tables"; seen=$(wc -l </tmp/tables)
        await "[ \\$(wc -l </tmp/tables) -gt $seen ]"
        kill -STOP $top; await_state $top T; finish $pid; : >/tmp/tables
        control add all events={USER}
        echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid
        sh -c 'i=0; while [ $i != 300 ]; do i=$((i + 1)); done; kill -STOP $$' &
        [ $! = $pid ]; await_state $pid T; kill -CONT $top
        await "grep 'pid.:$pid[^0-9]' /tmp/tables"
        echo $pid; tr -d '\\0' </tmp/tables | grep -m 1 "pid.:$pid[^0-9]"
    """)
    pid, shown = map(json.loads, out.splitlines())
    (expected,) = (row[USER] for row in table(loaded.read("all")) if row["pid"] == pid)
    assert [row["counts"][USER] for row in shown["rows"] if row["pid"] == pid] == [expected]
