"""`pmccount serve`, with its clients in the guest, and Debian's Prometheus on the host."""

import base64
import json
import re
import socket
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from guest import ACT, known, table
from machine import CACHE, CHECKOUT

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared")]

USER = "instructions:u"
PROMETHEUS = CACHE / "prometheus/usr/bin"
GET = "GET /metrics HTTP/1.1\r\nHost: guest\r\n\r\n"
# Requests that come closer together than this share an answer.
PAUSE = "usleep 110000"


def serve(guest, options=f"-e {USER}"):
    """Starts the exporter, and returns its PID once it listens."""
    return int(
        guest.sh(f"""
            rm -f /tmp/said; pmccount serve {options} >/dev/null 2>/tmp/said & echo $!
            await 'grep serving /tmp/said'
        """)
    )


def ask(guest, request=GET):
    """Sends `request` from within the guest, and returns the whole response."""
    data = base64.b64encode(request.encode("latin-1")).decode()
    return guest.run(f"{PAUSE}; echo {data} | base64 -d | nc 127.0.0.1 9467").out


def metrics(guest):
    """The value of each sample, by its name and labels."""
    head, _, body = ask(guest).encode("latin-1").decode().partition("\r\n\r\n")
    assert head.startswith("HTTP/1.1 200")
    samples = [line.rsplit(" ", 1) for line in body.split("\n") if line and line[0] != "#"]
    assert len(dict(samples)) == len(samples)
    return {name: int(value) for name, value in samples}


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
    found = {name: value for name, value in metrics(loaded).items() if "cgroup" in name}
    assert found.pop(of("/")) > 12 * once
    assert found == {of("/a"): 4 * once, of("(others)"): 8 * once}


def test_it_exports_software_events_too(loaded):
    loaded.sh("mkdir $cgroups/a")
    serve(loaded, "-e task-clock")
    loaded.sh("tenant cloned 500000 $cgroups/a")
    microseconds = int(loaded.sh("head -1 $cgroups/a/cpu.stat").split()[1])
    assert metrics(loaded)[of("/a", "task-clock")] // 1000 == microseconds > 0


def test_no_client_holds_up_another_and_descriptors_stay_bounded(loaded):
    pid = serve(loaded)
    count_descriptors = f"ls /proc/{pid}/fd | wc -l"
    descriptors = int(loaded.sh(count_descriptors))
    loaded.sh("mkdir $cgroups/a; tenant crowd 100 100 $cgroups/a >/tmp/ready 2>&1 &")
    loaded.sh("await 'grep ready /tmp/ready'")
    assert of("/a/99") in metrics(loaded) and int(loaded.sh(count_descriptors)) == descriptors
    loaded.sh("loiter 9467 300 >/tmp/ready 2>&1 & await 'grep loitering /tmp/ready'")
    assert metrics(loaded)["pmccount_valid"] == 1
    assert 100 < int(loaded.sh(count_descriptors)) - descriptors <= 128
    for request, status in [
        ("\x00\xff nonsense\r\n\r\n", "400"),
        ("GET /other HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n", "405"),
        ("GET /metrics?x=1 HTTP/1.0\n\n", "200"),
        (f"GET /metrics HTTP/1.1\r\nX: {'x' * 8166}", "431"),
    ]:
        assert ask(loaded, request)[9:12] == status, request[:40]


class Relay:
    """A port on the host's loopback, whose requests are passed to the exporter in the guest."""

    def __init__(self, guest):
        self.guest, self.listener = guest, socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(120)
        self.port = self.listener.getsockname()[1]

    def pass_one(self):
        connection, _ = self.listener.accept()
        with connection, connection.makefile("rb") as lines:
            request = b"".join(iter(lines.readline, b"\r\n")) + b"\r\n"
            response = ask(self.guest, request.decode())
            connection.sendall(response.encode("latin-1"))
        return response


@pytest.fixture
def prometheus(loaded, tmp_path):
    """Starts Prometheus. Gives the relay that it scrapes, and a function that sends it a query."""
    relay, log = Relay(loaded), tmp_path / "log"
    job = {"job_name": "pmccount", "static_configs": [{"targets": [f"127.0.0.1:{relay.port}"]}]}
    settings = {"global": {"scrape_interval": "3s"}, "scrape_configs": [job]}
    (tmp_path / "config").write_text(json.dumps(settings))
    options = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]
    options += ["--web.listen-address=127.0.0.1:0"]
    server = subprocess.Popen([PROMETHEUS / "prometheus", *options], stderr=log.open("w"))

    def query(expression):
        (address,) = re.findall(r'"Listening on".* address=(\S+)', log.read_text())
        url = f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
        rows = json.load(build_opener(ProxyHandler({})).open(url))["data"]["result"]
        return {row["metric"].get("cgroup"): float(row["value"][1]) for row in rows}

    yield relay, query
    server.kill()
    server.wait()
    relay.listener.close()


def test_prometheus_takes_the_metrics_and_answers_the_recipes_queries(loaded, prometheus):
    relay, query = prometheus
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

    # Prometheus has stored one scrape by the time that it starts the next.
    while "application/openmetrics-text" in relay.pass_one():
        if query("count_over_time(pmccount_valid[1h]) >= 2"):
            break
    names = {"/", "/system.slice", container, r'/a"} 1 \n', "/b\ufffdff", "/b\ufffdfe"}
    assert query('pmccount_cgroup_events_total{event="cycles"}').keys() == names
    recipes = re.findall(r"```promql\n(.*?)```", (CHECKOUT / "docs/recipes.md").read_text(), re.S)
    by_cgroup, by_container, alert = map(query, recipes)
    # An instruction takes two cycles.
    assert by_cgroup[container] == pytest.approx(0.5, rel=0.001)
    assert list(by_container.values()) == [pytest.approx(0.5, rel=0.001)] and alert == {}
