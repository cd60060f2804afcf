"""What a member of the device's group can do, and from the other side, what they cannot."""

import shlex

import pytest
from guest import keyed, known, perf_counts, table
from members import OWN, SEND, STAT, as_user, hold, replies

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared")]


@pytest.mark.on("intel", "arm64", "armv7")
@pytest.mark.short_on("intel", "armv7")
def test_a_member_counts_their_own_commands_in_user_mode(shared):
    def counts(command):
        return perf_counts(shared.sh(as_user(f"{command} 2>&1")))

    assert counts(f"{STAT} known 1000") == {"instructions:u": known(1000)}
    assert counts("pmccount stat -x, known 1000")["instructions:u"] == known(1000)
    assert counts("pmccount perf stat -x, -e instructions known 9") == {"instructions:u": known(9)}
    assert counts(f"{STAT} regions known")["region.inner.instructions:u.total"] == 200
    assert "10,037" in shared.sh(as_user("pmccount bench -r 2 'known 1000'"))
    assert "  instructions\n" in shared.sh(as_user("pmccount list instructions"))
    assert "may count their own commands" in shared.run(as_user("pmccount doctor")).out
    assert len(shared.sh(as_user("harness")).splitlines()) == 3


def test_nothing_changes_for_anyone_else(loaded):
    def can_open(groups, user=1000):
        return loaded.run(as_user("exec 3<>/dev/pmccount", user, groups)).status == 0

    assert not can_open("--groups 77")
    loaded.sh("chmod 666 /dev/pmccount")
    assert not can_open("--groups 0")
    loaded.sh("chgrp 77 /dev/pmccount")
    assert can_open("--groups 77") and not can_open("--groups 78")
    assert "needs root" in loaded.run(as_user(f"{STAT} true", groups="--clear-groups")).err


def test_a_member_is_refused_whatever_goes_beyond_their_own_user_mode_work(shared):
    shared.sh("dmesg -c >/dev/null")
    forbidden = [
        "add 1 owned=1 events=cycles:u",
        "add 4000000 owned=1 events=cycles:u",
        "add $! owned=1 events=cycles:u",
        "add all owned=1 events=cycles:u",
        "add $$ events=cycles:u",
        "add $$ owned=1",
        "add $$ owned=1 events=cycles:u,cycles:k",
        "add $$ owned=1 events=cpu/event=0x3c,any=1/u",
        f"{OWN} mode=raw",
        f"{OWN} period=1000",
        f"{OWN} irq=split",
        "trace on",
        "trace off",
        "show trace",
        "show trace.bin",
        "show status",
    ]
    answers = replies(shared, *forbidden, prefix="sleep 1000 >/dev/null 2>&1 &")
    assert [answer.split(":")[0] for answer in answers] == ["refused not-permitted"] * len(
        forbidden
    )
    assert answers[0] == answers[1]
    assert replies(shared, "probe 1 1 e:0 /bin/sh")[0].startswith("refused needs-sys-admin")
    assert shared.log() == []
    # The debug kernel has no network for `serve` to listen on.
    others = ["stat -a true", "stat -p 1 true", "top -n 1", "trace -o - true"]
    for command in others + ["serve"] * (not shared.is_debug):
        outcome = shared.run(as_user(f"pmccount {command}"))
        assert outcome.status == 125 and "needs root" in outcome.err, command


def test_a_member_can_neither_see_nor_touch_another_target(shared):
    names = ["1", "all", hold(shared, OWN), hold(shared, OWN, user=1001)]
    shared.sh("control add 1; control add all")
    verbs = ("show", "reset", "pause", "resume", "remove")
    commands = [f"{verb} {name}" for verb in verbs for name in names] + ["show all.programs"]
    assert {answer.split(":")[0] for answer in replies(shared, *commands)} == {"refused no-target"}
    assert all(shared.result(name)["state"] == "running" for name in names[2:])
    assert shared.run(as_user(f"cat /sys/kernel/debug/pmccount/{names[2]}")).status != 0


def test_a_more_privileged_program_cannot_be_made_to_use_the_descriptor(shared):
    shared.sh("cp /usr/bin/gzip /tmp/gzip; chmod 4755 /tmp/gzip")
    script = f"{SEND}\necho add all | gzip | /tmp/gzip -d >&3 2>/dev/null; cat <&3"
    assert "another process's descriptor needs root" in shared.sh(as_user(script))
    assert shared.result("status")["targets"] == 0


@pytest.mark.on("intel", "arm64")
@pytest.mark.parametrize("mode", ["4755", "2755", "711"])
def test_counting_stops_at_an_exec_that_gains_privilege_or_cannot_be_read(shared, mode):
    shared.sh(f"cp /usr/local/bin/spawn /tmp/secret; chmod {mode} /tmp/secret")
    # Root's own target of the same processes goes on counting.
    script = f"""{SEND}
        echo {OWN} start=exec details=1 regions=1 >&3; read -r _ name <&3
        known 1000; /tmp/secret 2 1000000
        for file in '' .threads .cores .programs; do send show $name$file; done
    """
    output = shared.sh(f"counted events=instructions:u {as_user(script)}")
    _, totals, *tables = output.split("ok\n")
    threads, cores, programs = map(table, tables)
    assert (keyed(totals)["valid"], keyed(totals)["stopped"]) == ("yes", 1)
    assert [row["instructions:u"] for row in threads if row["comm"] == "secret"] == [0]
    assert max(row["instructions:u"] for row in cores + programs) < 2_000_000
    assert shared.result("$(cat /tmp/pid)")["instructions:u"] > 4_000_000
    assert "# stopped-at-exec: 1 of" in shared.run(as_user(f"{STAT} /tmp/secret 1 1")).err
    assert shared.run(as_user("pmccount bench '/tmp/secret 1 1'")).status == 125


def test_each_user_has_limits_of_their_own(shared):
    answers = replies(shared, *[OWN] * 49)
    assert answers[47].startswith("ok") and "over-user-limit" in answers[48]
    four = "add $$ owned=1 events=cycles:u,instructions:u,branches:u,branch-misses:u"
    answers = replies(shared, four, four, "add $$ owned=1 events=cache-misses:u")
    assert answers[1].startswith("ok") and "4 different events" in answers[2]
    opens = 'for n in $(seq 10 26); do eval "exec $n<>/dev/pmccount"; echo $n; done'
    assert shared.run(as_user(opens)).out.split()[-1] == "25"
    for user in range(2000, 2016):
        hold(shared, "access", user)
    assert "wait for one to end" in shared.run(as_user(f"{STAT} true")).err
    assert perf_counts(shared.sh(f"{STAT} known 1 2>&1")) == {"instructions:u": known(1)}


def test_the_ids_in_a_users_namespace_share_that_users_limits(shared):
    """Root maps a second ID for the user, as newuidmap does from /etc/subuid."""
    opens = "".join(f" {number}<>/dev/pmccount" for number in range(10, 26))
    shared.start(as_user(f"exec{opens}; touch ready1; exec sleep 1000"))
    other_id = "/usr/bin/setpriv --reuid 1 sh -c 'exec 3<>/dev/pmccount'"
    inner = f"touch ready2; until [ -e ready3 ]; do :; done; exec {other_id}"
    outcome = shared.run(f"""
        {as_user(f"exec unshare -U sh -c {shlex.quote(inner)}")} &
        await '[ -e /tmp/ready1 -a -e /tmp/ready2 ]'
        echo '0 1000 1\n1 3000 1' >/proc/$!/uid_map; touch /tmp/ready3; wait $!
    """)
    assert "many open files" in outcome.err or "No file descriptors" in outcome.err


def test_a_users_threads_cannot_fill_the_task_table(guest):
    guest.load("max_threads=640")
    guest.sh("chgrp 77 /dev/pmccount; chmod 660 /dev/pmccount")
    crowd = "for _ in $(seq 30); do sleep 1000 >/dev/null 2>&1 & done"
    outcome = guest.run(as_user(f"{STAT} sh -c '{crowd}'"))
    assert outcome.status == 125 and "can count 20 threads at once" in outcome.err
    # A thread that has ended, or whose target has, gives its place back.
    assert guest.run(as_user(f"{STAT} spawn 100 1")).status == 0


@pytest.mark.parametrize(
    "options", ["--mode raw -e instructions:u", "-e branches,branches:k,instructions:u"]
)
def test_root_can_count_whatever_the_members_hold(shared, options):
    events = "branches:u,branch-misses:u,cache-misses:u"
    script = f"pmccount stat -e {events} sh -c 'echo >/tmp/ready; until [ -e ready2 ]; do :; done'"
    outcome = shared.run(f"""
        {as_user(script)} & await '[ -e /tmp/ready ]'
        pmccount stat -x, {options} known 1000 2>&1; touch /tmp/ready2; wait $!
    """)
    assert perf_counts(outcome.out)["instructions:u"] == known(1000)
    assert outcome.status == 125 and "root needed the counters" in outcome.err


def test_members_stay_when_removing_them_would_not_help_root(shared):
    name = hold(shared, OWN)
    events = "instructions:u,branches:u,branches:k,branch-misses:u,branch-misses:k,cache-misses"
    assert shared.run(f"control add 1 events={events}").status != 0
    assert shared.result(name)["state"] == "running"


def test_a_refusal_of_raw_mode_leaves_the_members_counting(shared):
    name = hold(shared, "add $$ owned=1 events=branches:u")
    outcome = shared.run("pmccount stat --mode raw -e r1c4,r2c4,r4c4,r8c4,r10c4 true")
    assert outcome.status == 125 and "counters" in outcome.err
    assert (shared.result(name)["state"], shared.result(name)["valid"]) == ("running", "yes")


def test_a_process_that_has_exited_costs_no_member_their_counters(shared):
    name = hold(shared, "add $$ owned=1 events=branches:u,branch-misses:u,cache-misses:u")
    outcome = shared.run("""
        sh -c 'sleep 1000 & echo $! >/tmp/zombie; exec sleep 1000' >/dev/null 2>&1 &
        # Once the parent is no longer a shell, nothing reaps the child.
        await_name $! sleep; kill $(cat /tmp/zombie)
        await 'grep State:.Z /proc/$(cat /tmp/zombie)/status'
        echo add $(cat /tmp/zombie) events=branches,branch-misses | tell
    """)
    assert "exited" in outcome.out and shared.result(name)["state"] == "running"


def test_a_member_cannot_get_the_last_counter_by_sharing_it(shared):
    commands = f"""{SEND}
        send add $$ owned=1 events=branches:u,branch-misses:u,cache-misses:u
        touch ready; until [ -e ready2 ]; do sleep 0.1; done
        send add $$ owned=1 events=cache-references:u
    """
    first, second = shared.sh(f"""
        {as_user(commands)} & await '[ -e /tmp/ready ]'
        control add 1 events=cache-references:u; touch /tmp/ready2; wait
    """).splitlines()
    assert first.startswith("ok") and "must leave the last free one" in second


def test_root_evicts_only_the_members_whose_counters_it_needs(shared):
    spared = hold(shared, OWN)
    hold(shared, "add $$ owned=1 events=branches:u,branch-misses:u,cache-misses:u", user=1001)
    shared.sh("control add 1 events=branches,branch-misses")
    assert shared.result("status")["live_targets"] == 2
    assert shared.result(spared)["state"] == "running"


def test_a_member_leaves_a_counter_for_the_next_and_a_refusal_says_who_holds_them(shared):
    shared.sh("control add all events=cycles,instructions,cache-misses")
    (greedy,) = replies(shared, "add $$ owned=1 events=branches:u,branch-misses:u,cycles:u")
    assert greedy.startswith("refused counters-taken") and greedy.endswith("holds: 3 for root")
    hold(shared, "add $$ owned=1 events=branches:u,branch-misses:u")
    counts = perf_counts(shared.sh(as_user(f"{STAT} known 1000 2>&1", user=1001)))
    assert counts == {"instructions:u": known(1000)}
    hold(shared, OWN, user=1001)
    error = shared.run(as_user("pmccount stat -e cycles:u true", user=1002)).err
    assert "3 for root, 2 for user 1000, 1 for user 1001" in error


def test_a_member_cannot_join_raw_mode_or_enter_roots_log(shared):
    shared.sh("control add 1 mode=raw")
    assert replies(shared, OWN)[0].startswith("refused other-mode: root is counting in raw mode")
    shared.sh("control remove 1; control trace on; control add 1 mode=shared events=cycles")
    hold(shared, OWN)
    shared.sh(as_user(f"{STAT} known 1000 2>&1"))
    log = shared.sh("kill -CHLD 1; sleep 0.1; control trace off; cat $results/trace")
    assert "cycles" in log and "known" not in log and "instructions" not in log


def test_a_pipe_that_a_member_cannot_watch_is_not_taken_to_be_unread(shared):
    outcome = shared.run(f"echo line | {as_user(f'{STAT} -r 2 wc -l')}")
    assert (outcome.status, outcome.out) == (125, "1\n") and "is a pipe" in outcome.err
