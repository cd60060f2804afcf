"""Counters that hold the right selector and still stand at rest, as they can under a hypervisor."""

from errno import ENODEV

import pytest
from guest import ACT, keyed, known

pytestmark = pytest.mark.on("intel/kvm")


@pytest.fixture
def hosted(loaded):
    """A guest in which the meddler plays the host."""
    loaded.sh("insmod meddler.ko")
    yield loaded
    loaded.sh(f"echo return >{ACT}")


@pytest.mark.parametrize("event", ["branches", "branches:u"])
def test_a_filtered_event_that_a_loop_causes_is_refused(loaded, event):
    errno, reply = loaded.tell(f"add 1 events={event}")
    assert errno == ENODEV and f"the counter for {event} stands still" in reply


def test_the_zero_of_any_other_filtered_event_is_unproven(loaded):
    result = loaded.count("known 1000", "r10e:u,r20d1:u")
    assert (result["r10e:u"], result["r20d1:u"]) == (0, 7 * known(1000))
    assert result["unproven"] == "r10e:u"


def test_a_dead_counter_is_passed_over_or_named(loaded):
    events = "r20d1:u,r81d0:u,r13c:u"
    if loaded.mode == "raw":
        result = loaded.count("known 1000", events)
        assert [result[event] / known(1000) for event in events.split(",")] == [7, 6, 3]
    else:
        # perf chooses the counters, in their order.
        errno, reply = loaded.tell(f"add 1 events={events}")
        assert errno == ENODEV and "PMC2 of CPU 0 does not count" in reply


def test_the_instruction_that_kvm_adds_for_each_read_proves_nothing(hosted):
    hosted.sh(f"echo take >{ACT}")
    errno, reply = hosted.tell("add 1 events=instructions")
    assert errno == ENODEV and "stands still" in reply


@pytest.mark.parametrize("event", ["instructions", "cycles:u"])
def test_a_counter_that_the_host_takes_away_makes_the_result_invalid(hosted, event):
    script = f"""
        held known 4000000000; control add $pid events={event}; kill -CONT $pid
        echo take >{ACT}; await "grep -qx 'valid no' $results/$pid"
        echo return >{ACT}; kill $pid; wait; cat $results/$pid
    """
    result = keyed(hosted.sh(script))
    assert result["valid"] == "no" and "stood still" in result["reason"]


def test_a_counter_that_stops_between_its_last_count_and_the_exit_is_found(hosted):
    script = f"counted events=cycles:u sh -c 'known 1000; echo take >{ACT}'"
    assert "stood still" in keyed(hosted.sh(f"{script}; cat $results/$(cat /tmp/pid)"))["reason"]


@pytest.mark.on("arm64/el2")
def test_a_cycle_counter_that_runs_proves_nothing_of_the_event_counters(hosted):
    assert hosted.count("known 1000", "cycles,r23")["unproven"] == "r23"
    hosted.sh(f"echo take >{ACT}")
    errno, reply = hosted.tell("add 1 events=cycles,r23")
    assert errno == ENODEV and "of CPU 0 does not count" in reply
