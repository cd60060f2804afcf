"""What can be had from `/dev/pmccount` alone, and what `status` says of each target."""

import csv
import re

import pytest
from guest import keyed, known, perf_counts

pytestmark = pytest.mark.portable


@pytest.mark.on("intel")
@pytest.mark.mode("shared")
@pytest.mark.boot(append="debugfs=off")
@pytest.mark.not_on_debug
def test_the_module_and_the_command_need_no_debugfs(loaded):
    assert "debugfs" not in loaded.sh("cat /proc/filesystems")
    stat = loaded.sh("pmccount stat -x, -e instructions:u known 1000 2>&1")
    assert perf_counts(stat) == {"instructions:u": known(1000)}
    trace = loaded.sh("pmccount trace -e instructions:u --format csv -o - known 1000")
    rows = csv.DictReader(trace.splitlines())
    assert sum(int(row["instructions:u"]) for row in rows) == known(1000)
    loaded.sh("""
        pmccount stat -I 10 --per-thread usleep 50000
        pmccount stat -a --for-each-cgroup / true
        pmccount stat --function stepped functions stepped 1 1
        pmccount top -n 1 -d 0.01
        pmccount compare -e instructions:u known 1000
        pmccount perf stat -v -e cycles true 2>&1 | grep 'cycles is cycles'
        pmccount bench -r 1 true; pmccount list cycles; pmccount doctor
        pmccount serve 2>/tmp/said >/dev/null & await 'grep serving /tmp/said'
        wget -q -O - http://127.0.0.1:9467/metrics | grep -x 'pmccount_valid 1'
        kill $!; wait $! || true
    """)
    assert keyed(loaded.tell("show status")[1])["state"] == "idle"


def test_show_gives_the_status_and_the_log(loaded):
    assert loaded.tell("show status")[1].startswith("ok\nstate idle\nmode ")
    loaded.sh("control trace on; counted events=instructions:u known 1000; control trace off")
    verdict, *records = loaded.tell("show trace")[1].splitlines()
    assert verdict == "ok more" and "known" in records[-1]
    assert loaded.tell("show trace")[1].startswith("ok end\n")


def test_the_case_of_a_files_name_does_not_matter(loaded):
    loaded.sh("control add 1 start=paused")
    assert loaded.tell("SHOW 1.Threads\r\n") == (0, "ok\n" + loaded.read("1.threads"))


def test_status_says_who_owns_each_live_target(loaded):
    name, owner, status = loaded.sh("""
        counted '' known 1; control add 1 events=cycles,instructions:u
        exec 3<>/dev/pmccount; echo add all owned=1 events=cycles >&3; read -r _ name <&3
        echo $name; echo $$; cat $results/status
    """).split("\n", 2)
    assert re.findall("^target (.*)", status, re.MULTILINE) == [
        "1 events=cycles,instructions:u owner=none",
        f"{name} events=cycles owner={owner} comm=sh",
    ]


@pytest.mark.portable
def test_the_control_file_works_as_the_device_does(loaded):
    replies = loaded.sh("""
        exec 3<>$results/control
        cat <&3; echo add all owned=1 >&3; cat <&3
        if echo add 4000000 >&3; then exit 1; fi; cat <&3
        if rmmod pmccount; then exit 1; fi
        exec 3>&-
        grep live_targets $results/status; stat -c %a $results/control
    """).splitlines()
    assert replies[0].startswith("ok all@") and replies[1].startswith("no process has PID")
    assert replies[2:] == ["live_targets 0", "600"]
    powerless = (
        '/usr/bin/setpriv --bounding-set -perfmon,-sys_admin sh -c "echo version >$results/control"'
    )
    assert "Operation not permitted" in loaded.run(powerless).err
