"""Changes to the PMU that pmccount does not make: other tools, idle states, hotplug, suspend."""

import re
from errno import EBUSY, EIO

import pytest
from guest import ACT, UNTHROTTLED, keyed, known, perf_counts

EVENTS = "cycles,instructions:u"
# A test suspend stops just short of the firmware. meddler.ko resets the PMU in its place.
SUSPEND = """
    echo 0 >/sys/module/suspend/parameters/pm_test_delay
    echo core >/sys/power/pm_test; echo deep >/sys/power/mem_sleep
    echo mem >/sys/power/state
"""


@pytest.fixture
def meddled(guest):
    """A guest with the meddler loaded. Its registers are reset afterwards."""
    guest.sh("insmod meddler.ko")
    yield guest
    guest.sh(f"rmmod pmccount || true; echo reset >{ACT}")


def count_during(guest, disturbance, turns=8_000_000, end="wait $pid"):
    """Runs the script `disturbance` while `known` is being counted, and returns the result."""
    script = f"""
        held known {turns}
        control add $pid start=exec events={EVENTS}
        kill -CONT $pid
        await_name $pid known
        {disturbance}
        {end}
        cat $results/$pid
    """
    return keyed(guest.sh(script))


def spoiled_by(guest, disturbance):
    """Checks that the script `disturbance` makes a result invalid, and returns the reason."""
    result = count_during(guest, disturbance, 4_000_000_000, end="kill $pid; wait")
    assert (result["state"], result["valid"]) == ("exited", "no")
    return result["reason"]


@pytest.mark.parametrize("act", ["selector", "counter", "reset"])
def test_another_tools_write_makes_the_result_invalid(meddled, act):
    meddled.load()
    reason = spoiled_by(meddled, f"echo {act} >{ACT}")
    assert "of CPU 0" in reason and "written by someone else" in reason
    # The last target has gone, and the next starts afresh.
    meddled.sh(f"echo reset >{ACT}")
    assert meddled.count("known 1000", EVENTS)["instructions:u"] == known(1000)


@pytest.mark.mode("shared")
def test_a_new_event_does_not_hide_a_write_that_came_before_it(meddled):
    meddled.load()
    # perf reprograms the selectors as it adds the event. If a periodic check comes first, the
    # event is refused.
    both = f"echo selector >{ACT}; control add 1 events=cycles:k 2>/dev/null || true"
    assert "written by someone else" in spoiled_by(meddled, both)


@pytest.mark.on("arm64", "armv7")
@pytest.mark.short_on("arm64:shared")
def test_a_wrap_that_is_lost_with_interrupts_off_makes_the_result_invalid(meddled):
    # Raw mode uses all 64 bits of arm64's cycle counter, so another event is given that one first.
    is_wide = meddled.cpu == "arm64" and meddled.mode == "raw"
    meddled.load("pid=1 events=cycles:u" if is_wide else "")
    assert "may have wrapped twice" in spoiled_by(meddled, f"echo stall >{ACT}")


@pytest.mark.on("arm64", "intel")
@pytest.mark.mode("raw")
def test_the_reason_names_the_register_and_new_targets_are_refused(meddled):
    meddled.load("pid=1")
    meddled.sh(f"echo selector >{ACT}")
    register = "IA32_PERFEVTSEL0" if meddled.is_x86 else "PMCCFILTR"
    assert meddled.result("status")["reason"].startswith(f"{register} of CPU 0")
    assert meddled.tell("add 2")[0] == EIO


@pytest.mark.mode("raw")
def test_what_firmware_left_set_is_overridden_and_then_put_back(meddled):
    found = meddled.sh(f"echo litter >{ACT}; cat {ACT}")
    meddled.load()
    result = meddled.count("known 100000", "cycles:u,instructions:u")
    assert (result["cycles:u"], result["instructions:u"]) == (2 * known(100_000), known(100_000))
    assert meddled.sh(f"cat {ACT}") == found
    assert meddled.sh(f"control add 1; cat {ACT}") != found
    assert meddled.sh(f"rmmod pmccount; cat {ACT}") == found


@pytest.mark.mode("raw")
def test_raw_mode_leaves_alone_a_pmu_whose_counters_are_running(meddled):
    meddled.sh(f"echo occupy >{ACT}")
    before = meddled.sh(f"cat {ACT}").split()[:5]
    errno, line = meddled.refused_load("mode=raw")
    assert errno == EBUSY and "another tool is using the counters of CPU 0" in line
    assert meddled.sh(f"cat {ACT}").split()[:5] == before


@pytest.mark.on("arm64", "armv7")
def test_an_idle_state_that_resets_the_pmu_loses_nothing(meddled):
    meddled.load()
    result = count_during(meddled, f"for _ in 1 2 3 4 5; do echo doze >{ACT}; usleep 2000; done")
    assert (result["valid"], result["instructions:u"]) == ("yes", known(8_000_000))
    assert 0 < result["cycles"] - 2 * known(8_000_000) < known(8_000_000)


@pytest.mark.on("arm64", "armv7")
def test_an_idle_state_does_not_hide_a_reset_that_came_before_it(meddled):
    meddled.load()
    assert "written by someone else" in spoiled_by(meddled, f"echo stumble >{ACT}")


@pytest.mark.on("arm64")
@pytest.mark.boot(smp=4)
def test_a_cpu_that_has_run_no_target_is_not_checked_before_an_idle_state(meddled):
    meddled.load()
    pid = meddled.start("taskset 1 sleep 1000")
    # A check would find this reset, which has harmed no count.
    meddled.sh(f"""
        await_name {pid} sleep; control add {pid}; usleep 100000
        taskset 2 sh -c 'echo stumble >{ACT}'; kill {pid}; await "grep exited $results/{pid}"
    """)
    assert meddled.result(pid)["valid"] == "yes"


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
def test_a_handler_that_acknowledges_every_overflow_flag_hides_none(guest):
    guest.sh("insmod meddler.ko acknowledges=1")
    guest.load("period=99999")
    # That is 101 periods, which leaves room for each interrupt to come a few instructions late.
    result = guest.count("known 1010000", "instructions:u")
    assert result["instructions:u"] == known(1_010_000) and result["overflows"] >= 100


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
def test_an_overflow_inside_that_handler_spoils_the_result_but_is_no_unknown_nmi(guest):
    guest.load("period=9999999")
    guest.sh("insmod meddler.ko acknowledges=1")
    lingers = "/sys/module/meddler/parameters/lingers"
    reason = spoiled_by(guest, f"echo Y >{lingers}; await 'grep N {lingers}'")
    assert "written by someone else" in reason and "unknown reason" not in guest.sh("dmesg")


@pytest.mark.boot(smp=4)
@pytest.mark.short_on("arm64", "intel")
def test_cpus_that_come_online_count_and_ones_that_go_lose_nothing(meddled):
    online = "/sys/devices/system/cpu/cpu$cpu/online"
    meddled.sh(f"for cpu in 1 2 3; do echo 0 >{online}; done")
    meddled.load()
    move = f"echo 1 >{online}; taskset -p $((1 << cpu)) $pid >/dev/null; kill -CONT $pid"
    moves = f"""
        kill -STOP $pid
        for cpu in 1 2; do {move}; usleep 10000; kill -STOP $pid; echo 0 >{online}; done
        cpu=1; {move}; usleep 10000
    """
    # The last goes from under the running program, except on ARMv7, where QEMU can stall then.
    last = f"echo 0 >{online}"
    moves += f"kill -STOP $pid; {last}; kill -CONT $pid" if meddled.cpu == "armv7" else last
    # An x86 guest's CPU may run far ahead of the shell's.
    turns = 200_000_000 if meddled.is_x86 else 50_000_000
    result = count_during(meddled, moves, turns)
    assert result["valid"] == "yes" and result["migrations"] >= 3
    assert result["cycles"] < 3 * known(turns)
    # QEMU's Arm counters also advance with other CPUs, so only x86 is exact with several.
    extra = result["instructions:u"] - known(turns)
    assert extra == 0 if meddled.is_x86 else 0 <= extra < known(turns) // 10


def assert_a_suspend_loses_nothing(meddled):
    meddled.load()
    suspend = f"kill -STOP $pid; taskset -p 1 $pid >/dev/null; {SUSPEND} kill -CONT $pid"
    result = count_during(meddled, suspend, turns=200_000_000)
    assert (result["valid"], result["instructions:u"]) == ("yes", known(200_000_000))
    assert 0 < result["cycles"] - 2 * known(200_000_000) < known(200_000_000)


@pytest.mark.on("amd")
def test_a_suspend_that_resets_the_pmu_loses_nothing(meddled):
    assert_a_suspend_loses_nothing(meddled)


@pytest.mark.on("intel", "amd")
@pytest.mark.boot(smp=4)
@pytest.mark.short_on("intel")
def test_a_suspend_that_takes_the_other_cpus_offline_loses_nothing(meddled):
    assert_a_suspend_loses_nothing(meddled)


@pytest.mark.on("intel")
@pytest.mark.boot(smp=4)
def test_a_suspend_does_not_hide_a_reset_that_came_before_it(guest):
    guest.sh("for cpu in 1 2 3; do echo 0 >/sys/devices/system/cpu/cpu$cpu/online; done")
    guest.load("pid=1")
    # Loaded after the counters have started, the meddler hears of the suspend first.
    guest.sh(f"insmod meddler.ko; {SUSPEND}")
    result = guest.result("status")
    guest.sh(f"rmmod pmccount; echo reset >{ACT}")
    assert "of CPU 0 was reset or written by someone else" in result["reason"]


def running_counters(status):
    """Which of the general counters are enabled, on x86 or on Arm."""
    selectors = re.findall(r"cpu0 (IA32_PERFEVTSEL\d|PERF_CTL\d) (\w+)", status)
    enabled = [name for name, value in selectors if int(value, 16) >> 22 & 1]
    return enabled + re.findall(r"cpu0 PMCNTENSET (\w+)", status)


@pytest.mark.mode("shared")
@pytest.mark.short_on("arm64", "intel")
def test_perf_can_move_the_counter_of_shared_mode(loaded):
    # perf takes the first counter, so pmccount gets another. Once that one is free again, the next
    # pinned event makes perf assign all the counters again.
    first = loaded.start("perf stat -a -e instructions:uD sh -c 'touch /tmp/first; exec sleep 999'")
    pid = loaded.sh(f"""
        await 'rm /tmp/first'
        held known 40000000; renice -n 19 -p $pid
        control add $pid start=exec events=instructions:u; control add 1 events=instructions:u
        kill -KILL {first}; await '! [ -e /proc/{first} ]'; echo $pid
    """).strip()
    before = running_counters(loaded.read("status"))
    second = loaded.sh(f"""
        perf stat -a -x, -e instructions:kD sh -c 'kill -CONT {pid}; known 100000' 2>&1
        await 'grep -q exited $results/{pid}'
    """)
    assert running_counters(loaded.read("status")) != before
    result = loaded.result(pid)
    assert (result["valid"], result["instructions:u"]) == ("yes", known(40_000_000))
    assert perf_counts(second)["instructions:kD"] > 0


@pytest.mark.mode("shared")
def test_a_pinned_counter_that_perf_takes_back_makes_the_result_invalid(loaded):
    # perf schedules a CPU's pinned events in the order in which they were opened. These are opened
    # first but disabled, and once enabled they need more counters than any guest has.
    crowd = ",".join(["instructions:kD"] * 12)
    loaded.sh("rm -f /tmp/ask /tmp/ack /tmp/opened; mkfifo /tmp/ask /tmp/ack")
    loaded.start(
        f"perf stat -a -D -1 --control fifo:/tmp/ask,/tmp/ack -e {crowd} "
        "sh -c 'touch /tmp/opened; exec sleep 999'"
    )
    loaded.sh("await '[ -e /tmp/opened ]'")
    enable = "grep -qx 'valid yes' $results/$pid; echo enable >/tmp/ask; read -r _ </tmp/ack"
    assert spoiled_by(loaded, enable) == "perf took a pinned counter off CPU 0"


@pytest.mark.mode("shared")
@pytest.mark.short_on("arm64", "intel")
def test_perf_can_multiplex_sample_and_count_beside_shared_mode(loaded):
    crowd = ",".join(["instructions:u"] * 12)
    beside = f"""
        {UNTHROTTLED}
        perf stat -a -x, -e {crowd} -o /tmp/crowd known 30000000
        perf record -q -e instructions:u -c 500000 -o /tmp/perf.data known 1000000
        perf stat -x, -e instructions:u,cycles:u -o /tmp/beside known 100000
    """
    result = count_during(loaded, beside, turns=80_000_000)
    assert (result["valid"], result["instructions:u"]) == ("yes", known(80_000_000))
    assert perf_counts(loaded.sh("cat /tmp/beside"))["instructions:u"] == known(100_000)
    # Each of the twelve had a share of the time, from which perf estimates what both programs did.
    rows = [line.split(",") for line in loaded.sh("grep instr /tmp/crowd").splitlines()]
    assert len(rows) == 12 and all(0 < float(row[4]) < 100 for row in rows)
    assert all(known(15_000_000) < int(row[0]) < known(220_000_000) for row in rows), rows
    # QEMU's Arm overflows come late, so only x86 has every sample.
    samples = loaded.sh("perf script -i /tmp/perf.data -F comm").split()
    assert set(samples) == {"known"} and (len(samples) == 20 or not loaded.is_x86)


@pytest.mark.on("intel", "amd", "amd/late-nmi")
@pytest.mark.mode("raw")
def test_other_peoples_nmis_are_not_swallowed(meddled):
    meddled.load("period=50000 events=instructions:u")
    pid = meddled.start("sleep 1000")
    meddled.sh(f"control add {pid}")
    assert meddled.count("known 100000", "instructions:u")["overflows"] >= 15
    # An NMI may be taken for a late one of pmccount's for a tenth of a second after an overflow.
    meddled.sh(f"rmmod pmccount; {meddled.insmod(f'pid={pid}')}")
    meddled.sh(f"for _ in 1 2 3 4 5; do echo nmi >{ACT}; done")
    assert meddled.sh("cat /sys/module/meddler/parameters/unclaimed_nmis") == "5\n"
