"""pmccount trace, top, list, doctor and selftest."""

import csv
import re

import pytest
from guest import known
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as perfetto


@pytest.mark.mode("shared")
@pytest.mark.portable
def test_a_csv_trace_has_the_commands_slices_and_no_others(loaded):
    text = loaded.sh("""
        nap 100000 1000 1 & control add $!
        pmccount trace -e instructions:u,cycles:u -o /tmp/trace.csv known 3000000
        cat /tmp/trace.csv
    """)
    rows = list(csv.DictReader(text.splitlines()))
    assert {(row["version"], row["pid"], row["dropped"]) for row in rows} == {
        ("1", rows[0]["pid"], "0")
    }
    assert rows[-1]["comm"] == "known"
    assert [row["why"] for row in rows[-2:]] == ["preempted", "exited"]
    assert sum(int(row["instructions:u"]) for row in rows) == known(3_000_000)


@pytest.mark.on("arm64")
@pytest.mark.mode("shared")
def test_drops_are_marked_and_told_of(loaded):
    outcome = loaded.run("pmccount trace --size 1 -o - chrt -f 9 pingpong 500")
    rows = list(csv.DictReader(outcome.out.splitlines()))
    dropped = sum(int(row["dropped"]) for row in rows)
    assert dropped > 900 and f"{dropped:,} more were dropped" in outcome.err


@pytest.mark.on("arm64")
@pytest.mark.mode("raw")
def test_a_trace_that_cannot_be_trusted_says_so_itself(loaded):
    loaded.sh("insmod meddler.ko")
    meddle = "sh -c 'echo selector >/sys/module/meddler/parameters/act'"
    as_csv, as_perfetto = (
        loaded.run(f"pmccount trace --format {form} -o - {meddle}") for form in ("csv", "perfetto")
    )
    assert as_csv.status == as_perfetto.status == 125
    *_, row = csv.DictReader(as_csv.out.splitlines())
    assert row["why"] == "invalid" and "written by someone else" in row["comm"]
    packets = perfetto.Trace.FromString(as_perfetto.out.encode("latin-1")).packet
    assert packets[-1].track_event.name == f"invalid: {row['comm']}"


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
@pytest.mark.boot(smp=4)
def test_a_perfetto_trace_fits_perfettos_schema_and_has_a_track_for_each_cpu(loaded):
    pinned = "sh -c 'for cpu in 1 2 4 8; do taskset $cpu known 100000; done'"
    loaded.sh(f"pmccount trace -a -e instructions:u -o /tmp/t.pftrace {pinned}")
    data = loaded.sh("cat /tmp/t.pftrace").encode("latin-1")
    trace = perfetto.Trace.FromString(data)
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == len(data)

    tracks, open_slices, times, counts = {}, set(), {}, {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor.name
            continue
        event = packet.track_event
        track = tracks[event.track_uuid]
        assert packet.timestamp >= times.get(track, 0)
        assert event.type == (
            event.TYPE_SLICE_END if track in open_slices else event.TYPE_SLICE_BEGIN
        )
        times[track] = packet.timestamp
        open_slices ^= {track}
        if event.name == "known":
            notes = {note.name: note.uint_value for note in event.debug_annotations}
            counts[track] = counts.get(track, 0) + notes["instructions:u"]
    assert not open_slices and "pmccount trace, version 1" in tracks.values()
    assert sorted(counts) == [f"CPU {cpu}" for cpu in range(4)]
    # A slice that holds an exec is named for the new program.
    assert all(0 <= count - known(100_000) < 500_000 for count in counts.values())


@pytest.mark.mode("shared")
@pytest.mark.portable
def test_top_in_batch_mode_puts_the_busy_process_first(guest):
    pid = guest.start("known 4000000000")
    tables = guest.sh("pmccount top -n 2 -d 0.2").strip().split("\n\n")
    _, headings, *lines = (line.replace(",", "").split() for line in tables[-1].splitlines())
    # Each heading is over its column.
    assert len({line.rindex(" ") for line in tables[-1].splitlines()[1:5]}) == 1
    total, *rows = (dict(zip(headings, line, strict=False)) for line in lines)
    assert len(tables) == 2 and [row["PID"] for row in rows[:3]] == ["idle", "ended", str(pid)]
    assert (rows[2]["NAME"], rows[2]["IPC"]) == ("known", "0.50")
    assert sum(int(row["CYCLES"]) for row in rows) == int(total["CYCLES"])


@pytest.mark.on("arm64", "intel", "amd", "armv7", "armv7/a9")
@pytest.mark.mode("raw")
def test_list_shows_what_the_cpu_has(guest):
    listing = guest.sh("pmccount list")
    has = re.findall(r"^  ([a-z-]+)(?: OR|$)", listing, re.MULTILINE)
    is_a9 = guest.machine.boot.model == "a9"
    assert "cycles" in has and ("instructions" in has) != is_a9 != ("Add :u" in listing)
    # QEMU's PMUv3 says that it lacks branches. On an earlier PMU, the proof finds that out.
    assert ("branches" in has) == guest.is_x86
    assert ("umask=0..0xff" in listing) == guest.is_x86
    assert listing.startswith("PMU: ") and "\n  rNNN" in listing


@pytest.mark.on("arm64", "intel", "amd")
@pytest.mark.mode("shared")
@pytest.mark.short_on("arm64", "intel")
def test_doctor_passes_a_sound_machine_and_names_what_is_wrong_with_another(guest):
    sound = guest.sh("pmccount doctor")
    topics = "kernel rust metadata compiler pmu virtualisation lockdown signing debugfs permissions"
    passed = re.findall(r"^(?:ok  |note)  (\w+)", sound, re.MULTILINE)
    assert "FAIL" not in sound and {*topics.split(), "module", "perf"} <= set(passed), sound
    assert "watchdog" in passed or not guest.is_x86
    assert "pmccount" not in guest.sh("cat /proc/modules")
    unsound = "umount /sys/kernel/debug; /usr/bin/setpriv --reuid 1000 pmccount doctor"
    outcome = guest.run(f"unshare -m sh -c '{unsound}'")
    assert outcome.status == 1 and re.findall(r"FAIL +(\w+)", outcome.out) == ["permissions"]
    assert re.search(r"note +debugfs", outcome.out)
    assert "mount -t debugfs" in outcome.out


def verdicts(report):
    return {
        topic.strip(): word
        for word, topic in re.findall(r"^(ok|skip|FAIL) +(.{16})", report, re.MULTILINE)
    }


@pytest.mark.on("arm64", "armv7")
@pytest.mark.short_on("arm64:raw")
def test_selftest_passes_in_the_mode_that_an_arm_boot_allows(guest):
    outcome = guest.run("unshare -m sh -c 'umount /sys/kernel/debug && pmccount selftest'")
    found = verdicts(outcome.out)
    # A Cortex-A15 has to count branches, and QEMU's does not.
    failed = [f"{guest.mode} branches"] if guest.cpu == "armv7" else []
    assert [topic for topic in found if found[topic] == "FAIL"] == failed
    assert (len(found), outcome.status) == (13, len(failed))
    assert {found[f"{guest.mode} {topic}"] for topic in ("count", "counters", "migration")} == {
        "ok"
    }
    assert found["region"] == found["function"] == "ok"
    assert found["raw overflow" if guest.mode == "raw" else "perf stat"] == "ok"
    # The other mode is refused, and selftest has no flag that would choose one.
    assert "--mode" not in outcome.out


@pytest.mark.on("intel", "amd")
@pytest.mark.mode("raw")
@pytest.mark.boot(smp=4)
@pytest.mark.short_on("intel")
def test_selftest_passes_in_both_modes_on_every_cpu_of_an_x86(guest):
    report = guest.sh("pmccount selftest")
    found = verdicts(report)
    assert found.pop("shared overflow") != "FAIL" and list(found.values()) == ["ok"] * 13
    assert report.count("over 4 CPUs") == 2 and "\npmu: " in report
    # Intel's model has four general counters and three fixed ones, and AMD's has six.
    assert report.count(f" {7 if guest.cpu == 'intel' else 6} at once on CPU 0") == 2


@pytest.mark.on("intel/alder-lake")
@pytest.mark.mode("raw")
@pytest.mark.boot(smp=2)
@pytest.mark.short_on()
def test_selftest_checks_each_kind_of_core(guest):
    report = guest.sh("pmccount selftest")
    found = verdicts(report)
    assert found.pop("shared overflow") != "FAIL" and list(found.values()) == ["ok"] * 15
    assert len(re.findall(r"counters .* on CPU 0; .* on CPU 1\n", report)) == 2
    assert len(re.findall(r"kinds .* on cpu_core, .* on cpu_atom\n", report)) == 2


@pytest.mark.on("intel/kvm")
@pytest.mark.mode("raw")
@pytest.mark.short_on()
def test_selftest_exposes_a_hypervisors_filter_and_blames_the_pmu(guest):
    outcome = guest.run("pmccount selftest")
    assert outcome.status == 1 and verdicts(outcome.out)["raw count"] == "ok"
    assert re.search(r"FAIL +raw branches.*\n.*perf counted 0.*PMU is at fault", outcome.out)


@pytest.mark.on("arm64/two-pmus")
@pytest.mark.mode("shared")
@pytest.mark.boot(smp=2)
@pytest.mark.short_on()
def test_selftest_blames_the_pmu_when_perf_reads_the_same(guest):
    # QEMU's Arm counters advance with the work of every CPU.
    outcome = guest.run("pmccount selftest")
    assert outcome.status == 1 and "perf reads the same, so the PMU is at fault" in outcome.out
    assert "perf shares every failure" in outcome.out and "bug report" not in outcome.out


@pytest.mark.on("arm64")
@pytest.mark.mode("raw")
def test_selftest_fails_where_something_disturbs_the_counters(guest):
    act = "/sys/module/meddler/parameters/act"
    guest.load()
    outcome = guest.run(f"""
        insmod meddler.ko
        while usleep 10000; do echo counter >{act}; done &
        pmccount selftest
    """)
    assert outcome.status == 1 and "FAIL" in verdicts(outcome.out).values()
    assert "bug report" in outcome.out and "PMCR" in outcome.out


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
def test_the_module_and_the_command_have_one_version(loaded):
    name, version = loaded.sh("pmccount --version").split()
    assert name == "pmccount" and re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert loaded.sh("cat /sys/module/pmccount/version") == f"{version}\n"
    assert loaded.result("status")["version"] == version


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
def test_doctor_reports_a_slow_read_with_its_cost(loaded):
    # The emulator takes microseconds for each.
    nanoseconds = loaded.result("status")["read_ns"]
    (line,) = re.findall(r"^note +reads +(.*)", loaded.run("pmccount doctor").out, re.MULTILINE)
    line = line.encode("latin-1").decode()
    assert nanoseconds > 300 and f"adds {2 * nanoseconds / 1000:.2f} µs" in line
