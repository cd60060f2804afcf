"""A whole node: systemd as PID 1, redis, podman, and pmccount from its package.

The tests run in order, in one guest. Its two CPUs are threads of one core, so that work on one
slows the other down.
"""

import json
import re
from contextlib import closing

import pytest
from exporter import Prometheus, metrics, of_workloads
from guest import Guest, known
from machine import CACHE, CHECKOUT, Boot, Machine

USER = "instructions:u"
DEPLOY = "/usr/share/pmccount/deploy"
# The rules' durations are divided by this.
HASTE = 15


@pytest.fixture(scope="module")
def node():
    package = list(CACHE.glob("packages/source/dist/pmccount_*.deb"))
    machine = Machine(Boot("intel", "siblings", smp=2, systemd=True), package)
    guest = Guest(machine, "shared")
    guest.sh(f"""
        rm /usr/local/bin/pmccount; echo pmccount:x:77: >>/etc/group
        dpkg --force-depends --install pmccount_*.deb
        echo 'ARGS=-e cycles,instructions,{USER}' >/etc/default/pmccount-serve
        systemctl enable --now pmccount-serve
        tar cf base.tar /usr/bin/busybox /usr/local/bin/known /usr/local/bin/nap
        podman import base.tar base
    """)
    yield guest
    machine.check_log(guest.sh("dmesg"))
    machine.stop()


def start_container(node, name, script, cpu=0):
    """Starts a container that runs `script`, and returns the path of its cgroup."""
    shell = f"/usr/bin/busybox taskset -c {cpu} /usr/bin/busybox sh -c '{script}'"
    node.sh(f"podman run -d --name {name} -v /tmp:/tmp base {shell}")
    return node.sh(f"podman inspect -f '{{{{.State.CgroupPath}}}}' {name}").strip()


def cpu_seconds(node, cgroup):
    return int(node.sh(f"head -1 $cgroups{cgroup}/cpu.stat").split()[1]) / 1e6


def test_known_counts_are_under_the_right_names_with_the_time_of_cpu_stat(node):
    node.sh("mkfifo /tmp/web /tmp/db; systemctl restart redis-server")
    script = "while read turns </tmp/NAME; do known $turns; echo >/tmp/NAME.done; done"
    cgroups = {
        name: start_container(node, name, script.replace("NAME", name)) for name in ("web", "db")
    }
    cgroups["redis-server.service"] = "/system.slice/redis-server.service"

    def run(web, db):
        """The containers' instructions, once each has run `known` with so many more turns."""
        for name, turns in [("web", web), ("db", db)]:
            node.sh(
                f"rm -f /tmp/*.done; echo {turns} >/tmp/{name}; await '[ -s /tmp/{name}.done ]'"
            )
        node.sh(f"systemd-run --wait --unit backup /usr/local/bin/known {web}")
        return of_workloads(metrics(node), event=USER)

    run(1_000_000, 1_000_000)
    first, second = run(1_000_000, 1_000_000), run(1_000_000, 1_000_000)
    before, used = metrics(node), {name: cpu_seconds(node, path) for name, path in cgroups.items()}
    node.sh("redis-benchmark -q -t set,get -n 5000")
    third = run(9_000_000, 5_000_000)
    # The shell does the same work each time, and the rest is the program's.
    for name, turns in [("web", 9_000_000), ("db", 5_000_000)]:
        more = (third[name] - second[name]) - (second[name] - first[name])
        assert more == known(turns) - known(1_000_000), name
    assert third["backup.service"] - second["backup.service"] > known(9_000_000)

    # redis wakes ten times a second, so it is stopped while the two figures are read.
    node.sh("systemctl freeze redis-server")
    found = metrics(node)
    grown = of_workloads(found, "cpu_seconds")
    for name, path in cgroups.items():
        expected = cpu_seconds(node, path)
        print(f"{name}: {grown[name]} s, and {expected} s in cpu.stat")
        if name in ("web", "db"):
            assert grown[name] == pytest.approx(expected, rel=0.01)
        else:
            since = grown[name] - of_workloads(before, "cpu_seconds")[name]
            assert since == pytest.approx(expected - used[name], rel=0.01)
    node.sh("systemctl thaw redis-server; podman rm -f -t 0 web db")
    for event in ("cycles", USER):
        machine = found[f'pmccount_cgroup_events_total{{cgroup="/",event="{event}"}}']
        assert sum(of_workloads(found, event=event).values()) == machine


def test_a_container_that_comes_and_goes_between_scrapes_has_its_name(node):
    node.sh("podman run --rm --name brief base /usr/local/bin/known 1000")
    assert of_workloads(metrics(node), event=USER)["brief"] > known(1000)


def hastened(text):
    """`text` with each of its durations in minutes or days made shorter."""
    text = re.sub(r"(?<=[\[ ])(\d+)m\b", lambda found: f"{int(found[1]) * 60 // HASTE}s", text)
    return text.replace("offset 1d", "offset 20s")


def test_the_rules_name_a_noisy_neighbour_and_each_query_of_the_dashboard_works(node, tmp_path):
    (tmp_path / "rules").write_text(hastened((CHECKOUT / "deploy/rules.yml").read_text()))
    start_container(node, "victim", "nap 1000000000 1 1000000", cpu=1)
    start_container(node, "hog", "read _ </tmp/web; nap 1000000000 1 1000000")
    # Everything else stays off the victim's CPU.
    node.sh("taskset -p 1 $PPID; taskset -p 1 $(pidof pmccount)")
    rules = [str(tmp_path / "rules")]
    with closing(Prometheus(node, tmp_path, seconds=30 // HASTE, rule_files=rules)) as prometheus:
        ratio = 'workload:pmccount_instructions_per_cycle:ratio_to_before{workload="victim"}'
        prometheus.scrape_until(f"count_over_time({ratio}[1h]) >= 5")
        alerts = 'ALERTS{alertname="PmccountNoisyNeighbour"}'
        assert prometheus.query(f"count_over_time({alerts}[1h])") == {}
        node.sh("echo >/tmp/web")
        firing = alerts.replace("}", ', alertstate="firing"}')
        assert prometheus.scrape_until(firing, "neighbour") == {"hog": 1}
        assert prometheus.query(firing) == {"victim": 1}

        text = hastened((CHECKOUT / "deploy/dashboard.json").read_text())
        # Each variable's query can use those before it.
        for index in (1, 2):
            variable = json.loads(text)["templating"]["list"][index]
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values = prometheus.call(f"label/{label}/values", **{"match[]": series})
            text = text.replace(f"${label}", "victim" if "victim" in values else values[0])
        targets = [
            target for panel in json.loads(text)["panels"] for target in panel.get("targets", [])
        ]
        assert len(targets) > 15
        assert [target["expr"] for target in targets if not prometheus.query(target["expr"])] == []
    node.sh("podman rm -f -t 0 victim hog")


def test_the_image_works_with_the_daemonsets_settings(node):
    container, uid = "a" * 64, "0e760759-7576-4c0b-89d0-bf5c9539026e"
    cgroup = f"$cgroups/kubepods/burstable/pod{uid}/{container}"
    (image,) = re.findall(r"image: (\S+)", (CHECKOUT / "deploy/daemonset.yaml").read_text())
    assert image.endswith(":" + node.sh("pmccount --version").split()[1])
    status = node.sh(f"""
        systemctl stop pmccount-serve
        {DEPLOY}/build-image {image} >&2
        mkdir -p /var/log/containers {cgroup}
        cd /var/log/containers
        ln -s /var/log/pods/shop_cart_{uid}/api/0.log cart_shop_api-{container}.log
        podman kube play --network host {DEPLOY}/daemonset.yaml >&2
        await 'wget -q -O - 127.0.0.1:9467/healthz'
        inside {cgroup} known 1000
        grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/$(pidof pmccount)/status
    """)
    assert status.splitlines() == [f"CapEff:\t{1 << 38:016x}", "NoNewPrivs:\t1", "Seccomp:\t2"]
    labels = f'workload="shop/cart/api",namespace="shop",pod="cart",pod_uid="{uid}",container="api"'
    name = f'pmccount_workload_events_total{{{labels},container_id="{container}",event="cycles"}}'
    assert metrics(node)[name] > 2 * known(1000)
    # It ends at SIGTERM, although it is the first process of its container.
    own = "pmccount-pod-pmccount"
    assert (
        node.sh(f"podman stop -t 60 {own} >&2; podman inspect -f '{{{{.State.ExitCode}}}}' {own}")
        == "0\n"
    )


def test_the_device_itself_would_not_do_as_a_host_path(node):
    """This is why the DaemonSet mounts the control file. `--device` allows a device too."""
    run = "podman run --rm --cap-drop ALL --cap-add PERFMON %s localhost/tool list"
    node.sh(f"{DEPLOY}/build-image tool")
    assert node.run(run % "-v /dev/pmccount:/dev/pmccount").status == 125
    assert "cycles" in node.sh(run % "--device /dev/pmccount")
