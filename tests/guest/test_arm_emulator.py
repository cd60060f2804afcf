"""Linux's own driver takes each arm64 model for the board it imitates. pmccount plays no part."""

import pytest
from guest import UNTHROTTLED, known

# The boards rarely change, so most of these tests need --long.
pytestmark = [pytest.mark.mode("shared"), pytest.mark.boot(smp=2), pytest.mark.short_on()]

# The PMU of each CPU of `two-pmus`.
PMUS = ("armv8_cortex_a72", "armv8_cortex_a53")


def is_known(count):
    """With several CPUs, QEMU's Arm counters also advance a little with the others."""
    return 0 <= count - known(100_000) < known(100_000) // 10


def cpus_of_each_pmu(guest):
    lines = guest.sh("cd /sys/bus/event_source/devices; grep -H . */cpus").split()
    return dict(line.split("/cpus:") for line in lines)


@pytest.mark.on("arm64/two-pmus")
@pytest.mark.short_on("arm64/two-pmus")
def test_each_kind_of_core_has_its_own_pmu(guest):
    assert cpus_of_each_pmu(guest) == {PMUS[0]: "0", PMUS[1]: "1"}


@pytest.mark.on("arm64/two-pmus")
@pytest.mark.parametrize("cpu", [0, 1])
def test_only_the_pmu_of_the_core_counts_a_known_program(guest, cpu):
    own, other = (f"{pmu}/inst_retired/u" for pmu in (PMUS[cpu], PMUS[1 - cpu]))
    counts = guest.perf("known 100000", f"{own},{other}", f"taskset -c {cpu}")
    assert is_known(counts[own]) and counts[other] == "<not counted>"


@pytest.mark.on("arm64/two-pmus")
@pytest.mark.parametrize("cpu", [0, 1])
def test_each_pmu_gets_its_overflow_interrupts(guest, cpu):
    samples = guest.sh(f"""
        {UNTHROTTLED}
        taskset -c {cpu} perf record -q -e {PMUS[cpu]}/cpu_cycles/u -c 1000000 -o /tmp/perf.data \\
            known 1020000
        perf script -i /tmp/perf.data -F comm
    """)
    assert samples.split() == ["known"] * 20


@pytest.mark.on("arm64/one-spi")
def test_with_one_spi_perf_counts_on_the_first_cpu_alone(guest):
    assert list(cpus_of_each_pmu(guest).values()) == ["0"]
    counts = [guest.perf("known 100000", "instructions:u", f"taskset -c {cpu}") for cpu in (0, 1)]
    assert is_known(counts[0]["instructions:u"]) and counts[1]["instructions:u"] == "<not counted>"
