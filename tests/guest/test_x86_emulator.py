"""The emulated x86 PMU is faithful enough for Linux's own driver. pmccount plays no part here."""

import re

import pytest
from guest import UNTHROTTLED, known

# For each model, what the driver should say at boot: version, width and general counters.
MODELS = {
    "intel": (4, 48, 4),
    "intel/v1": (1, 40, 2),
    "intel/v2": (2, 40, 2),
    "intel/narrow": (4, 32, 4),
    "intel/v6": (6, 48, 8),
    "amd": (2, 48, 6),
    "amd/core": (0, 48, 6),
    "amd/legacy": (0, 48, 4),
    "amd/late-nmi": (0, 48, 6),
}
pytestmark = [pytest.mark.on(*MODELS), pytest.mark.mode("shared")]


def test_the_driver_detects_it_at_boot(guest):
    log = guest.sh("cat /tmp/boot.log")
    found = [
        re.search(rf"\.\.\. {name}: +(\d+)", log)
        for name in ("version", "bit width", r"generic \w+")
    ]
    name = f"{guest.cpu}/{guest.machine.boot.model}".rstrip("/")
    assert tuple(int(match[1]) for match in found) == MODELS[name]


def test_perf_stat_counts_a_known_program_exactly(guest):
    counts = guest.perf("known 1000000", "instructions:u,cycles:u")
    assert counts == {"instructions:u": known(1_000_000), "cycles:u": 2 * known(1_000_000)}


def test_perf_record_gets_samples_through_the_nmi(guest):
    samples = guest.sh(f"""
        {UNTHROTTLED}
        perf record -q -e instructions:u -c 500000 -o /tmp/perf.data known 1000000
        perf script -i /tmp/perf.data -F comm
    """)
    assert samples.split() == ["known"] * 20
