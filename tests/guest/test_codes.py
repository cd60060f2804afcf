"""Refusal codes, `check`, the `.validity` files, and how the pmccount command uses them."""

import csv
from errno import EEXIST, EINVAL, ESRCH

import pytest
from guest import keyed

pytestmark = [pytest.mark.on("arm64", "intel"), pytest.mark.mode("raw")]

ACT = "/sys/module/meddler/parameters/act"
NO_PROCESS = "no process has PID 4000000; give one that is running"
THREAD_MISSED = (
    "a thread could not be followed: more than 200 threads would be followed; raise max_threads"
)
# Starts 300 threads, which is more than max_threads=200 allows, and ends them again.
CROWD = """
    crew 300 0 1 >/dev/null & crowd=$!
    until grep -q '^Threads:.301' /proc/$crowd/status; do usleep 10000; done
    kill -KILL $crowd; wait $crowd 2>/dev/null || true
"""


@pytest.mark.short_on("intel")
def test_codes_are_turned_on_and_off_for_one_descriptor(loaded):
    replies = loaded.sh("""
        exec 3<>/dev/pmccount 4<>/dev/pmccount
        send() { echo "$2" 2>/dev/null >&$1 || true; cat <&$1; }
        send 3 'add 4000000'
        send 3 'codes on'
        send 3 'add 4000000'
        send 4 'add 4000000'
        send 3 'add 1'
        send 3 'codes off'
        send 3 'add 4000000'
    """).splitlines()
    coded = f"refused no-process: {NO_PROCESS}"
    assert replies == [NO_PROCESS, "ok", coded, NO_PROCESS, "ok 1", "ok", NO_PROCESS]
    assert NO_PROCESS in loaded.log() and coded not in loaded.log()


@pytest.mark.short_on("intel")
def test_a_code_changes_neither_the_errno_nor_the_sentence(loaded):
    loaded.sh("control add 1")
    for command, code, errno, strerror in [
        ("count 1", "unknown-command", EINVAL, "Invalid argument"),
        ("codes maybe", "bad-syntax", EINVAL, "Invalid argument"),
        ("add 2 events=cycels", "bad-event", EINVAL, "Invalid argument"),
        ("add 1", "already-counted", EEXIST, "File exists"),
        ("remove 2", "no-target", ESRCH, "No such process"),
    ]:
        plain_errno, sentence = loaded.tell(command)
        coded = loaded.run(f"""
            exec 3<>/dev/pmccount
            echo codes on >&3; echo {command} >&3 || cat <&3
        """)
        assert (plain_errno, coded.out) == (errno, f"refused {code}: {sentence}")
        assert strerror in coded.err


@pytest.mark.short_on("intel")
def test_each_mistake_has_its_code(loaded):
    malformed = ["add 0", "add gzip", "reset", "remove 1 2", "add 2\\nadd 3", "add 2".ljust(1025)]
    malformed += [f"add 2 {option}" for option in ("colour=red", "children=2", "mode=turbo")]
    malformed += ["add 2 mode=raw mode=raw", "add 2 period=2147483649", "trace on size=65537"]
    codes = {
        **dict.fromkeys(malformed, "bad-syntax"),
        "function 1 0 /bin/sh": "unknown-command",
        "add 2 events=cycles:z": "bad-event",
        "add 2 events=cpu/colour=1/": "bad-event",
        "add 2 events=cpu/event=0x100000/": "bad-event",
        "add 2 events=r1,r2,r3,r4,r5,r6,r7,r8,r9": "too-many-events",
        "add 2 events=rffffffffffff": "unsupported-event",
        "add all children=1": "needs-process",
        "probe all 1 e:0 /bin/sh": "needs-process",
        "remove 1@999": "no-target",
        "remove all": "no-target",
        "add 2 mode=shared": "other-mode",
        "add 2 period=200000": "other-period",
        "trace on size=16": "log-busy",
        "probe 1 1 e:0 /no/file": "no-program",
        "probe 1 1 e:0x7fffffff /bin/sh": "cannot-probe",
    }
    send = "printf %b '{}' >/tmp/command; cat /tmp/command >&3 2>/dev/null || true; cat <&3"
    script = ["control add 1; control trace on size=8; exec 3<>/dev/pmccount; echo codes on >&3"]
    replies = loaded.sh("\n".join(script + [send.format(command) for command in codes]))
    given = [reply.partition(":")[0].removeprefix("refused ") for reply in replies.splitlines()]
    assert dict(zip(codes, given, strict=True)) == codes


def test_check_succeeds_with_no_target_and_leaves_a_sound_result_valid(loaded):
    assert loaded.tell("check") == (0, "ok\n")
    loaded.sh("control add 1")
    assert loaded.tell("check") == (0, "ok\n")
    assert loaded.result(1)["valid"] == "yes"


@pytest.mark.boot(smp=4)
def test_check_finds_a_write_on_a_cpu_that_the_target_has_left(loaded):
    # The target overwrites a selector on CPU 1 and stops, and the result is read from CPU 0. Only
    # shell builtins run in between, so that the module's periodic check is unlikely to come first.
    result = loaded.sh(f"""
        insmod meddler.ko
        taskset -p 1 $$ >/dev/null
        held taskset 2 sh -c 'kill -STOP $$; echo selector >{ACT}; kill -STOP $$'
        resume() {{
            kill -CONT $pid
            until read -r _ _ state _ </proc/$pid/stat && [ $state = T ]; do :; done
        }}
        resume
        control add $pid events=cycles,instructions:u
        resume
        control check
        while read -r line; do echo "$line"; done <$results/$pid
        control remove $pid; taskset 2 sh -c 'echo reset >{ACT}'
    """)
    assert keyed(result)["valid"] == "no"
    assert "of CPU 1 was reset or written by someone else" in keyed(result)["reason"]


@pytest.mark.short_on("intel")
def test_each_system_wide_target_has_its_own_validity(guest):
    guest.load("max_threads=200")
    assert guest.sh("control add all; cat $results/all.validity") == "valid yes\n"
    guest.sh(CROWD)
    assert guest.read("all.validity") == f"valid no\nreason {THREAD_MISSED}\n"
    newer = guest.sh("""
        exec 3<>/dev/pmccount
        echo add all owned=1 >&3; read -r _ name <&3; cat $results/$name.validity
    """)
    assert newer == "valid yes\n"
    assert guest.sh("control remove all; ls $results") == "control\ncores\nstatus\n"


@pytest.mark.short_on("intel")
def test_an_older_targets_flaw_does_not_spoil_a_command(guest):
    guest.load("max_threads=200")
    guest.sh(f"control add all; {CROWD}")
    assert guest.result("status")["reason"] == THREAD_MISSED
    rows = list(csv.DictReader(guest.sh("pmccount trace -a -o - known 1000").splitlines()))
    assert "known" in {row["comm"] for row in rows}
    assert "invalid" not in {row["why"] for row in rows}
    assert "total" in guest.sh("pmccount top -n 1 -d 0.01")


@pytest.mark.parametrize("command", ["top -d 0.01", "trace -a -o /dev/null"])
@pytest.mark.short_on("intel")
def test_a_system_wide_command_gives_its_own_targets_reason(guest, command):
    guest.load("max_threads=200")
    # top ends by itself at its next table, and trace at the signal.
    script = f"""
        pmccount {command} >/dev/null & command=$!
        await 'ls $results/all@*.validity'
        {CROWD}
        {"kill $command" if "trace" in command else ""}
        wait $command
    """
    outcome = guest.run(script)
    assert outcome.status == 125 and f"cannot be trusted: {THREAD_MISSED}" in outcome.err


@pytest.mark.on("intel")
@pytest.mark.not_on_debug
def test_stat_sends_one_command_at_an_interval(loaded):
    # An interval takes one write to ask for the counts, and one to print them. The command is
    # stopped so that both figures stand still.
    before, after = (
        [int(number) for number in line.split()]
        for line in loaded.sh("""
            rm -f /tmp/report
            pmccount stat -I 5 -e cycles -x, -o /tmp/report -p 1 & command=$!
            for lines in 5 50; do
                await "[ \\$(wc -l </tmp/report) -ge $lines ]"
                kill -STOP $command; await_state $command T
                printed=$(wc -l </tmp/report)
                echo $(sed -n 's/^syscw://p' /proc/$command/io) $printed
                kill -CONT $command; await "[ \\$(wc -l </tmp/report) -gt $printed ]"
            done
        """).splitlines()
    )
    writes, intervals = after[0] - before[0], after[1] - before[1]
    # A stop can come between an interval's two writes.
    assert intervals > 1 and abs(writes - 2 * intervals) <= 1


@pytest.mark.short_on("intel")
def test_the_command_asks_for_an_upgrade_of_an_older_module(loaded):
    # Like that module's device, this file answers `version` with EINVAL and has text to read.
    script = "mount --bind /proc/sys/vm/swappiness /dev/pmccount; pmccount stat true"
    outcome = loaded.run(f"unshare -m sh -c '{script}'")
    assert outcome.status == 125 and "the loaded module is older than this command" in outcome.err
