"""Arm's kinds of PMU."""

from errno import EINVAL

import pytest
from guest import UNPREEMPTED, known


@pytest.mark.on("arm64/el2")
def test_a_kernel_at_el2_is_counted_as_kernel(loaded):
    assert "started at EL2" in loaded.sh("cat /tmp/boot.log")
    events = "instructions,instructions:u,instructions:k,cycles"
    result = loaded.count("known 1000000", events, prefix=UNPREEMPTED)
    assert result["instructions:u"] == known(1_000_000)
    assert result["instructions:k"] > 50_000
    assert result["instructions"] == pytest.approx(
        known(1_000_000) + result["instructions:k"], abs=100
    )
    assert result["cycles"] == pytest.approx(2 * result["instructions"], abs=200)


@pytest.mark.on("arm64", "armv7")
def test_a_raw_event_counts(loaded):
    result = loaded.count("known 1000", "r8:u,cpu/event=0x11/u")
    assert (result["r8:u"], result["r11:u"]) == (known(1000), 2 * known(1000))


@pytest.mark.on("arm64", "armv7")
@pytest.mark.mode("raw")
def test_status_decodes_the_registers(guest):
    guest.load("pid=1 events=instructions:u,cycles:k")
    status = guest.read("status")
    assert "cpu0 PMCCFILTR 0x48000000 p=0 u=1 nsh=1\n" in status
    assert "cpu0 PMEVTYPER0 0x80000008 event=0x8 p=1 u=0 nsh=0\n" in status
    assert "cpu0 PMCNTENSET 0x80000001 c=1 p=0x1\n" in status


@pytest.mark.on("armv7/a9")
@pytest.mark.short_on("armv7/a9:raw")
def test_a_cortex_a9_has_no_privilege_filter(loaded):
    for event in ("cycles:u", "cycles:k"):
        errno, reply = loaded.tell(f"add 1 events={event}")
        assert errno == EINVAL and f"no privilege filter, so it cannot count {event}" in reply


@pytest.mark.on("armv7/a9")
@pytest.mark.short_on("armv7/a9:raw")
def test_a_cortex_a9_counts_cycles_through_three_wraps_with_no_interrupt(loaded):
    turns = 650_000_000
    # The kernel's share, for its tick, is far below one wrap in three.
    assert (
        0
        < loaded.count(f"known {turns}", "cycles")["cycles"] - 2 * known(turns)
        < known(turns) // 100
    )
