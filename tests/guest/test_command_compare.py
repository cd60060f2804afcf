"""pmccount compare."""

import json
import re

import pytest
from guest import known

pytestmark = pytest.mark.mode("shared")


def compare(guest, arguments, prefix="", status=0):
    outcome = guest.run(f"{prefix} pmccount compare --json -o /tmp/report {arguments} >/dev/null")
    report = guest.sh("cat /tmp/report")
    assert outcome.status == status, f"{outcome}\n{report}"
    return json.loads(report)


def install_perf_that_edits(guest, editor):
    """Writes /tmp/bin/perf, which passes the real perf's report through the command `editor`."""
    guest.sh(f"""
        mkdir -p /tmp/bin; cat >/tmp/bin/perf <<'END'
#!/bin/sh
/usr/bin/perf "$@"
{editor} "$6" >/tmp/edited; cat /tmp/edited >"$6"
END
        chmod +x /tmp/bin/perf
    """)


@pytest.mark.short_on("intel")
def test_the_switch_code_accounts_for_a_program_that_sleeps(guest):
    report = compare(guest, "nap 1000 1000 1")
    (cycles,) = report["events"]
    difference = cycles["total"]["pmccount"] - cycles["total"]["perf"]
    assert report["same_execution"] and cycles["user"]["pmccount"] == cycles["user"]["perf"]
    assert abs(difference) > 0.01 * cycles["total"]["perf"] > abs(cycles["unexplained"])
    assert cycles["explained"]["perf_stops"] == cycles["explained"]["switches"] > 500


@pytest.mark.short_on("intel")
def test_a_ping_pong_agrees_since_perf_does_not_stop_within_a_family(guest):
    (cycles,) = compare(guest, "pingpong 2000")["events"]
    assert cycles["agree"] and cycles["unexplained_percent"] <= 1
    # The last turn may end in an exit, which is no switch.
    assert cycles["explained"]["switches"] >= 3999 > 4 * cycles["explained"]["perf_stops"]


@pytest.mark.on("intel")
@pytest.mark.boot(smp=4)
def test_threads_on_four_cpus_agree(guest):
    (cycles,) = compare(guest, "threads 8 3000000")["events"]
    assert cycles["explained"]["threads"] == 9 and cycles["user"]["perf"] > 96_000_000


@pytest.mark.on("arm64")
def test_perf_is_read_in_any_locale_and_the_command_keeps_it(guest):
    assert ";100,00;" in guest.sh("LC_ALL=de_DE perf stat -x ';' -e cycles true 2>&1")
    outcome = guest.run("LC_ALL=de_DE pmccount compare sh -c 'echo $LC_ALL; known 3000000; exit 3'")
    assert (outcome.status, outcome.out) == (3, "de_DE\n") and "They agree" in outcome.err
    assert re.search(r"user +([\d,]+) +\1 +0\n +kernel", outcome.err)


@pytest.mark.on("arm64")
def test_a_difference_that_nothing_explains_fails(guest):
    # This perf's count of the known program is a ninth too low, and its other counts are right.
    install_perf_that_edits(guest, f"sed 's/^{known(900_000)};/8000000;/'")
    report = compare(guest, "-e instructions:u known 900000", "PATH=/tmp/bin:$PATH", status=1)
    assert report["events"][0]["unexplained_percent"] == pytest.approx(12.5, abs=0.01)


@pytest.mark.on("arm64")
@pytest.mark.short_on()
def test_a_difference_that_the_calibration_shares_is_not_explained_away(guest):
    # This perf halves the second event, which is the kernel's, for the calibration programs too.
    install_perf_that_edits(
        guest, """awk -F ';' -v OFS=';' '$3 ~ /^line1_/ { $1 = int($1 / 2) } 1'"""
    )
    report = compare(guest, "nap 1000 1000 1", "PATH=/tmp/bin:$PATH", status=1)
    assert report["events"][0]["unexplained_percent"] > 50
    assert "more than their boundaries can explain" in report["notes"][-1]


@pytest.mark.on("arm64")
@pytest.mark.short_on()
def test_with_too_few_counters_it_runs_the_command_for_each_event(guest):
    report = compare(guest, "-r 2 -e cycles,instructions known 1000000")
    assert report["runs"] == 2 and "too few counters" in report["notes"][0]
    assert report["events"][1]["user"] == {"pmccount": known(1_000_000), "perf": known(1_000_000)}


@pytest.mark.on("amd/legacy")
@pytest.mark.mode("raw")
def test_with_one_counter_each_tool_gets_an_execution_of_its_own(guest):
    others = "insmod pmccount.ko mode=shared pid=1 events=cycles,cycles:k,instructions;"
    report = compare(guest, "-e instructions:u known 1000", others)
    assert not report["same_execution"] and "execution of its own" in report["notes"][0]
    assert report["events"][0]["total"] == {"pmccount": known(1000), "perf": known(1000)}


@pytest.mark.on("arm64")
@pytest.mark.mode("raw")
def test_where_perf_cannot_count_it_says_so_and_counts_alone(guest):
    report = compare(guest, "-e instructions:u known 1000", status=1)
    assert "only pmccount counted" in report["notes"][0] and not report["agree"]
    assert report["events"][0]["total"] == {"pmccount": known(1000), "perf": None}


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
def test_a_refusal_advises_the_mode_flag_only_where_there_is_one(loaded):
    of_stat, of_compare = (
        loaded.run(f"perf stat -o /dev/null -e cycles pmccount {name} true").err
        for name in ("stat", "compare")
    )
    assert "holds the PMU" in of_compare and "--mode" not in of_compare
    assert of_stat == of_compare + "pmccount: with this command, use --mode shared\n"


@pytest.mark.on("amd/legacy")
@pytest.mark.mode("raw")
def test_an_event_that_can_only_share_a_counter_is_not_blamed_on_the_cpu(guest):
    others = "insmod pmccount.ko mode=raw pid=1 events=cycles,cycles:k,instructions,instructions:k;"
    report = compare(guest, "-e cycles known 1000", others, status=1)
    assert report["notes"][0] == "no counter is free, so cycles is not split"


@pytest.mark.on("intel/alder-lake")
@pytest.mark.boot(smp=2)
def test_a_command_that_runs_on_two_kinds_of_core(guest):
    job = "taskset 1 sh -c 'known 200000; exec taskset 2 known 100000'"
    report = compare(guest, f"-e instructions:u,cpu_atom/event=0xd1,umask=0x20/u {job}")
    everywhere, on_one_kind = report["events"]
    assert report["same_execution"] and not report["notes"]
    assert report["caveats"] == ["one-kind-of-core"]
    assert everywhere["user"]["pmccount"] == everywhere["user"]["perf"] > known(300_000)
    assert on_one_kind["event"] == "cpu_atom/event=0xd1,umask=0x20/u"
    assert on_one_kind["user"]["pmccount"] == on_one_kind["user"]["perf"] > 11 * known(100_000)


@pytest.mark.on("arm64")
def test_an_uncore_pmu_that_has_cycles_is_left_out(guest):
    # perf finds PMUs in sysfs, so one that the kernel lacks will do. It has no events of a task.
    add_uncore = """
        devices=/sys/bus/event_source/devices; core=$(realpath $devices/armv8*)
        mount -t tmpfs none $devices; ln -s $core $devices
        mkdir -p $devices/arm_dsu_0/events $devices/arm_dsu_0/format; cd $devices/arm_dsu_0
        echo 99 >type; echo 0 >cpumask; echo config:0-31 >format/event
        echo event=0x11 >events/cycles
        perf stat -x, -e cycles:u true
        pmccount compare --json -o - -e cycles:u known 1000
    """
    outcome = guest.run(f"unshare -m sh -ec '{add_uncore}'")
    assert "<not supported>,,arm_dsu_0/cycles/u" in outcome.err
    (cycles,) = json.loads(outcome.out)["events"]
    assert cycles["user"] == {"pmccount": 2 * known(1000), "perf": 2 * known(1000)}


@pytest.mark.on("arm64")
def test_it_says_where_a_set_user_id_program_stopped_perf(guest):
    guest.sh("cp $(which known) /tmp/lifted; chown 1000 /tmp/lifted")
    job = "-e instructions:u sh -c 'known 10; echo $$; exec /tmp/lifted 100000'"
    guest.sh("chmod u+s /tmp/lifted")
    outcome = guest.run(f"pmccount compare {job}")
    assert outcome.status == 1 and "Try -r" not in outcome.err
    assert f"perf stopped counting process {outcome.out.strip()} ('lifted')" in outcome.err
    # A change of user is no set-ID exec, and perf goes on counting.
    assert not compare(guest, "-e instructions:u /usr/bin/setpriv --reuid 1000 known 10")["notes"]


@pytest.mark.on("intel")
@pytest.mark.boot(smp=4)
def test_a_child_that_outlives_the_command_for_a_moment_is_named(guest):
    def said(script):
        return guest.run(f"pmccount compare -e instructions:u sh -c '{script}'").err

    # The child waits for the command's end, which closes the pipe.
    outlived = said("rm -f /tmp/p; mkfifo /tmp/p; (read _ </tmp/p) & exec 3>/tmp/p")
    assert "a child ran after the command" in outlived or "still running" in outlived
    assert "child" not in said("known 1000 & known 2000 | known 3000; wait")


@pytest.mark.on("intel")
def test_two_counts_of_nothing_are_no_agreement(guest):
    # The emulator has this event, and never counts it.
    report = compare(guest, "-e cache-misses:u known 1000", status=1)
    assert report["events"][0]["total"] == {"pmccount": 0, "perf": 0}
    assert not report["agree"] and "neither tool has counted" in report["notes"][-1]
