"""How pmccount gets on with the PMU's other users: perf, the watchdog, KVM, the next kernel."""

import errno
import re
import subprocess

import pytest
from guest import known
from machine import CHECKOUT
from members import as_user

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw")]

RDPMC = "/sys/bus/event_source/devices/cpu/rdpmc"


def decision(guest):
    status = guest.result("status")
    return status["mode"], status["why"]


@pytest.mark.on("intel", "amd")
def test_a_load_with_no_mode_leaves_perf_working_although_the_pmu_is_free(guest):
    guest.sh("grep -qx 0 /proc/sys/kernel/nmi_watchdog; insmod pmccount.ko pid=1")
    assert guest.perf("true", "cycles")["cycles"] > 0
    assert guest.perf("known 1000", "instructions:u") == {"instructions:u": known(1000)}
    assert (guest.result(1)["mode"], guest.result(1)["valid"]) == ("shared", "yes")


def test_a_period_or_prefer_raw_takes_a_free_pmu_and_says_that_perf_is_shut_out(guest):
    guest.sh("insmod pmccount.ko pid=1 period=1000000")
    assert guest.result(1)["mode"] == "raw"
    assert any("perf cannot count; mode=shared runs both" in line for line in guest.log())
    guest.sh("rmmod pmccount; insmod pmccount.ko")
    for options, mode in [
        ("prefer=raw", "raw"),
        ("", "shared"),
        ("period=1000000", "raw"),
        ("prefer=shared", "shared"),
        ("prefer=shared period=1000000", "raw"),
    ]:
        guest.sh(f"control add 1 {options}")
        assert decision(guest)[0] == mode and "refused" not in decision(guest)[1], options
        guest.sh("control remove 1")


@pytest.mark.on("arm64", "armv7")
def test_a_load_with_no_mode_takes_raw_mode_where_perf_has_no_driver(guest):
    guest.sh("insmod pmccount.ko")
    assert guest.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
    mode, why = decision(guest)
    assert mode == "raw" and why.startswith("shared mode was refused")


def test_prefer_raw_gives_way_while_perf_would_zero_the_counters(guest):
    try:
        guest.sh(f"echo 2 >{RDPMC}; perf stat -e cycles,branches true; insmod pmccount.ko")
        guest.mode = "shared"
        result = guest.count("known 1000", "instructions:u", "prefer=raw")
        assert result["instructions:u"] == known(1000)
    finally:
        guest.sh(f"echo 1 >{RDPMC}")


@pytest.mark.kernel("")
def test_where_kvm_lends_out_the_pmu_only_the_host_is_counted(guest):
    guest.sh("insmod kvm_intel.ko")
    assert "enable_mediated_pmu" in guest.refused_load("mode=raw")[1]
    guest.sh("insmod pmccount.ko")
    guest.mode = "shared"
    result = guest.count("known 1000", "instructions:u", "prefer=raw")
    assert result["instructions:u"] == known(1000)


@pytest.mark.kernel("")
@pytest.mark.mode("shared")
def test_counting_that_begins_before_kvm_is_loaded_leaves_out_guests(guest):
    guest.load("pid=1")
    guest.sh("insmod kvm_intel.ko; control check")
    assert guest.result("1")["valid"] == "yes"
    # This KVM would have let its guests be counted.
    guest.sh("rmmod kvm_intel; insmod kvm_intel.ko enable_mediated_pmu=0")
    assert "its guests were left out" in guest.result("1")["reason"]
    guest.sh("control remove 1; control add 1; control check")
    assert guest.result("1")["valid"] == "yes"


@pytest.mark.kernel("")
def test_the_log_says_that_a_watchdog_cannot_start_beside_raw_mode(guest):
    guest.load("pid=1")
    try:
        guest.sh("""
            echo 1 >/proc/sys/kernel/nmi_watchdog; await "dmesg | grep -q 'watchdog cannot start'"
        """)
    finally:
        guest.sh("echo 0 >/proc/sys/kernel/nmi_watchdog")
    (line,) = (line for line in guest.log() if "watchdog cannot start" in line)
    assert "use mode=shared" in line


@pytest.mark.kernel("")
def test_the_counters_are_stopped_before_the_next_kernel_starts(guest):
    script = """
        insmod meddler.ko; insmod pmccount.ko mode=raw pid=1 events=branches,branches:u
        echo "<3>while counting: $(cat /sys/module/meddler/parameters/act)" >/dev/kmsg; reboot -f
    """
    meddler = guest.machine.test_modules / "tests/modules/meddler.ko"
    command = [CHECKOUT / "scripts/vm", *guest.machine.boot.options(), "--copy", meddler]
    log = subprocess.run([*command, "--", script], capture_output=True, text=True).stderr

    def enable_bits(moment):
        selectors = re.search(rf"{moment}: (\w+) \w+ (\w+)", log).groups()
        return [int(selector, 16) >> 22 & 1 for selector in selectors]

    assert (enable_bits("while counting"), enable_bits("at shutdown")) == ([1, 1], [0, 0])


# Intel's model has four general counters, and these events fit no other.
GENERAL = ["r1c4", "r2c4", "r4c4", "r8c4"]


def add_sparing(guest, pid, events):
    return guest.tell(f"add {pid} spare=1 events={','.join(events)}")


@pytest.mark.mode("shared")
def test_spare_refuses_only_the_last_general_counter(loaded):
    status, reply = add_sparing(loaded, 1, GENERAL)
    assert status == errno.EBUSY and "no free general counter" in reply
    assert add_sparing(loaded, 1, [*GENERAL[:3], "cycles", "instructions"])[0] == 0
    loaded.sh("pinner /")
    # With none left, events that are counted already or have a fixed counter are still granted.
    loaded.sh(f"control add 2 events={GENERAL[3]}")
    assert loaded.run("pinner /").status == 1
    assert add_sparing(loaded, 3, [GENERAL[3], "ref-cycles"])[0] == 0


@pytest.mark.mode("shared")
def test_spare_grants_a_fixed_counter_however_perf_rotates_the_trials(loaded):
    loaded.sh(f"""
        control add 1 events={",".join(GENERAL)}
        cd /sys/bus/event_source/devices/cpu; usual=$(cat perf_event_mux_interval_ms)
        trap "echo $usual >perf_event_mux_interval_ms" EXIT; echo 1 >perf_event_mux_interval_ms
        for try in $(seq 40); do control add 2 spare=1 events=ref-cycles; control remove 2; done
    """)


@pytest.mark.mode("shared")
@pytest.mark.boot(smp=4)
def test_spare_never_takes_a_running_tasks_pinned_counter_even_for_a_moment(loaded):
    loaded.sh(f"""
        rm -f /tmp/done; taskset 2 pinner /tmp/done >/tmp/ready & await 'grep ready /tmp/ready'
        if control add 1 spare=1 events={",".join(GENERAL)}; then exit 9; fi
        touch /tmp/done; wait $!
    """)


@pytest.mark.mode("shared")
@pytest.mark.boot(smp=4)
def test_nor_does_the_check_that_a_member_leaves_a_counter(shared):
    add = f"echo add $$ owned=1 events={':u,'.join(GENERAL[:3])}:u >/dev/pmccount"
    shared.sh(f"""
        rm -f /tmp/done; taskset 2 pinner /tmp/done >/tmp/ready & await 'grep ready /tmp/ready'
        {as_user(add)} 2>/tmp/said || true
        touch /tmp/done; wait $!; grep busy /tmp/said
    """)


@pytest.mark.on("armv7")
@pytest.mark.mode("shared")
def test_spare_tries_cycles_on_the_counters_that_armv7_will_use_for_them(loaded):
    # perf has one counter for `cycles`, so these fit only as the event 0x11.
    assert add_sparing(loaded, 1, ["cycles", "cycles:u"])[0] == 0
