"""The first release's refusals that depend on the machine, each in a guest that other tests boot.

tests/release/README.md has the rules for these tests.
"""

import re
from errno import EBUSY, EINVAL, ENODEV

import pytest
from release.checks import converse

IN_A_GUEST = "in a virtual machine, turn on its virtual PMU"


@pytest.mark.on("intel/no-pmu", "intel/zeros", "intel/faults")
@pytest.mark.mode("auto")
def test_no_working_pmu(guest):
    cause = {
        "no-pmu": "CPU 0 has no PMU that pmccount knows",
        "zeros": "CPU 0 has no PMU: its registers keep no value",
        "faults": "CPU 0 has no PMU: its registers fault",
    }[guest.machine.boot.model]
    assert guest.refused_load("mode=raw") == (ENODEV, f"{cause}; {IN_A_GUEST}")


@pytest.mark.on("intel/no-pmu")
@pytest.mark.mode("auto")
def test_the_commands_statuses_without_a_pmu(guest):
    assert guest.run("pmccount stat known 1").status == 125
    doctor = guest.run("pmccount doctor")
    assert doctor.status == 1 and re.search(r"^FAIL  pmu ", doctor.out, re.MULTILINE)
    selftest = guest.run("pmccount selftest")
    assert selftest.status == 125 and re.match(r"pmccount \S+ selftest\nkernel: ", selftest.out)


@pytest.mark.on("intel", "arm64")
@pytest.mark.mode("auto")
def test_a_pmu_that_perf_holds(guest):
    sentence = {
        "intel": "perf or the NMI watchdog holds the PMU; use mode=shared, "
        "or stop perf and run sysctl kernel.nmi_watchdog=0",
        "arm64": "perf's driver holds the PMU; use mode=shared, "
        "or boot with initcall_blacklist=armv8_pmu_driver_init",
    }[guest.cpu]
    guest.load()
    assert guest.result("status")["why"] == f"raw mode was refused: {sentence}"
    converse(guest, [("add 1 mode=raw", EBUSY, sentence)])


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
def test_a_pmu_that_another_tool_is_using(loaded):
    act = "/sys/module/meddler/parameters/act"
    sentence = (
        "firmware or another tool is using the counters of CPU 0; stop it, or use mode=shared"
    )
    loaded.sh(f"insmod meddler.ko; echo occupy >{act}")
    try:
        converse(loaded, [("add 1", EBUSY, sentence)])
    finally:
        loaded.sh(f"echo reset >{act}")


@pytest.mark.on("intel/v6")
@pytest.mark.mode("auto")
@pytest.mark.boot(free_pmu=True)
def test_a_pmu_with_eight_counters_that_cannot_be_reserved(loaded):
    unproven = "reserving the counters does not keep perf off this PMU; use mode=shared"
    full = "the live targets already count 8 events, so r9 has no counter; remove one"
    converse(
        loaded,
        [
            ("add 1 mode=raw", EBUSY, unproven),
            ("add 1 events=r1,r2,r3,r4,r5,r6,r7,r8", 0, "ok 1"),
            ("add 2 events=r9", EBUSY, full),
        ],
    )


@pytest.mark.on("arm64")
@pytest.mark.mode("raw")
def test_an_event_or_a_driver_that_is_missing(loaded):
    no_driver = "perf has no PMU driver for CPU 0, and shared mode needs one; use mode=auto"
    converse(
        loaded,
        [
            ("add 1 events=cache-misses", EINVAL, "CPU 0 cannot count cache-misses; leave it out"),
            ("add 1 mode=shared", ENODEV, no_driver),
        ],
    )


@pytest.mark.on("arm64/no-irq")
@pytest.mark.mode("raw")
def test_a_period_with_no_overflow_interrupt(loaded):
    sentence = "no overflow interrupt is described for CPU 0, so period cannot work; leave it out"
    converse(loaded, [("add 1 period=999", EINVAL, sentence)])


@pytest.mark.on("armv7/a9")
@pytest.mark.mode("raw")
def test_a_cpu_with_no_privilege_filter(loaded):
    sentence = "CPU 0 has no privilege filter, so it cannot count cycles:u; leave out :u and :k"
    converse(loaded, [("add 1 events=cycles:u", EINVAL, sentence)])
