"""`--function` counts what the program really calls, or says that it can't."""

import json

import pytest
from test_regions import figures

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared")]

BIN = "/usr/local/bin"
GATE = "pmccount bench -r 1 --fail-over 1000 --gate-parts"


def caveats(guest):
    """Those in the last report of `figures`."""
    return guest.sh("grep '^#' /tmp/report").splitlines()[1:]


@pytest.mark.parametrize("replace", ["cp /tmp/new /tmp/prog", "mv /tmp/new /tmp/prog"])
def test_a_program_that_is_replaced_is_never_probed_at_its_old_places(loaded, replace):
    reset = f"rm -f /tmp/prog; cp {BIN}/copies /tmp/prog; cp {BIN}/copies-shifted /tmp/new"
    answer = loaded.sh(f"{reset}; copies")
    assert figures(loaded, f"--function work --pre '{replace}' /tmp/prog")["calls"] == 101
    assert (loaded.sh("cat /tmp/output"), caveats(loaded)) == (answer, [])
    loaded.sh(reset)
    report = figures(loaded, f"--function work sh -c '/tmp/prog; {replace}; /tmp/prog'")
    assert (report["calls"], loaded.sh("cat /tmp/output")) == (101, 2 * answer)
    assert "file-changed" in caveats(loaded)[0]


@pytest.mark.on("intel", "arm64")
def test_a_name_is_found_wherever_the_program_gets_it_from(loaded):
    folder = "/usr/lib/debug/.build-id/ab"
    loaded.sh(f"mkdir -p {folder}; cp {BIN}/copies.debug {folder}/cdef0123456789.debug")
    for command in ("copies", "copies-linked", "copies-bare", "taskset 1 copies", "env A=1 copies"):
        assert figures(loaded, f"--function work {command}")["calls"] == 101, command
        assert caveats(loaded) == []
    # printf copies a little too.
    assert 1000 <= figures(loaded, "--function memcpy copies")["calls"] < 1010
    version = "GLIBC_2.2.5" if loaded.is_x86 else "GLIBC_2.17"
    assert figures(loaded, f"--function printf@@{version} copies")["calls"] == 1
    assert figures(loaded, "--function guards::marked guards regions")["calls"] == 2
    outcome = loaded.run(f"rm -r {folder}; pmccount stat --function work copies-bare")
    assert outcome.status == 125 and "install its debug file" in outcome.err


def test_a_preloaded_library_takes_the_place_of_the_linked_one(loaded):
    loaded.sh(f"cp {BIN}/libfunctions.so /tmp/first.so")
    command = "env LD_PRELOAD=/tmp/first.so functions-shared stepped 1 5 5"
    report = loaded.sh(f"pmccount stat -e instructions:u --function stepped {command} 2>&1")
    assert "in '/tmp/first.so':" in report and " 2      calls" in report


def test_an_inlined_copy_is_a_caveat_that_no_gate_passes_now_or_later(loaded):
    for program in ("copies", "copies-linked"):
        assert figures(loaded, f"--function small {program}")["calls"] == 1
        assert "inlined" in caveats(loaded)[0]
    outcome = loaded.run(f"{GATE} --function small copies copies")
    assert outcome.status == 125 and "is inlined" in outcome.err
    loaded.sh("pmccount bench -r 1 --function small --save /tmp/base copies")
    outcome = loaded.run(
        "pmccount bench --fail-over 9 --gate-parts --baseline /tmp/base --load /tmp/base"
    )
    assert outcome.status == 125 and "saved with the caveat 'inlined'" in outcome.err


def test_another_commands_probe_in_a_callee_changes_no_count(loaded):
    inner = "pmccount stat -o /dev/null -e instructions:u --function looping exits tail 50"
    report = figures(loaded, f"--function tail --object {BIN}/exits {inner}")
    assert report["instructions:u.total"] == 104


# The small kernels have no seccomp.
@pytest.mark.kernel("", "rt")
@pytest.mark.on("intel", "arm64")
def test_a_marker_that_cannot_be_served_is_a_caveat(loaded):
    assert figures(loaded, "regions filtered")["region.empty.calls"] == 3
    assert "markers-lost" in caveats(loaded)[0]
    figures(loaded, "regions freed")
    assert "markers-lost" in "".join(caveats(loaded))


def test_work_that_a_region_hands_to_other_threads_is_a_caveat(loaded):
    outcome = loaded.run(f"{GATE} --json 'regions delegating 1000000' 'regions delegating 2000000'")
    assert outcome.status == 125
    assert json.loads(outcome.out)["commands"][0]["parts"][0]["caveats"] == ["other-threads"]
    # Each of these threads counts its own calls.
    command = "'functions emulated 3 1000000 1000000'"
    loaded.sh(f"{GATE} --function emulated {command} {command}")
