"""`serve` and `top` on a fake module, whose table of cgroups a test rewrites."""

import gzip
import json
import os
import re
import socket
import subprocess
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from conftest import PROGRAM

PROMETHEUS = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}
CONTAINER = "c" * 64
HEADING = "id parent serial state valid cycles switches clock wait path"


class Node:
    """A machine's cgroups and files, and the exporter on it."""

    def __init__(self, folder):
        self.folder, self.server = folder, None
        self.scene = {"folder": str(folder), "root": str(folder)}
        # The ID, the serial, the state and the own cycles of each cgroup, by its path.
        self.cgroups, self.serial = {}, 0
        self.run("/", 0)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (self.folder / "new").write_text(text)
        (self.folder / "new").rename(path)

    def run(self, path, cycles, then="live"):
        """Makes a cgroup if need be, and counts so many cycles in it, each of a microsecond."""
        if path not in self.cgroups:
            if path != "/":
                self.run(os.path.dirname(path), 0)
            self.serial += 1
            self.cgroups[path] = [self.serial, self.serial, "live", 0]
        self.cgroups[path][3] += cycles
        if then == "freed":
            self.serial += 1
            self.cgroups[path][1:3] = self.serial, then
        lines = [HEADING]
        for own, (number, serial, state, _) in self.cgroups.items():
            inside = (f"{other}/".startswith(f"{own.rstrip('/')}/") for other in self.cgroups)
            rows = zip(inside, self.cgroups.values(), strict=True)
            whole = sum(row[3] for is_inside, row in rows if is_inside)
            parent = self.cgroups[os.path.dirname(own)][0]
            figures = f"{whole % 2**64} 0 {whole * 1000 % 2**64} {whole * 10 % 2**64}"
            lines.append(f"{number} {parent} {serial} {state} yes {figures} {own}")
        lines.append(f"total - {self.serial} - yes 0 0 0 0 -")
        self.write(".cgroups", "\n".join(lines))

    def start(self, *arguments, variables=(), **options):
        environment = os.environ | {"PMCCOUNT_FAKE": json.dumps(self.scene)} | dict(variables)
        self.server = subprocess.Popen([PROGRAM, *arguments], env=environment, text=True, **options)

    def serve(self, *options, variables=(), events=("-e", "cycles")):
        """Starts the exporter, and returns what it says before it is ready."""
        arguments = ["serve", "--listen", "127.0.0.1:0", *events, *options]
        self.start(*arguments, variables=variables, stderr=subprocess.PIPE)
        said = ""
        while not (ready := re.search(r"serving (\S+)/metrics", said)):
            line = self.server.stderr.readline()
            assert line, said
            said += line
        self.address, self.asked = ready[1], 0
        return said

    def get(self, path, headers=()):
        request = Request(self.address + path, headers=dict(headers))
        return build_opener(ProxyHandler({})).open(request)

    def scrape(self, headers=()):
        """Waits until a request brings a new reading. Returns each sample's value."""
        time.sleep(max(0, self.asked + 1.01 - time.monotonic()))
        lines = self.get("/metrics", headers).read().decode().splitlines()
        self.asked = time.monotonic()
        samples = [line.rsplit(" ", 1) for line in lines if line[0] != "#"]
        assert len(dict(samples)) == len(samples)
        return {name: float(value) if "." in value else int(value) for name, value in samples}


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    yield node
    node.server.kill()
    node.server.wait()


def by_label(samples, label):
    """The cycles of each workload or cgroup."""
    start = re.compile(rf'pmccount_{label}_events_total\{{{label}="(.*?)",')
    return {found[1]: value for name, value in samples.items() if (found := start.match(name))}


def test_a_short_container_starts_at_zero_for_prometheus_and_keeps_its_name(node):
    storage = "var/lib/containers/storage/overlay-containers/volatile-containers.json"
    node.write(storage, "[]")
    node.run("/system.slice/db.service/worker", 7)
    node.serve()
    assert by_label(node.scrape(PROMETHEUS), "workload") == {"db.service": 7, "(others)": 0}
    # Its name is in the file only for a moment, between two scrapes.
    node.write(storage, json.dumps([{"id": CONTAINER, "names": ['a"} 1\n']}]))
    node.run(f"/machine.slice/libpod-{CONTAINER}.scope", 50, then="freed")
    time.sleep(0.9)
    node.write(storage, "[]")
    job, rest = r"a\"} 1\n", {"db.service": 7, "(others)": 0}
    assert by_label(node.scrape(PROMETHEUS), "workload") == rest | {job: 0, "(new)": 50}
    assert f'{{workload="{job}",container="{job}"' in node.get("/metrics").read().decode()
    found = node.scrape(PROMETHEUS)
    assert by_label(found, "workload") == rest | {job: 50}
    labels = '{workload="db.service",unit="db.service"}'
    assert found[f"pmccount_workload_cpu_seconds_total{labels}"] == 7e-6
    assert found[f"pmccount_workload_wait_seconds_total{labels}"] == 7e-8
    # To Prometheus the start is a gap, since it may have scraped an earlier process.
    assert found["pmccount_valid"] == 0 and b"pmccount_valid 1" in node.get("/metrics").read()


def test_filters_and_limits_leave_the_sum_whole_and_totals_pass_2_to_the_64(node):
    for name, cycles in [("a", 1), ("b", 20), ("c", 300), ("secret", 4000)]:
        node.run(f"/system.slice/{name}.service/inner", cycles)
    node.run("/", 2**64 - 5000)
    node.serve("--include=service", "--exclude=^secret", "--cgroup-depth=2", "--max-workloads=2")
    found = node.scrape()
    others = 2**64 - 5000 + 4001
    assert by_label(found, "workload") == {"b.service": 20, "c.service": 300, "(others)": others}
    services = {f"/system.slice/{name}.service" for name in "abc"}
    assert by_label(found, "cgroup").keys() == {"/", *services}
    assert found["pmccount_workloads_merged_total"] == 1
    node.run("/system.slice/c.service", 9000)
    found = node.scrape()
    assert sum(by_label(found, "workload").values()) == by_label(found, "cgroup")["/"]
    assert by_label(found, "cgroup")["/"] == 2**64 + 8321 and found["pmccount_valid"] == 1


def test_an_event_that_this_cpu_lacks_leaves_the_others(node):
    node.scene |= {"unsupported": ["branches"], "counters": 1}
    node.run("/", 5)
    said = node.serve("-e", "branches,uops_issued.any,instructions")
    assert said.count("is not counted") == 3
    found = node.scrape()
    assert by_label(found, "cgroup") == {"/": 5}
    assert {name for name in found if name.startswith("pmccount_event_missing")} == {
        'pmccount_event_missing{event="branches",reason="unsupported"}',
        'pmccount_event_missing{event="uops_issued.any",reason="unsupported"}',
        'pmccount_event_missing{event="instructions",reason="no-counter"}',
    }


@pytest.mark.parametrize(
    ("clocks", "nanoseconds", "suffix"),
    [("kvm-clock tsc", 1500, ":u"), ("kvm-clock", 20, ""), ("tsc", 1500, "")],
)
def test_where_kvm_traps_each_read_only_user_mode_is_counted(node, clocks, nanoseconds, suffix):
    node.write("sys/devices/system/clocksource/clocksource0/available_clocksource", clocks)
    node.write("status", f"live_targets 1\nread_ns {nanoseconds}\n")
    node.write(".cgroups", "")
    node.serve(events=())
    found = node.scrape()
    assert found["pmccount_counter_read_seconds"] == nanoseconds / 1e9
    for event in ("cycles", "instructions"):
        assert f'pmccount_event_proven{{event="{event}{suffix}"}}' in found
    node.server.kill()
    assert ("2 of them, which adds 3.00 µs" in node.server.stderr.read()) == (nanoseconds > 300)


@pytest.mark.parametrize("options", ["-e cycels", "--include '('", "--max-workloads 0"])
def test_a_mistake_is_still_an_error(pmccount, options):
    assert pmccount(f"serve --listen 127.0.0.1:0 {options}").returncode == 2


def test_it_tells_systemd_and_answers_as_it_is_asked(node):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(node.folder / "notify"))
        manager.settimeout(60)
        before = time.time()
        node.serve(variables={"NOTIFY_SOCKET": manager.getsockname()})
        assert manager.recv(100) == b"READY=1"
    found = node.scrape()
    assert before <= found["process_start_time_seconds"] <= time.time()
    (build,) = (name for name in found if name.startswith("pmccount_build_info"))
    assert re.search(r'{version="([\d.]+)",module_version="\1",mode="shared"}', build)
    packed = node.get("/metrics", {"Accept-Encoding": "br, GZIP;q=0.5"})
    assert packed.headers["Content-Encoding"] == "gzip"
    plain = node.get("/metrics", {"Accept-Encoding": "gzip; q=0"})
    assert gzip.decompress(packed.read()) == plain.read()
    assert node.get("/healthz").read() == b"counting\n"
    # The target goes bad, and no other can be added.
    node.write("status", "")
    node.write(".validity", "meddled 1")
    assert "paused or reset" in node.server.stderr.readline()
    with pytest.raises(HTTPError, match="503"):
        node.get("/healthz")


def test_top_has_each_workload_once_with_its_times(node):
    node.write(f"var/lib/docker/containers/{CONTAINER}/config.v2.json", '{"Name": "/Web"}')
    arguments = ["top", "--by", "workload", "--json", "-e", "cycles", "-d", "0.05", "-f", "wE"]
    node.start(*arguments, stdout=subprocess.PIPE)
    node.server.stdout.readline()
    node.cgroups, before = {"/": node.cgroups["/"]}, time.time()
    node.run("/other", 1)
    node.run(f"/docker/{CONTAINER}/inner", 2000, then="freed")
    while not (table := json.loads(node.server.stdout.readline()))["rows"]:
        pass
    assert before - 1 < table["time"] <= time.time()
    assert table["rows"] == [
        {
            "name": "Web",
            "labels": {"container": "Web", "name": "Web", "container_id": CONTAINER},
            "cgroup": f"/docker/{CONTAINER}",
            "switches": 0,
            "cpu_seconds": 0.002,
            "wait_seconds": 0.00002,
            "counts": {"cycles": 2000},
        }
    ]
