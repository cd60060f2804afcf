"""pmccount stat."""

import csv
import json
import re

import pytest
from guest import known, perf_counts

STAT = "pmccount stat -e instructions:u"


def once(test):
    """Marks a test that depends on neither the CPU nor the mode, so that it runs only once."""
    return pytest.mark.on("arm64")(pytest.mark.mode("shared")(test))


def rows(guest, arguments, prefix=""):
    """Runs `pmccount stat --json`, and returns the report's lines."""
    report = guest.sh(f"{prefix}\npmccount stat --json {arguments} 2>&1 >/dev/null")
    return [json.loads(line) for line in report.splitlines()]


@pytest.mark.quick
def test_it_loads_the_module_and_counts_a_command_from_its_exec(guest):
    outcome = guest.run(
        f"pmccount stat --mode {guest.mode} -e cycles:u,instructions:u known 100000"
    )
    assert (outcome.status, outcome.out) == (0, "") and f"in {guest.mode} mode" in outcome.err
    assert re.search(rf" {known(100_000)} +instructions:u +# +0.50 insn per cycle", outcome.err)
    assert guest.sh("ls $results") == "control\ncores\nstatus\n"


@pytest.mark.mode("shared")
@pytest.mark.short_on("intel", "arm64")
def test_with_no_events_it_counts_what_the_machine_has(guest):
    report = {row["event"]: row for row in rows(guest, "known 100000")}
    assert list(report) == ["cycles", "instructions", "branches", "branch-misses"]
    assert report["instructions"]["count"] > known(100_000)
    if guest.cpu == "arm64":
        assert report["branches"]["counter-value"] == "<not supported>"
        assert "cannot count branches" in report["branches"]["reason"]


@once
def test_the_columns_are_perfs(guest):
    for options in ("", "-r 2"):
        arguments = f"stat -x, {options} -e instructions:u sh -c 'known 100; known 200' 2>&1"
        ours, perf = (guest.sh(f"{tool} {arguments}").split(",") for tool in ("pmccount", "perf"))
        assert len(ours) == len(perf) and ours[1:3] == perf[1:3] and ours[-3] == perf[-3]
        assert int(ours[-4]) == pytest.approx(int(perf[-4]), rel=0.5)
        assert int(ours[0]) > known(100) + known(200)
    guest.sh(f"{STAT} -x, -o /tmp/saved known 7")
    saved = guest.sh("cat /tmp/saved")
    assert "version 1" in saved and perf_counts(saved) == {"instructions:u": known(7)}


@once
def test_intervals_add_up_to_the_whole(guest):
    intervals = rows(guest, "-I 20 -e instructions:u known 5000000")
    assert len(intervals) >= 4 and sum(row["count"] for row in intervals) == known(5_000_000)
    assert intervals[1]["interval"] == pytest.approx(0.04, abs=0.015)


@once
def test_each_thread_has_its_own_line(guest):
    threads = rows(guest, "--per-thread -e instructions:u threads 3 1000000")
    assert all(re.fullmatch(r"threads-\d+", row["thread"]) for row in threads)
    assert [row["count"] // 10_000 for row in threads[1:]] == [200] * 3


@pytest.mark.mode("shared")
@pytest.mark.portable
def test_two_at_once_with_different_events_both_attach_to_one_process(loaded):
    out = loaded.sh(f"""
        held known 1000000
        {STAT} -x, -p $pid -o /tmp/one & first=$!
        pmccount stat -e cycles:u -x, -p $pid,$pid -o /tmp/two & second=$!
        await "grep -qx 'live_targets 2' $results/status"
        finish $pid; wait $first $second; cat /tmp/one /tmp/two
    """)
    counts = perf_counts(out)
    assert 0 < counts["instructions:u"] - known(1_000_000) < 100_000
    assert counts["cycles:u"] == 2 * counts["instructions:u"]


@once
def test_the_exit_status_and_signals_are_passed_on(loaded):
    assert loaded.run(f"{STAT} sh -c 'exit 7'").status == 7
    assert loaded.run(f"{STAT} sh -c 'kill -SEGV $$'").status == 128 + 11
    for target, status in (("sh -c 'trap \"exit 9\" TERM; sleep 99 & wait'", 9), ("-p 1", 0)):
        outcome = loaded.run(f"""
            {STAT} {target} & await "grep -qx 'live_targets 1' $results/status"
            sleep 0.2; kill $!; wait $!
        """)
        assert outcome.status == status and "instructions:u" in outcome.err


@pytest.mark.mode("raw")
@pytest.mark.portable
def test_killed_outright_it_leaves_no_target_and_no_log(loaded):
    for command in ("stat sleep 99", "trace -a -o /dev/null sleep 99", "top -b"):
        loaded.sh(f"""
            pmccount {command} >/dev/null & await "grep -qx 'state counting' $results/status"
            usleep 100000; kill -KILL $!; wait $! || true
        """)
        status = loaded.result("status")
        assert (status["targets"], status["state"], status["trace"]) == (0, "idle", "off")
    loaded.sh("rmmod pmccount")


@pytest.mark.mode("shared")
def test_a_function_is_found_in_any_kind_of_file(loaded):
    for program in ("functions", "functions-pie", "functions-shared"):
        report = rows(loaded, f"-e instructions:u --function stepped {program} stepped 1 10 1000")
        figures = {row["event"]: row["count"] for row in report if "function" in row}
        assert (figures["calls"], figures["instructions:u.total"]) == (2, 2024), program
    start = "functions-shared repeat sleeper 1 1000000 >/dev/null &\n"
    start += "await 'grep Threads:.2 /proc/$!/status'"
    report = rows(loaded, "-e instructions:u --function stepped -p $! usleep 1000", start)
    assert {"event": "calls", "count": 0}.items() <= report[1].items()


@once
def test_a_function_is_counted_in_a_process_whose_first_thread_has_exited(loaded):
    start = "functions headless sleeper 1 10000 >/dev/null & await_state $! Z"
    report = rows(loaded, "-e instructions:u --function sleeper -p $! usleep 200000", start)
    assert report[1]["event"] == "calls" and report[1]["count"] > 0


@once
def test_a_function_that_is_not_found_has_its_near_names_listed(loaded):
    outcome = loaded.run(f"{STAT} --function steped functions stepped 1 1")
    assert outcome.status == 125 and outcome.err.endswith("the nearest names are 'stepped'\n")


@once
def test_a_name_stays_text_in_every_form(loaded):
    name, shown = r"=a,\"b\n\033[1m\377\303\251", r'\x3da,"b\x0a\x1b[1m\xffé'
    run = f'cd /tmp; name=$(printf "{name}"); ln -sf $(which known) "./$name"; pmccount'

    def output(command):
        return loaded.sh(f'{run} {command} "./$name" 5 2>&1').encode("latin-1").decode()

    stat = "stat -e instructions:u --per-thread"
    assert json.loads(output(f"{stat} --json"))["thread"].startswith(f"{shown}-")
    assert output(f"{stat} -x,").split(",")[1] == str(known(5))
    assert output(stat).count(shown[4:]) == 2
    assert list(csv.DictReader(output("trace -o -").splitlines()[:-1]))[-1]["comm"] == shown


@once
def test_each_error_says_what_to_do_and_loses_nothing(loaded):
    loaded.sh("echo old >/tmp/report")
    for arguments, status, words in [
        ("-e cycles:I -a true", 2, "leave out the modifier I"),
        ("-C 16000 true", 2, "CPU 16000 is not online"),
        ("-C 1- true", 2, "write it as in 0,2-3"),
        ("-e branches true", 125, "cannot count branches; leave it out"),
    ]:
        outcome = loaded.run(f"pmccount stat -o /tmp/report {arguments}")
        assert outcome.status == status and words in outcome.err, outcome
    assert loaded.sh("cat /tmp/report") == "old\n"
    for command, words in [
        (f"{STAT} --mode raw true", "use --mode shared"),
        (f"/usr/bin/setpriv --reuid 1000 {STAT} true", "run this with sudo"),
        (f"rmmod pmccount; PMCCOUNT_MODULE=/no/file {STAT} true", "pmccount doctor"),
    ]:
        outcome = loaded.run(command)
        assert outcome.status == 125 and words in outcome.err, outcome
    loaded.sh(f"PMCCOUNT_MODULE=$PWD/pmccount.ko {STAT} true")


@pytest.mark.on("intel/no-pmu")
@pytest.mark.mode("auto")
def test_with_no_pmu_it_gives_the_modules_reason_and_doctor_the_remedy(guest):
    outcome = guest.run(f"{STAT} true")
    assert outcome.status == 125 and "has no PMU" in outcome.err
    outcome = guest.run("pmccount doctor")
    assert outcome.status == 1 and re.search("FAIL +pmu .*\n.*pmu=on", outcome.out)
    outcome = guest.run("pmccount selftest")
    assert outcome.status == 125 and re.match(r"pmccount \S+ selftest\nkernel: ", outcome.out)


@once
def test_a_count_that_cannot_be_trusted_is_not_shown(guest):
    act = "/sys/module/meddler/parameters/act"
    guest.sh("insmod meddler.ko")
    outcome = guest.run(f"{STAT} -r 3 -x, sh -c 'echo selector >{act}; exit 3'")
    guest.sh(f"echo reset >{act}")
    assert outcome.status == 125 and outcome.err.startswith("<not counted>,,instructions:u")
    assert "written by someone else" in outcome.err
    outcome = guest.run(f"{STAT} -j -o - sh -c 'echo selector >{act}'")
    guest.sh(f"echo reset >{act}")
    line = json.loads(outcome.out)
    assert (outcome.status, line["valid"], line["counter-value"]) == (125, False, "<not counted>")
    assert line.get("count") is None and "written by someone else" in line["reason"]


@once
def test_a_closed_pipe_is_no_panic(loaded):
    for command in ("top -b -d 0.01", "list", "doctor", "trace -a -o -", "stat -I 5 -p 1 -o -"):
        outcome = loaded.run(f"{{ sleep 0.1; pmccount {command} || echo $? >&2; }} | true")
        assert outcome.err == "141\n", command


@once
@pytest.mark.parametrize("cut", ["kill $(pidof pmccount); exec sleep 99", "kill -SEGV $$"])
def test_a_run_that_a_signal_cuts_short_is_left_out_of_the_mean(loaded, cut):
    job = f"echo >>/tmp/runs; [ $(wc -l </tmp/runs) = 2 ] || exec known 1000000; {cut}"
    for command in ("stat", "compare"):
        arguments = f"{command} --json -o /tmp/report -r 3 -e instructions:u sh -c '{job}'"
        loaded.run(f"rm -f /tmp/runs; pmccount {arguments}")
        report = json.loads(loaded.sh("! pidof sleep; cat /tmp/report"))
        count = report.get("count") or report["events"][0]["total"]["pmccount"]
        assert count > known(1_000_000)


@once
def test_a_signal_that_is_ignored_stays_ignored_for_the_command(loaded):
    show = "grep SigIgn /proc/self/status"
    plain, counted = loaded.sh(f"trap '' HUP QUIT; {show}; {STAT} {show}").splitlines()
    assert int(plain.split()[1], 16) & 0xFFFF == int(counted.split()[1], 16) & 0xFFFF == 0b101


@once
def test_no_report_follows_a_users_link_to_another_users_file(loaded):
    loaded.sh("""
        rm -rf /tmp/l; mkdir -p /tmp/l/etc /tmp/l/own; cd /tmp/l; echo old >etc/file; chown 1000 own
        ln -s etc/file to-file; ln -s etc/new to-nothing; ln -s etc to-folder; ln -s own to-own
        chown -h 1000 to-*
    """)
    lines = ["stat -o", "stat --append -o", "trace -a -o", "compare -o", "bench --markdown"]
    lines += ["perf stat -e cycles -o"]
    paths = ["to-file", "to-nothing", "to-folder/file", "to-folder/new", "to-file", "to-file"]
    for line, path in zip(lines, paths, strict=True):
        outcome = loaded.run(f"cd /tmp/l; pmccount {line} {path} true")
        assert outcome.status == 125 and "a link to another user's" in outcome.err, outcome
    assert loaded.sh("cd /tmp/l; grep . etc/* /dev/null") == "etc/file:old\n"
    # The second time, the file in the user's own folder is root's.
    twice = "pmccount stat -o to-own/new true; pmccount stat -o to-own/new true"
    assert " cycles" in loaded.sh(f"cd /tmp/l; {twice}; cat own/new")


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
def test_another_program_counts_with_the_library(loaded):
    assert loaded.sh("./count instructions:u known 1000") == f"instructions:u {known(1000)}\n"
    partial = loaded.sh("./count cycles sh -c 'sleep 1000 >/dev/null 2>&1 & true'")
    assert partial.splitlines()[1].startswith("children-running ")
