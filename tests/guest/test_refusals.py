"""What cannot be counted is refused, with the cause, and leaves nothing behind."""

import re
from errno import EBUSY, EINVAL, ENODEV, ENOSPC, EPERM, ESRCH
from signal import SIGILL, SIGSEGV

import pytest
from guest import keyed, known

EIGHT_EVENTS = "cycles,cycles:u,cycles:k,instructions,instructions:u,instructions:k,r11,r8"


def still_works(guest):
    assert guest.sh("ls /sys/kernel/debug /dev; cat /proc/modules").count("pmccount") == 0
    guest.load()
    assert guest.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
    guest.sh("rmmod pmccount")


@pytest.mark.short_on("intel")
def test_a_bad_parameter_fails_the_load_with_one_line(guest):
    for parameters, errno, cause in [
        ("pid=4194303", ESRCH, "no process has PID 4194303"),
        ("pid=1,4194303", ESRCH, "no process has PID 4194303"),
        ("pid=gzip", EINVAL, "'gzip' is not a PID"),
        ("pid=", EINVAL, "'' is not a PID"),
        ("pid=1 events=cycels", EINVAL, "unknown event 'cycels'"),
        ("events=rffffffffffff", EINVAL, "bits that are no part of an event on CPU 0"),
        ("mode=turbo", EINVAL, "unknown mode 'turbo'"),
        ("period=2147483649", EINVAL, "at most 2147483648"),
        ("max_threads=0", EINVAL, "from 1 to 4194304"),
        (f"pid=1 events={EIGHT_EVENTS}", EBUSY, "more events than free counters"),
        (f"pid=1 events={EIGHT_EVENTS},r1", EINVAL, "more than 8 events"),
    ]:
        status, line = guest.refused_load(f"mode={guest.mode} {parameters}")
        assert (status, cause in line) == (errno, True), (parameters, line)
    still_works(guest)


def test_a_refused_command_changes_nothing_and_can_be_read_back(loaded):
    pid = loaded.start("sleep 1000")
    zombie = loaded.sh("""
        sh -c 'sleep 1000 & echo $! >/tmp/zombie; kill -STOP $$' &
        await_state $! T; read -r child </tmp/zombie
        kill -KILL $child; await_state $child Z; echo $child
    """)
    loaded.sh(f"control add {pid} events=instructions:u")
    other = "raw" if loaded.mode == "shared" else "shared"
    for command, errno, cause in [
        ("add 4194303", ESRCH, "no process has PID 4194303"),
        (f"add {zombie}", ESRCH, "has exited"),
        ("remove 1", ESRCH, "1 is not a target"),
        ("reset 1.1", ESRCH, "1.1 is not a target"),
        ("add 1 events=nonsense", EINVAL, "unknown event 'nonsense'"),
        (f"add 1 events={EIGHT_EVENTS}", EBUSY, "more events than free counters"),
        (f"add 1 mode={other}", EBUSY, f"use mode={loaded.mode}"),
        (b"\xff\0\x1b", EINVAL, r"unknown command '\xff\x00\x1b'"),
        ("add 1" + " " * 20_000, EINVAL, "at most 1024 bytes"),
    ]:
        status, reply = loaded.tell(command)
        assert (status, cause in reply, reply.count("\n")) == (errno, True, 1), (command, reply)
    status = loaded.result("status")
    assert (status["targets"], status["threads"]) == (1, 1)
    assert [value for key, value in status.items() if key.startswith("slot")] == [
        "instructions:u targets=1"
    ]
    assert loaded.count("known 1000", "instructions:u")["instructions:u"] == known(1000)


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("raw")
def test_refusals_are_logged_but_not_without_limit(loaded):
    loaded.sh("for _ in $(seq 200); do control nonsense 2>/dev/null || true; done")
    assert 1 <= sum("unknown command" in line for line in loaded.log()) < 50


@pytest.mark.on("armv7")
@pytest.mark.mode("raw")
def test_the_513th_target_is_refused(loaded):
    loaded.sh("control add $$ children=0; for _ in $(seq 511); do counted '' known 1; done")
    assert loaded.tell("add 1") == (ENOSPC, "512 targets are kept already; remove one\n")
    assert loaded.result("$(cat /tmp/pid)")["valid"] == "yes"
    assert loaded.sh("control remove $(cat /tmp/pid); echo add 1 | tell") == "ok 1\n"


@pytest.mark.mode("auto")
@pytest.mark.short_on("intel", "arm64", "armv7")
def test_raw_is_refused_while_perf_holds_the_pmu_and_auto_says_why(guest):
    # On x86 the holder is the NMI watchdog, and on Arm it is perf's driver.
    remedy = "sysctl kernel.nmi_watchdog=0" if guest.is_x86 else "_pmu_driver_init"
    errno, line = guest.refused_load("mode=raw pid=1")
    assert errno == EBUSY and remedy in line
    guest.sh("insmod pmccount.ko")
    assert guest.tell("add 1 mode=raw")[0] == EBUSY
    for options in ("prefer=raw", "period=1000000"):
        status = keyed(guest.sh(f"control add 1 {options}; cat $results/status; control remove 1"))
        assert status["mode"] == "shared" and remedy in status["why"]
    guest.sh("rmmod pmccount")
    still_works(guest)


@pytest.mark.on("arm64", "armv7")
@pytest.mark.mode("raw")
def test_shared_is_refused_where_perf_has_no_driver(guest):
    errno, line = guest.refused_load("mode=shared")
    assert errno == ENODEV and "perf has no PMU driver" in line


@pytest.mark.on("arm64/no-pmu", "intel/no-pmu", "intel/zeros", "intel/faults", "amd/no-pmu")
@pytest.mark.mode("auto")
@pytest.mark.short_on("arm64/no-pmu", "intel/no-pmu", "intel/faults")
def test_a_cpu_with_no_working_pmu_gives_enodev(guest):
    for mode in ("auto", "raw", "shared"):
        errno, line = guest.refused_load(f"pid=1 mode={mode}")
        assert errno == ENODEV and "PMU" in line, line
    cause = {"zeros": "keep no value", "faults": "registers fault"}.get(guest.machine.boot.model)
    assert (cause or "virtual PMU") in guest.refused_load("mode=raw")[1]


@pytest.mark.on("arm64")
def test_an_event_that_the_core_lacks_is_refused_by_name(loaded):
    for event in ("cache-misses", "r6"):
        assert loaded.tell(f"add 1 events={event}") == (
            EINVAL,
            f"CPU 0 cannot count {event}; leave it out\n",
        )


@pytest.mark.on("arm64/no-irq", "armv7/no-irq")
@pytest.mark.mode("raw")
@pytest.mark.short_on("arm64/no-irq")
def test_period_is_refused_with_no_interrupt(guest):
    errno, line = guest.refused_load("period=999")
    assert errno == EINVAL and "no overflow interrupt" in line


@pytest.mark.mode("shared")
@pytest.mark.portable
def test_only_the_privileged_can_read_or_control(loaded):
    user = "/usr/bin/setpriv --reuid 1000 --inh-caps -all"
    loaded.sh("control add 1")
    for who in (user, "unshare -U -r"):
        for attempt in (
            "cat $0/1",
            "cat $0/status",
            "echo remove 1 >/dev/pmccount",
            "echo remove 1 >&3",
        ):
            outcome = loaded.run(f"exec 3<>/dev/pmccount; {who} sh -c '{attempt}' $results")
            assert outcome.status != 0 and outcome.out == "", (who, attempt)
            assert "Permission denied" in outcome.err or "not permitted" in outcome.err
    for who in ("unshare -U -r", "/usr/bin/setpriv --bounding-set -all"):
        assert loaded.run(f"echo remove 1 | {who} tell").status == EPERM
    perfmon = "/usr/bin/setpriv --bounding-set -all,+perfmon"
    assert loaded.sh(f"echo remove 1 | {perfmon} tell") == "ok 1\n"


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("raw")
@pytest.mark.quick
def test_an_open_file_outlives_its_target_and_holds_the_module(loaded):
    out = loaded.sh("""
        control add 1
        exec 3<$results/1
        control remove 1
        cat <&3 || echo gone
        exec 3<&- 4<$results/status
        rmmod pmccount || echo held
        exec 4<&-
        rmmod pmccount
    """)
    assert out == "gone\nheld\n"


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
@pytest.mark.kernel("")
@pytest.mark.last
def test_results_and_control_work_under_lockdown(loaded):
    # From here on an unsigned module cannot be loaded, nor kmemleak be asked.
    loaded.sh(
        "mount -t securityfs none /sys/kernel/security\n"
        "echo integrity >/sys/kernel/security/lockdown"
    )
    assert loaded.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
    assert loaded.result("status")["valid"] == "yes"


def test_user_mode_cannot_read_a_counter_while_it_is_counted(loaded):
    assert loaded.run("counted events=cycles,instructions peek").status - 128 in (SIGILL, SIGSEGV)
    assert loaded.result("$(cat /tmp/pid)")["valid"] == "yes"


@pytest.mark.on("arm64", "intel")
def test_no_kernel_address_is_printed(loaded):
    everything = loaded.sh("""
        control trace on; control add all; control add $$; sleep 0.01; control trace off
        echo remove 9 | tell || true
        for file in $results/*; do [ ${file##*.} = bin ] || cat $file; done; dmesg
    """)
    assert "why=slept" in everything and "cpu0 pmu" in everything
    # Arm's cycle counter is preloaded with ones.
    everything = re.sub(r"PMCCNTR 0x\w+", "", everything)
    # In hexadecimal, or in decimal as 2^64 less a little.
    assert not re.search(r"(?i)ffff[0-9a-f]{12}|\b1844\d{16}", everything)
