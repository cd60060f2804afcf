"""What one user's targets can cost everyone else, in a guest that has little memory."""

import pytest
from guest import keyed, known, perf_counts
from members import OWN, STAT, as_user

pytestmark = [
    pytest.mark.on("intel"),
    pytest.mark.mode("shared"),
    # The guest's files are more than the half of the debug kernel's memory that tmpfs may take.
    pytest.mark.boot(smp=2, memory=384, append="rootfstype=ramfs"),
]

MIB = 1 << 20
# The most targets that a member may have, with everything that makes a row wider.
TARGETS = """
    exec 3<>/dev/pmccount
    for _ in $(seq 48); do
        echo add $$ owned=1 details=1 regions=1 events=cycles:u,instructions:u,branches:u >&3
        read -r _ name <&3
    done
"""


def crew(threads):
    """A script that leaves a process with this many more threads asleep."""
    return f"crew {threads} 0 1 >crew 3>&- & until [ -s crew ]; do sleep 0.1; done"


def start_member(guest, script):
    """Runs a member's script in the cgroup `member`, and waits for it to make /tmp/ready."""
    guest.sh(f"""
        cd $cgroups; echo +memory >cgroup.subtree_control; mkdir member
        inside member {as_user(script)} >/tmp/member 2>&1 &
        until [ -e /tmp/ready ]; do kill -0 $! || {{ cat /tmp/member; exit 1; }}; sleep 0.2; done
    """)


def held(guest):
    """The bytes that the module has from kmalloc."""
    return int(guest.sh("cat /sys/module/kmallocs/parameters/bytes"))


def charged(guest):
    """The bytes of slab that the member's cgroup is charged with."""
    return keyed(guest.sh("cat $cgroups/member/memory.stat"))["slab_unreclaimable"]


@pytest.fixture
def audited(guest):
    """A guest whose module is counting for root, with the device given to group 77."""
    guest.sh(f"""
        insmod kmallocs.ko; {guest.insmod()}; control add 1 children=0 events=instructions:u
        chgrp 77 /dev/pmccount; chmod 660 /dev/pmccount; rm -f /tmp/ready /tmp/crew
    """)
    return guest


@pytest.mark.parametrize(
    "sleepers",
    [
        pytest.param(0, id="within-quota", marks=pytest.mark.short_on()),
        pytest.param(200, id="over-quota"),
    ],
)
def test_a_members_storm_of_threads_holds_little_memory_and_spoils_nothing(
    audited, sleepers, request
):
    audited.sh("control add all events=instructions:u")
    before = held(audited)
    start_member(audited, f"{TARGETS}\n{crew(sleepers)}; touch ready; exec hatch 16")
    for _ in range(5 if request.config.getoption("long") else 2):
        counts = perf_counts(audited.sh(f"sleep 2; {STAT} known 1000 2>&1"))
        assert counts == {"instructions:u": known(1000)}
        assert held(audited) - before < 32 * MIB
    name = audited.sh("ls $results | grep '@[0-9]*$' | tail -1").strip()
    assert sleepers or audited.result(name)["threads"] > 50
    assert audited.result(name)["valid"] == ("no" if sleepers else "yes")
    assert audited.read("all.validity") == "valid yes\n"


@pytest.mark.not_on_debug
def test_a_member_at_every_quota_holds_under_32_mib_and_is_charged_for_it(audited):
    before = held(audited)
    start_member(
        audited,
        f"""{TARGETS}
        aliases 300 /usr/local/bin/known 1; regions names $(seq 256)
        {crew(160)}
        echo $$ >ready; kill -STOP $$; exec sleep 1000 3>&-
        """,
    )
    growth, at_most = held(audited) - before, charged(audited)
    assert 10 * MIB < growth < 32 * MIB
    audited.sh(f"""
        await_state $(cat /tmp/ready) T; kill -CONT $(cat /tmp/ready)
        await '[ $(cat /sys/module/kmallocs/parameters/bytes) -lt {before + MIB // 16} ]'
    """)
    # Only each target's fixed part is made by a kernel thread, and so is charged to nobody.
    uncharged = growth - (at_most - charged(audited))
    assert uncharged < 48 * 16384


@pytest.mark.kernel("", "debug")
def test_a_member_who_is_kept_off_the_cpu_holds_up_nobody(audited):
    # With the scheduler's fair server off, a real-time loop stops the member wherever it is.
    work = "while :; do echo show $name.threads >&3; echo reset $name >&3; done"
    start_member(
        audited,
        f"""
        exec 3<>/dev/pmccount; echo {OWN} >&3; read -r _ name <&3
        {crew(200)}
        taskset -p 2 $$; chrt -i -p 0 $$; touch ready; {work}
        """,
    )
    out = audited.sh(f"""
        server=/sys/kernel/debug/sched/fair_server/cpu1/runtime; usual=$(cat $server)
        taskset -p 1 $$ >/dev/null; echo 0 >$server
        for _ in 1 2 3 4; do
            taskset 2 chrt -f 1 sh -c 'while :; do :; done' & loop=$!
            (sleep {30 * audited.slowness}; kill $loop) >/dev/null 2>&1 & guard=$!
            await "grep -q 'while' /proc/$loop/cmdline && grep -q '^policy.*1$' /proc/$loop/sched"
            {STAT} true 2>/dev/null; cat $results/status >/dev/null
            kill $loop $guard && echo finished; usleep 200000
        done
        echo $usual >$server
    """)
    assert out.split() == ["finished"] * 4


@pytest.mark.on("arm64")
@pytest.mark.boot(smp=1)
@pytest.mark.not_on_debug
def test_targets_on_another_process_add_no_work_to_a_fork(audited):
    # The whole CPU is counted, since a work item could do the work. Visiting a target takes
    # hundreds of instructions, and the benchmark has the exact figure.
    def per_fork():
        counts = audited.perf(f"sh -c '{forks}' 3<>/dev/pmccount", "instructions:k -a")
        return counts["instructions:k"] / 500

    # The forks are in a target themselves, so that the hooks have something to do.
    forks = "echo add $$ owned=1 events=instructions:u >&3; spawn 500 1; sleep 0.3"
    before = per_fork()
    add = "for _ in $(seq 400); do echo add 1 owned=1 children=0 events=instructions:u >&3; done"
    audited.start(f"(exec 3<>/dev/pmccount; {add}; touch /tmp/ready; exec sleep 1000)")
    audited.sh("await '[ -e /tmp/ready ]'")
    assert audited.result("status")["live_targets"] == 401
    assert per_fork() - before < 400 * 25
