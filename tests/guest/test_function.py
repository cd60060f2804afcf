"""The module's `probe`, on functions whose lengths are known from their assembly.

test_command_functions.py has the functions whose exits the command has to find.
"""

from errno import EINVAL, ENOENT, EPERM, ESRCH

import pytest
from guest import keyed

PROGRAM = "/usr/local/bin/functions"


def calls(guest, name, arguments, events="instructions:u", threads=1, program=PROGRAM):
    result = keyed(
        guest.sh(f"""
            held '{program}' {name} {threads} {arguments}
            control add $pid start=exec events={events}
            control probe $pid 1 $(functions sites {name}) '{program}'
            finish $pid
            cat $results/$pid.function1
        """)
    )
    assert (result["valid"], result["open"]) == ("yes", 0)
    return result


def figures(result, event="instructions:u"):
    return [result[f"{event}.{figure}"] for figure in ("total", "min", "max")]


@pytest.mark.parametrize("name", ["stepped", "emulated"])
def test_a_function_of_known_length_gives_that_length(loaded, name):
    result = calls(loaded, name, "10 1000 100000")
    assert (result["calls"], figures(result)) == (3, [202_026, 22, 200_002])


@pytest.mark.short_on("intel:shared", "arm64:raw", "armv7:raw")
def test_threads_that_preempt_each_other_are_kept_apart(loaded):
    result = calls(loaded, "stepped", "5000000 5", threads=4)
    assert (result["calls"], figures(result)) == (8, [4 * 10_000_014, 12, 10_000_002])


@pytest.mark.quick
def test_a_recursion_is_in_the_total_once(loaded):
    result = calls(loaded, "recursive", "5 0")
    assert (result["calls"], figures(result)) == (7, [38 + 3, 3, 38])
    deep = calls(loaded, "recursive", "99")
    assert (deep["calls"], deep["skipped"], deep["instructions:u.total"]) == (60, 40, 7 * 99 + 3)


@pytest.mark.short_on("intel:shared", "arm64:raw", "armv7:raw")
def test_a_sleep_inside_counts_nothing_of_what_runs_meanwhile(loaded):
    loaded.start("known 4000000000")
    result = calls(loaded, "sleeper", "50000 50000 50000", "instructions:u,instructions")
    assert result["instructions:u.min"] == result["instructions:u.max"] < 200
    # A system call is the function's own work, not the probes'.
    assert 0 < result["instructions.probes"] < result["instructions.min"] - 2000
    assert result["instructions.min"] - 2000 < 100_000 * loaded.slowness


def test_the_probes_cost_explains_the_difference_that_kernel_mode_makes(loaded):
    result = calls(loaded, "stepped", "295 " * 10, "instructions:u,instructions")
    assert result["instructions:u.min"] == 592 and result["instructions.probes"] > 1000
    assert result["instructions.min"] - result["instructions.probes"] == pytest.approx(592, abs=10)


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("shared")
def test_a_running_process_can_be_probed_and_others_are_left_alone(loaded):
    loaded.sh(f"cp {PROGRAM} '/tmp/a, b=c: d'")
    assert calls(loaded, "stepped", "1", program="/tmp/a, b=c: d")["calls"] == 1
    sites = loaded.sh("functions sites sleeper").strip()
    offset = int(sites.rpartition(":")[2], 16)

    def code(file, at):
        return loaded.sh(f"dd if={file} bs=1 skip={at} count=4 2>/dev/null | od -x")

    def has_breakpoint(pid):
        start = int(loaded.sh(f"grep -m 1 {PROGRAM} /proc/{pid}/maps").split("-")[0], 16)
        return code(f"/proc/{pid}/mem", start + offset) != code(PROGRAM, offset)

    def start():
        pid = loaded.start(f"functions repeat sleeper 1 {20_000 * loaded.slowness}")
        loaded.sh(f"await 'grep Threads:.2 /proc/{pid}/status'")
        return pid

    pid, earlier = start(), start()
    loaded.sh(f"control add {pid} events=instructions:u; control probe {pid} 1 {sites} {PROGRAM}")
    assert [has_breakpoint(process) for process in (pid, earlier, start())] == [True, False, False]
    loaded.sh(f"await 'grep -q \"^calls ..\" $results/{pid}.function1'; control remove {pid}")
    assert not has_breakpoint(pid)
    loaded.sh(f"usleep 100000; kill -0 {pid}")


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
def test_a_file_is_not_probed_while_an_earlier_version_of_it_is(loaded):
    sites = loaded.sh(f"cp {PROGRAM} /tmp/prog; functions sites stepped").strip()
    other = loaded.start("sleep 1000")
    loaded.sh(f"control add 1; control add {other}; control probe 1 1 {sites} /tmp/prog")
    loaded.sh("echo >>/tmp/prog")
    assert "the file has changed" in loaded.tell(f"probe {other} 1 {sites} /tmp/prog")[1]
    loaded.sh(f"control remove 1; control probe {other} 1 {sites} /tmp/prog")


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("raw")
def test_a_bad_probe_is_refused_and_leaves_nothing(loaded):
    ended = loaded.count("known 1", "cycles")["pid"]
    sites = loaded.sh("control add 1; functions sites stepped").strip()
    malformed = ["0 e:1", "9 e:1", "1 q:1", "1 e:1,", "1 r:1+256", "1"]
    for command, errno in [
        *((f"probe 1 {arguments} {PROGRAM}", EINVAL) for arguments in malformed),
        ("probe 1 1 e:0 /no/such/file", ENOENT),
        ("probe 1 1 e:0 /tmp", ENOENT),
        (f"probe 1 1 e:0x7fffffff {PROGRAM}", EINVAL),
        (f"probe 1 1 {sites}", EINVAL),
        (f"probe 2 1 {sites} {PROGRAM}", ESRCH),
        (f"probe {ended} 1 {sites} {PROGRAM}", ESRCH),
    ]:
        assert loaded.tell(command)[0] == errno, command
    command = f"probe 1 8 {sites.upper()} {PROGRAM}"
    outcome = loaded.run(f"echo {command} | /usr/bin/setpriv --bounding-set -all,+perfmon tell")
    assert outcome.status == EPERM and "CAP_SYS_ADMIN" in outcome.out
    assert "function" not in loaded.sh("ls $results") and "slot1" not in loaded.result("status")
    assert loaded.tell(command) == (0, "ok 1\n")
    result = loaded.result("1.function8")
    assert (result["calls"], result["cycles.min"]) == (0, "unknown")


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("shared")
def test_a_target_of_one_thread_has_that_threads_calls(loaded):
    pid = loaded.start("functions repeat sleeper 2 1000")
    result = keyed(
        loaded.sh(f"""
            await 'grep Threads:.3 /proc/{pid}/status'; tid=$(ls /proc/{pid}/task | tail -1)
            control add $tid threads=0 events=instructions:u
            control probe $tid 1 $(functions sites sleeper) {PROGRAM}
            await 'grep -q "^calls .." $results/$tid.function1'; cat $results/$tid.function1
        """)
    )
    assert result["valid"] == "yes" and result["open"] <= 1


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
def test_a_probe_on_a_hung_file_system_holds_up_no_other_command(loaded):
    # A command that waited for the probe would be killed, long after it should have ended.
    out = loaded.sh("""
        insmod hang.ko; mkdir -p /tmp/hung; control add 1 events=instructions:u
        echo -n /tmp/hung >/sys/module/hang/parameters/folder & hanger=$!
        await 'grep Y /sys/module/hang/parameters/hanging'
        control probe 1 1 e:0 /tmp/hung/program 2>/dev/null & await_state $! D
        (sleep 100; kill $hanger) >/dev/null 2>&1 &
        pmccount stat -e instructions:u true; cat $results/1 $results/status >/dev/null
        control remove 1; cat /sys/module/hang/parameters/hanging; kill $hanger
    """)
    assert out == "Y\n"
