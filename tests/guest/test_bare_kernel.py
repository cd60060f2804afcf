"""A kernel with no cgroups, no uprobes and no perf PMU driver loses only what needs them."""

import pytest
from guest import known, perf_counts, table

pytestmark = [pytest.mark.kernel("6.19"), pytest.mark.on("arm64"), pytest.mark.mode("auto")]


def test_the_kernel_is_as_bare_as_it_is_meant_to_be(guest):
    config = guest.sh("zcat /proc/config.gz")
    assert [name for name in ("CGROUPS", "UPROBES", "ARM_PMU") if f"CONFIG_{name}=" in config] == []


def test_processes_regions_and_programs_are_counted_in_raw_mode(loaded):
    assert loaded.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
    regions = perf_counts(loaded.sh("pmccount stat -x, -e instructions:u regions known 2>&1"))
    assert regions["region.inner.instructions:u.total"] == 200
    loaded.sh("control add all events=instructions:u; known 1000")
    programs = {row["program"]: row["instructions:u"] for row in table(loaded.read("all.programs"))}
    assert programs["known"] == known(1000) and loaded.result("status")["mode"] == "raw"


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--mode shared", "perf has no PMU driver"),
        ("--function stepped", "CONFIG_UPROBES"),
        ("--for-each-cgroup /", "cgroup"),
    ],
)
def test_what_needs_more_is_refused_with_the_cause(loaded, options, cause):
    outcome = loaded.run(f"pmccount stat {options} functions stepped 1 1")
    assert outcome.status == 125 and cause in outcome.err
