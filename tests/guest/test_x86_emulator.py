"""The emulated x86 PMU is faithful enough for Linux's own driver. pmccount plays no part here."""

import re

import pytest
from guest import UNTHROTTLED, known, known_branches

# For each model, what the driver should say at boot: version, width and general counters.
MODELS = {
    "intel": (4, 48, 4),
    "intel/v1": (1, 40, 2),
    "intel/v2": (2, 40, 2),
    "intel/narrow": (4, 32, 4),
    "intel/v6": (6, 48, 8),
    "intel/skylake": (4, 48, 4),
    "intel/sapphire-rapids": (5, 48, 8),
    "intel/kvm": (4, 48, 4),
    "amd": (2, 48, 6),
    "amd/core": (0, 48, 6),
    "amd/legacy": (0, 48, 4),
    "amd/late-nmi": (0, 48, 6),
}
# The emulator rarely changes, so most of these tests need --long.
pytestmark = [pytest.mark.on(*MODELS), pytest.mark.mode("shared"), pytest.mark.short_on()]

# For each kind of Intel core: the event that only one counter can count, the off-core event, and
# how often r20d1 occurs for each instruction. The encodings are from Linux's constraint tables.
SKYLAKE = ("r1c0", 0x01B7, 7)
GOLDEN_COVE = ("r1ce", 0x012A, 7)
GRACEMONT = (None, 0x01B7, 11)

TURNS = 100_000
INSTRUCTIONS = known(TURNS)
BRANCHES = known_branches(TURNS)


def user_counts(guest, events, pmu="cpu", cpu=0):
    """Counts `known` on one CPU, with all the events at once. Returns the counts in their order."""
    named = [f"{pmu}/{event},name=event{index}/u" for index, event in enumerate(events)]
    return list(guest.perf(f"known {TURNS}", ",".join(named), f"taskset -c {cpu}").values())


def check_the_events_of_a_core(guest, core, pmu="cpu", cpu=0):
    tied, off_core, r20d1 = core
    # Each group fits in the counters, so perf does not multiplex. Linux moves the second off-core
    # event to the second extra register.
    groups = [
        {"ref-cycles": 3, "uops_issued.any": 4, "L1-dcache-loads": 6, "r20d1": r20d1},
        {f"config={off_core},offcore_rsp=0x10001": 2, f"config={off_core},offcore_rsp=0x1ff": 9},
    ]
    if tied:
        groups[1][tied] = 5
    for rates in groups:
        expected = [BRANCHES] + [rate * INSTRUCTIONS for rate in rates.values()]
        assert user_counts(guest, ["branches", *rates], pmu, cpu) == expected


def test_the_driver_detects_it_at_boot(guest):
    log = guest.sh("cat /tmp/boot.log")
    found = [
        re.search(rf"\.\.\. {name}: +(\d+)", log)
        for name in ("version", "bit width", r"generic \w+")
    ]
    name = f"{guest.cpu}/{guest.machine.boot.model}".rstrip("/")
    assert tuple(int(match[1]) for match in found) == MODELS[name]


@pytest.mark.short_on("intel", "amd")
def test_perf_stat_counts_a_known_program_exactly(guest):
    counts = guest.perf("known 1000000", "instructions:u,cycles:u")
    assert counts == {"instructions:u": known(1_000_000), "cycles:u": 2 * known(1_000_000)}


@pytest.mark.on("intel", "amd")
def test_perf_stat_counts_branches_exactly(guest):
    assert user_counts(guest, ["branches"]) == [BRANCHES]


@pytest.mark.on("intel")
def test_a_reference_cycle_is_not_a_cycle(guest):
    assert user_counts(guest, ["ref-cycles", "r13c"]) == [3 * INSTRUCTIONS] * 2


@pytest.mark.on("intel/skylake")
def test_linux_drives_skylake_and_frees_its_fourth_counter(guest):
    caps = "cd /sys/bus/event_source/devices/cpu; cat caps/pmu_name allow_tsx_force_abort"
    assert guest.sh(caps).split() == ["skylake", "1"]
    # The first group of events needs all four general counters.
    check_the_events_of_a_core(guest, SKYLAKE)


@pytest.mark.on("intel/sapphire-rapids")
def test_linux_drives_sapphire_rapids_and_all_twelve_counters(guest):
    check_the_events_of_a_core(guest, GOLDEN_COVE)
    rates = [("instructions", 1), ("cycles", 2), ("ref-cycles", 3), ("slots", 12)]
    rates += [("r1ae", 4)] * 8
    counts = user_counts(guest, [event for event, _ in rates])
    assert sorted(counts) == sorted(rate * INSTRUCTIONS for _, rate in rates)


@pytest.mark.on("intel/alder-lake")
@pytest.mark.boot(smp=2)
@pytest.mark.parametrize(
    ("cpu", "pmu", "core", "counters"),
    [(0, "cpu_core", GOLDEN_COVE, (8, 4)), (1, "cpu_atom", GRACEMONT, (6, 3))],
    ids=["big", "small"],
)
def test_linux_drives_each_core_of_alder_lake(guest, cpu, pmu, core, counters):
    assert guest.sh(f"cat /sys/bus/event_source/devices/{pmu}/cpus") == f"{cpu}\n"
    log = guest.sh("cat /tmp/boot.log").partition(f"{pmu} PMU driver")[2]
    found = re.findall(r"(?:generic|fixed-purpose) counters: +(\d+)", log)[:2]
    assert tuple(map(int, found)) == counters
    check_the_events_of_a_core(guest, core, pmu, cpu)


@pytest.mark.on("intel/kvm")
def test_a_filtered_event_and_a_dead_counter_stay_at_rest(guest):
    assert user_counts(guest, ["branches", "r10e", "instructions"]) == [0, 0, INSTRUCTIONS]
    # Linux gives out the general counters in order.
    assert user_counts(guest, ["r20d1"] * 4) == [rate * INSTRUCTIONS for rate in (7, 7, 0, 7)]


@pytest.mark.short_on("intel", "amd")
def test_perf_record_gets_samples_through_the_nmi(guest):
    samples = guest.sh(f"""
        {UNTHROTTLED}
        perf record -q -e instructions:u -c 500000 -o /tmp/perf.data known 1000000
        perf script -i /tmp/perf.data -F comm
    """)
    assert samples.split() == ["known"] * 20
