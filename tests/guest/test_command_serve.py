"""`pmccount serve`, with its clients in the guest, and Debian's Prometheus on the host."""

import re
import shlex
import subprocess
from contextlib import closing

import pytest
from exporter import PROMETHEUS, Prometheus, ask, metrics, of_workloads, samples_in
from guest import ACT, known, table
from machine import CHECKOUT

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared")]

USER = "instructions:u"


def serve(guest, options=f"-e {USER}"):
    """Starts the exporter, and returns its PID once it listens."""
    return int(
        guest.sh(f"""
            rm -f /tmp/said; pmccount serve {options} >/dev/null 2>/tmp/said & echo $!
            await 'grep serving /tmp/said'
        """)
    )


def of(cgroup, event=USER):
    return f'pmccount_cgroup_events_total{{cgroup="{cgroup}",event="{event}"}}'


def test_it_listens_on_loopback_and_exports_what_the_module_counts(loaded):
    loaded.sh(f"cd $cgroups; mkdir -p a/b; control add all events={USER}")
    serve(loaded)
    assert re.findall(r"^tcp.* (\S+:\d+) ", loaded.sh("netstat -ltn"), re.M) == ["127.0.0.1:9467"]
    loaded.sh("inside $cgroups/a/b known 100000")
    found = metrics(loaded)
    (row,) = (row for row in table(loaded.read("all.cgroups")) if row["path"] == "/a")
    assert found[of("/a")] == found[of("/a/b")] == row[USER] > known(100_000)
    assert found[f'pmccount_cpu_events_total{{cpu="0",event="{USER}"}}'] >= found[of("/")]
    assert found["pmccount_valid"] == 1
    workloads = of_workloads(found)
    assert workloads["/a/b"] == found[of("/a")] and sum(workloads.values()) == found[of("/")]
    outcome = loaded.run("pmccount serve")
    assert outcome.status == 125 and "cannot listen on 127.0.0.1:9467" in outcome.err


@pytest.mark.mode("raw")
def test_invalid_counts_are_told_of_and_left_out_and_counting_starts_afresh(loaded):
    loaded.sh("insmod meddler.ko; mkdir $cgroups/a")
    serve(loaded)
    work = "tenant cloned 100000 $cgroups/a"
    loaded.sh(work)
    first = metrics(loaded)
    loaded.sh(f"echo selector >{ACT}; {work}; await 'grep afresh /tmp/said'")
    second = metrics(loaded)
    loaded.sh(work)
    third = metrics(loaded)
    scrapes = (first, second, third)
    assert [found["pmccount_valid"] for found in scrapes] == [1, 0, 0]
    assert [found["pmccount_restarts_total"] for found in scrapes] == [0, 1, 1]
    assert third[of("/a")] - second[of("/a")] == first[of("/a")] > 200_000
    assert all(first[name] <= second[name] <= third[name] for name in first if "_total" in name)


def test_a_cgroup_that_is_made_again_goes_on_and_those_past_the_limit_are_summed(loaded):
    loaded.sh("cd $cgroups; mkdir a b c c/d")
    serve(loaded, f"-e {USER} --max-cgroups 2")
    work = "cd $cgroups; for name in a b c/d; do tenant cloned 100000 $name; done"
    loaded.sh(work)
    once = metrics(loaded)[of("/a")]
    remake = "rmdir a; mkdir a"
    loaded.sh(f"{work}; {remake}; {work}; {remake}; {work}")
    found = {name: value for name, value in metrics(loaded).items() if "_cgroup_" in name}
    assert found.pop(of("/")) > 12 * once
    assert found == {of("/a"): 4 * once, of("(others)"): 8 * once}


def test_a_service_keeps_its_series_and_has_the_time_of_its_cpu_stat(loaded):
    service = "$cgroups/system.slice/a.service"
    loaded.sh(f"mkdir -p {service}")
    serve(loaded, f"-e task-clock,{USER} --irq")
    run = f"tenant cloned 500000 {service}; head -1 {service}/cpu.stat"
    microseconds = int(loaded.sh(run).split()[1])
    first = metrics(loaded)
    assert first[of("/system.slice/a.service", "task-clock")] // 1000 == microseconds > 0
    assert of_workloads(first, "cpu_seconds")["a.service"] == pytest.approx(
        microseconds / 1e6, abs=1e-6
    )
    # It ends just after that scrape, and twice more it starts and ends before the next.
    loaded.sh(
        f"{run}; rmdir {service}; for _ in 1 2; do mkdir {service}; {run}; rmdir {service}; done"
    )
    second = metrics(loaded)
    once, in_all = (of_workloads(found, event=USER)["a.service"] for found in (first, second))
    assert in_all == 4 * once > 4_000_000
    parts = [name for name in second if "interrupt_events" in name and "a.service" in name]
    assert [name.split("event=")[1] for name in parts] == [
        f'"{USER}",kind="{kind}"}}' for kind in ("hardirq", "softirq")
    ]


@pytest.mark.short_on()
def test_more_jobs_than_the_module_remembers_keep_their_counts(loaded):
    loaded.sh("mkdir $cgroups/a")
    serve(loaded, f"-e {USER} --max-workloads 10000")
    loaded.sh("tenant churn 100 6000 $cgroups/a")
    found = metrics(loaded)
    workloads = of_workloads(found)
    (each,) = {workloads[f"/a/{job}"] for job in range(6000)}
    assert found[of("/a")] == 6000 * each and found["pmccount_overruns_total"] == 0
    # With the exporter stopped, the counts of the first jobs go to their parent, and it says so.
    loaded.sh(
        "killall -STOP pmccount; tenant churn 100 4200 $cgroups/a; sleep 3; killall -CONT pmccount"
    )
    found = metrics(loaded)
    assert of_workloads(found)["/a"] > 0 and found["pmccount_overruns_total"] == 1
    assert sum(of_workloads(found).values()) == found[of("/")]


def test_requests_within_a_second_share_one_reading(loaded):
    serve(loaded)
    responses = loaded.sh("""
        uptime() { read -r now _ </proc/uptime; echo "uptime $now"; }
        uptime; for _ in $(seq 12); do wget -q -O - 127.0.0.1:9467/metrics; done; uptime
    """)
    start, end = map(float, re.findall(r"^uptime (.*)", responses, re.M))
    readings = set(re.findall(r"^pmccount_cpu_events_total.*", responses, re.M))
    assert 1 <= len(readings) <= 1 + end - start


@pytest.mark.parametrize("command", ["pause", "reset"])
def test_another_programs_pause_or_reset_is_a_gap(loaded, command):
    serve(loaded)
    name = "$(awk '$1 == \"target\" { print $2 }' $results/status)"
    loaded.sh(f"control {command} {name}; await 'grep \"paused or reset\" /tmp/said'")
    found = metrics(loaded)
    assert (found["pmccount_valid"], found["pmccount_restarts_total"]) == (0, 1)
    assert found[of("/")] > 0
    # It is the same for a process's target.
    meddle = f"echo {command} $(ls $results | grep -x '[0-9]*@[0-9]*') >/dev/pmccount"
    outcome = loaded.run(f"export results; pmccount stat -e {USER} sh -c {shlex.quote(meddle)}")
    assert outcome.status == 125 and "paused or reset" in outcome.err


def test_it_leaves_raw_mode_once_the_program_that_chose_it_has_ended(guest):
    guest.sh("insmod pmccount.ko; control add 1 mode=raw")
    serve(guest)
    assert 'mode="raw"} 1' in ask(guest)
    guest.sh("control remove 1; await 'grep \"chose raw mode\" /tmp/said'")
    assert any(name.endswith('mode="shared"}') for name in metrics(guest))
    assert guest.perf("known 1000", USER)[USER] == known(1000)


@pytest.mark.short_on()
def test_an_event_is_exported_once_a_colleague_has_given_its_counter_back(loaded):
    loaded.sh("control add 1 events=r1,r2,r3,r4")
    serve(loaded, f"-e {USER},branches")
    missing = 'pmccount_event_missing{event="branches",reason="no-counter"}'
    found = metrics(loaded)
    assert found[missing] == 1 and of("/") in found and of("/", "branches") not in found
    loaded.sh("control remove 1; await 'grep \"has become free\" /tmp/said'")
    found = metrics(loaded)
    assert missing not in found and found[of("/", "branches")] > 0


def test_no_client_holds_up_another_and_descriptors_stay_bounded(loaded):
    pid = serve(loaded)
    count_descriptors = f"ls /proc/{pid}/fd | wc -l"
    descriptors = int(loaded.sh(count_descriptors))
    loaded.sh("mkdir $cgroups/a; tenant crowd 100 100 $cgroups/a >/tmp/ready 2>&1 &")
    loaded.sh("await 'grep ready /tmp/ready'")
    assert of("/a/99") in metrics(loaded) and int(loaded.sh(count_descriptors)) == descriptors
    loaded.sh("loiter 9467 300 >/tmp/ready 2>&1 & await 'grep loitering /tmp/ready'")
    assert samples_in(ask(loaded))["pmccount_valid"] == 1
    assert 100 < int(loaded.sh(count_descriptors)) - descriptors <= 128
    for request, status in [
        ("\x00\xff nonsense\r\n\r\n", "400"),
        ("GET /other HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n", "405"),
        ("GET /metrics?x=1 HTTP/1.0\n\n", "200"),
        (f"GET /metrics HTTP/1.1\r\nX: {'x' * 8166}", "431"),
    ]:
        assert ask(loaded, request)[9:12] == status, request[:40]


@pytest.fixture
def prometheus(loaded, tmp_path):
    with closing(Prometheus(loaded, tmp_path, seconds=2)) as server:
        yield server


def test_prometheus_takes_the_metrics_and_all_of_a_short_jobs_count(loaded, prometheus):
    container = f"/system.slice/docker-{'0123456789abcdef' * 4}.scope"
    loaded.sh(
        rf"""cd $cgroups; mkdir -p .{container} 'a"}} 1 \n' $(printf 'b\377') $(printf 'b\376')"""
    )
    serve(loaded, "")
    loaded.start(f"inside $cgroups{container} nap 100000000 10000 10000")

    body = ask(loaded).partition("\r\n\r\n")[2].encode("latin-1")
    check = subprocess.run(
        [PROMETHEUS / "promtool", "check", "metrics"], input=body, capture_output=True
    )
    assert (check.returncode, check.stdout, check.stderr) == (0, b"", b"")

    response = prometheus.pass_one()
    assert "application/openmetrics-text" in response and "content-encoding: gzip" in response
    prometheus.scrape_until("count_over_time(pmccount_valid[1h]) >= 2")
    names = {"/", "/system.slice", container, r'/a"} 1 \n', "/b\ufffdff", "/b\ufffdfe"}
    cgroups = prometheus.query('pmccount_cgroup_events_total{event="cycles"}', "cgroup")
    assert cgroups.keys() == names

    job = "$cgroups/system.slice/job.service"
    loaded.sh(f"mkdir {job}; inside {job} known 100000; rmdir {job}")
    series = 'pmccount_workload_events_total{unit="job.service", event="instructions"}'
    prometheus.scrape_until(f"count_over_time({series}[1h]) >= 3")
    grown = prometheus.query(f"max_over_time({series}[1h]) - min_over_time({series}[1h])")
    whole = of_workloads(metrics(loaded), event="instructions")["job.service"]
    assert grown == {"job.service": whole} and whole > known(100_000)

    recipes = re.findall(r"```promql\n(.*?)```", (CHECKOUT / "docs/serve.md").read_text(), re.S)
    by_workload, share = map(prometheus.query, recipes)
    # An instruction takes two cycles.
    assert by_workload["0123456789ab"] == pytest.approx(0.5, rel=0.001)
    assert 0 < share["job.service"] < 1
