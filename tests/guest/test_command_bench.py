"""`pmccount bench`."""

import json

import pytest
from guest import ACT, known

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


def test_a_difference_within_the_spread_is_only_noise(loaded):
    # The commands take their turns from one list.
    take = "'read n <&3; exec known $n'"
    loaded.sh("printf '%s\\n' 100000 110000 300000 310000 200000 210000 >/tmp/turns")
    report = loaded.sh(f"{BENCH} -w 0 -e instructions:u {take} {take} 3</tmp/turns")
    assert report.splitlines()[4].endswith("only noise")


@pytest.mark.on("intel", "amd", "arm64", "armv7")
@pytest.mark.short_on("intel", "arm64")
def test_the_gate_catches_a_tenth_of_a_percent_and_passes_the_same_program(saved):
    gate = "--baseline /tmp/b/base --fail-over"
    for turns, limit, expected in [(100_100, 0.01, 1), (100_100, "0.1%", 0), (99_000, 0, 0)]:
        status, report = bench(saved, f"{gate} {limit} 'known {turns}'")
        assert (status, report["passed"]) == (expected, not expected)
    # The environment of a real program may differ from one day to the next.
    programs = "--clear-env tiny '/bin/gzip -c LICENSE'"
    saved.sh(f"{BENCH} --save /tmp/b/real {programs}")
    saved.sh(f"JOB={'x' * 999} {BENCH} --baseline /tmp/b/real --fail-over 0.01 {programs}")
    assert saved.run(f"{BENCH} --fail-over 0.01 'known 100000' 'known 100100'").status == 1


def test_nothing_that_goes_wrong_is_a_pass_or_harms_the_old_file(saved):
    saved.sh("""
        insmod meddler.ko; cd /tmp
        sed s/1000051/1000052/ copy >changed; head -c 200 copy >short
        sed 's/"version": 1/"version": 2/' copy >newer
        cp $(which known) program; ln -sf copy to-copy; chown -h 1000 to-copy
    """)
    for arguments, status, words in [
        ("'known 200000'", 1, "left its file as it was"),
        ("false", 125, "failed with exit status 1"),
        ("'kill -SEGV $$'", 125, "Segmentation fault"),
        ("'sleep 1000 &'", 125, "running, so its counts depend on timing"),
        ("'false | cat'", 125, "failed with exit status 1"),
        ("'false; true'", 125, "failed with exit status 1"),
        ("cksum /bin/gzip", 2, "one pair of quotes"),
        ("nonesuch", 127, "cannot run 'nonesuch'"),
        ("true true", 125, "the baseline has 1 where you gave 2"),
        ("-e cycles true", 125, "no count of cycles"),
        ("--markdown /tmp/b/base true", 2, "would overwrite a baseline"),
        ("'kill $PPID; sleep 1'", 143, "interrupted"),
        (f"'echo selector >{ACT}'", 125, "cannot be trusted"),
    ]:
        gate = "--baseline /tmp/b/base --save /tmp/b/base --fail-over 1"
        outcome = saved.run(f"{BENCH} {gate} {arguments} || exit $?")
        assert outcome.status == status and words in outcome.err, (arguments, outcome)
        assert saved.sh("cmp /tmp/b/base /tmp/copy; ls -A /tmp/b") == "base\n"
    saved.sh(f"echo reset >{ACT}")
    for arguments, words in [
        ("--baseline /tmp/changed", "damaged"),
        ("--baseline /tmp/short", "damaged"),
        ("--baseline /tmp/newer", "upgrade pmccount"),
        ("--baseline /tmp/none", "No such file"),
        ("--save /dev/null", "not a regular file"),
        ("--markdown /tmp/program", "it is a program"),
        ("--markdown /tmp/to-copy", "a link to another user's file"),
        ("-e branch-misses", "its zero proves nothing"),
    ]:
        outcome = saved.run(f"{BENCH} {arguments} true")
        assert outcome.status == 125 and words in outcome.err, (arguments, outcome)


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


def test_markdown_has_a_row_for_each_event_and_keeps_a_command_as_text(saved):
    command = "'known 100100 | cat # @me `'"
    saved.run(f"{BENCH} --baseline /tmp/b/base --fail-over 0 --markdown /tmp/md {command}")
    title, _, _, _, row, *_, verdict = saved.sh("cat /tmp/md").splitlines()
    assert title == "1. `` known 100100 | cat # @me ` ``  (the baseline ran ` known 100000 `)"
    assert row.startswith("| 1 | ` instructions:u ` | ") and row.endswith("over the limit |")
    assert verdict == "FAILED: instructions:u is more than 0% above the baseline."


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
    outcome = loaded.run("pmccount stat --as-user true")
    assert outcome.status == 125 and "run pmccount with sudo" in outcome.err
