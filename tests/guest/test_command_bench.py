"""`pmccount bench`."""

import json

import pytest
from guest import ACT, UNTHROTTLED, known

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared")]

BENCH = "pmccount bench -r 3"


def bench(guest, arguments):
    """Returns the exit status, and the report in JSON."""
    outcome = guest.run(f"{BENCH} --json {arguments}")
    assert outcome.out, outcome.err
    return outcome.status, json.loads(outcome.out)


@pytest.fixture
def saved(loaded):
    """A guest with a baseline of `known 100000`, and a copy of it."""
    loaded.sh(f"""
        rm -rf /tmp/b; mkdir /tmp/b; {BENCH} --save /tmp/b/base 'known 100000'
        cp /tmp/b/base /tmp/copy
    """)
    return loaded


def test_it_gives_each_commands_exact_counts_and_its_change_from_the_first(loaded):
    status, report = bench(loaded, "'known 100000' 'known 100100' 'known 100000'")
    first, second, third = (command["events"] for command in report["commands"])
    assert (status, report["passed"], first[0]["change"]) == (0, None, None)
    assert [event["event"] for event in first] == ["instructions:u", "cycles:u"]
    assert second[0]["counts"] == [known(100_100)] * 3
    assert second[1]["change"]["percent"] == pytest.approx(100 * 1000 / known(100_000))
    assert [events[0]["change"]["finding"] for events in (second, third)] == ["more", "same"]


def test_commands_take_turns_after_a_warm_up_at_fixed_addresses(loaded):
    commands = " ".join(f"'echo {name} $(grep stack /proc/self/maps)'" for name in "ab")
    outcome = loaded.run(f"{BENCH} --warmup 2 --show-output {commands}")
    names, stacks = zip(*(line.split()[:2] for line in outcome.err.splitlines()), strict=True)
    assert names == ("a", "b") * 5 and len({stack.split("-")[1] for stack in stacks}) == 1
    assert "randomisation was off" in outcome.out and "2 ran in a shell" in outcome.out


@pytest.mark.on("intel", "amd", "arm64", "armv7")
@pytest.mark.short_on("intel", "arm64")
def test_the_gate_catches_a_tenth_of_a_percent_and_passes_the_same_program(saved):
    gate = "--baseline /tmp/b/base --fail-over"
    for turns, limit, expected in [(100_100, 0.01, 1), (100_100, "0.1%", 0), (99_000, 0, 0)]:
        status, report = bench(saved, f"{gate} {limit} 'known {turns}'")
        assert (status, report["passed"]) == (expected, not expected)
    saved.wait_for_entropy()
    # The environment of a real program may differ from one day to the next.
    programs = "--clear-env tiny '/bin/gzip -c LICENSE'"
    saved.sh(f"{BENCH} --save /tmp/b/real {programs}")
    saved.sh(f"JOB={'x' * 999} {BENCH} --baseline /tmp/b/real --fail-over 0.01 {programs}")
    assert saved.run(f"{BENCH} --fail-over 0.01 'known 100000' 'known 100100'").status == 1


def test_a_count_that_is_partial_or_disturbed_is_no_pass(saved):
    saved.sh("insmod meddler.ko")
    for arguments, words in [
        ("--baseline /tmp/b/base 'sleep 1000 &'", "children still running"),
        ("-e branch-misses true true", "its zero may mean"),
        (f"--baseline /tmp/b/base 'echo selector >{ACT}'", "cannot be trusted"),
    ]:
        outcome = saved.run(f"{BENCH} --save /tmp/b/base --fail-over 1000 {arguments}")
        assert outcome.status == 125 and words in outcome.err, (arguments, outcome)
        assert saved.sh("cmp /tmp/b/base /tmp/copy; ls -A /tmp/b") == "base\n"
    saved.sh(f"echo reset >{ACT}")


def test_a_baseline_that_the_first_release_saved_still_gates(loaded):
    gate = "--baseline baseline.json --fail-over 1 --function looping --object $(which exits)"
    for turns, status in ((2000, 0), (2100, 1)):
        found, report = bench(loaded, f"{gate} 'known {turns}' 'exits looping 999'")
        first, second = report["commands"]
        assert (found, first["events"][0]["change"]["reference"]) == (status, known(2000))
        assert second["parts"][0]["events"][0]["change"]["reference"] == pytest.approx(1999, abs=1)


# QEMU's Arm event counters interrupt only when they are next accessed, so they can't be sampled.
@pytest.mark.on("intel")
def test_one_function_in_twelve_that_has_grown_is_named_from_a_baseline(loaded):
    loaded.sh(f"{UNTHROTTLED}; cp /usr/local/bin/dozen /tmp/old")
    loaded.sh(f"{BENCH} --explain --save /tmp/base -n app '/tmp/old 100000 0'; rm /tmp/old")
    # Each of its 100 calls gains 96,000 instructions, which is 4% of the whole.
    gate = "--explain --baseline /tmp/base --fail-over 1 --markdown /tmp/md"
    status, report = bench(loaded, f"{gate} -n app 'dozen 100000 48000'")
    first, second, *_ = report["commands"][0]["explanation"]
    assert (status, first["function"], first["object"]) == (1, "part7", "dozen")
    assert first["change"] == pytest.approx(9_600_000, rel=0.15)
    assert abs(second["change"]) < first["margin"] * 2 < first["change"]
    assert "| ` part7 ` | ` dozen ` | +" in loaded.sh("cat /tmp/md")


def test_time_memory_and_faults_are_those_of_the_command_and_its_children(loaded):
    large = 'sh -c "dd if=/dev/zero of=/dev/null bs=20M count=1; sleep 0.3"'
    status, report = bench(loaded, f"--fail-over peak-memory=50 'known 1' '{large}'")
    small, large = (
        {line["event"]: line["mean"] for line in command["resources"]}
        for command in report["commands"]
    )
    assert status == 1 and small["peak-memory"] < 1 << 20 and small["page-faults"] <= 2
    assert 20 << 20 < large["peak-memory"] < 24 << 20 and large["page-faults"] > 10
    assert 0 < large["cpu-time"] <= large["wall-time"] - 3e8


def test_it_counts_software_events_and_groups(loaded):
    _, report = bench(loaded, "-e '{cycles,instructions}:u',page-faults 'known 1000'")
    found = {event["event"]: event["min"] for event in report["commands"][0]["events"]}
    # The program touches its one page of code, and its arguments may lie on a page of their own.
    assert found.pop("page-faults") in (1, 2)
    assert found == {"cycles:u": 2 * known(1000), "instructions:u": known(1000)}


@pytest.mark.on("intel/alder-lake")
@pytest.mark.boot(smp=2)
def test_an_event_that_would_miss_one_kind_of_core_is_refused(loaded):
    outcome = loaded.run(f"{BENCH} -e cpu_core/instructions/u true")
    assert outcome.status == 125 and "is not counted on cpu_atom" in outcome.err


def test_a_baseline_from_another_cpu_is_refused(saved):
    other = "sed 's/^model\t.*/model : 1/' /proc/cpuinfo >/tmp/cpuinfo"
    inner = f"mount --bind /tmp/cpuinfo /proc/cpuinfo; {BENCH} --baseline /tmp/b/base true"
    outcome = saved.run(f"{other}; unshare -m sh -c '{inner}'")
    assert outcome.status == 125 and "from another CPU" in outcome.err


def test_a_full_disk_loses_neither_the_old_file_nor_the_report(saved):
    inner = "mount -t tmpfs -o size=4k none /tmp/b; cp /tmp/copy /tmp/b/base"
    inner += f"; {BENCH} --save /tmp/b/base true; echo $?; cmp /tmp/b/base /tmp/copy"
    outcome = saved.run(f"unshare -m sh -c '{inner}'")
    assert outcome.status == 0 and "No space left" in outcome.err
    assert "instructions:u" in outcome.out and outcome.out.endswith("\n125\n")


def test_as_user_gives_the_command_the_identity_of_whoever_ran_sudo(loaded):
    def as_user(command):
        return loaded.sh(f"SUDO_UID=1000 SUDO_GID=100 pmccount {command} 2>&1").splitlines()

    loaded.sh(
        "echo someone:x:1000:100::/home/x:/bin/sh >>/etc/passwd; echo more:x:7:someone >/etc/group"
    )
    show = "grep -E ^[UG]id\\|^Groups\\|^CapPrm /proc/self/status; echo $HOME"
    expected = [*(f"{key}:" + f"\t{id}" * 4 for key, id in (("Uid", 1000), ("Gid", 100)))]
    expected += ["Groups:\t7 100 ", f"CapPrm:\t{0:016}", "/home/x"]
    assert as_user(f"stat --as-user -o /dev/null sh -c '{show}'") == expected
    assert as_user(f"bench --as-user -r 2 -w 0 --show-output '{show}'")[:10] == expected * 2
    counts = as_user("stat --as-user -r 2 -x, -e instructions:u known 1000")
    assert counts[0].startswith(f"{known(1000)},")
