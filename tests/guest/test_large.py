"""What a machine with many CPUs would notice."""

import pytest

pytestmark = [pytest.mark.on("arm64"), pytest.mark.kernel("")]

TRACING = "/sys/kernel/tracing"
# A round of IPIs to many CPUs at once, and a visit to one.
PROBES = {"round": "pmccount:pmccount_run_on_mask", "visit": "smp_call_function_single"}


def calls(guest, step):
    """How often a shell calls each of the probed functions for `step`."""
    trace = guest.sh(f"""
        cd {TRACING}; echo $$ >set_event_pid; : >trace; echo 1 >events/kprobes/enable
        {step}
        echo 0 >events/kprobes/enable; cat trace
    """)
    return [trace.count(f" {name}: ") for name in PROBES]


@pytest.mark.boot(smp=8)
@pytest.mark.last
def test_the_rounds_of_ipis_are_as_many_for_8_cpus_as_for_2(loaded):
    loaded.sh(f"[ -e {TRACING}/trace ] || mount -t tracefs none {TRACING}")
    for name, function in PROBES.items():
        loaded.sh(f"echo p:{name} {function} >>{TRACING}/kprobe_events")
    steps = ["control add all", "read -r line <$results/all", "control remove all"]
    with_8 = [calls(loaded, step) for step in steps]
    loaded.sh("for cpu in /sys/devices/system/cpu/cpu[2-7]; do echo 0 >$cpu/online; done")
    with_2 = [calls(loaded, step) for step in steps]
    loaded.sh(f": >{TRACING}/kprobe_events")
    assert [rounds for rounds, _ in with_8] == [rounds for rounds, _ in with_2]
    assert with_8[1] == [2, 0]
    # perf visits each CPU for each of its events, and many threads do that at once.
    assert loaded.mode == "shared" or not any(visits for _, visits in with_8)


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
@pytest.mark.boot(append="possible_cpus=64")
@pytest.mark.short_on()
def test_a_cpu_that_is_not_plugged_in_gets_no_large_ring(loaded):
    def vmalloc_kib():
        return int(loaded.sh("awk '/^VmallocUsed/ { print $2 }' /proc/meminfo"))

    assert loaded.sh("cat /sys/devices/system/cpu/possible") == "0-63\n"
    before = vmalloc_kib()
    loaded.sh("control trace on")
    ring = loaded.result("status")["trace_kib"]
    assert ring <= vmalloc_kib() - before < 2 * ring + 64 * 8
