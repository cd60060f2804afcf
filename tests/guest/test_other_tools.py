"""Programs that Go and Criterion have a part in. Both are slow to fetch, so this needs --long."""

import os
import re
import subprocess

import pytest
from guest import Guest
from machine import CACHE, CHECKOUT, Boot, Machine
from test_regions import figures

pytestmark = [pytest.mark.short_on(), pytest.mark.xdist_group("other-tools")]


@pytest.fixture(scope="module")
def guest(pytestconfig, tmp_path_factory):
    cpus = pytestconfig.getoption("cpu") or ["intel"]
    if "intel" not in cpus or pytestconfig.getoption("kernel"):
        pytest.skip("the programs are built for the usual Intel guest")
    stripped = tmp_path_factory.mktemp("go") / "stripped"
    build = [CACHE / "go/bin/go", "build", "-ldflags=-s -w", "-o", stripped, "stripped.go"]
    settings = {
        "GOCACHE": str(CACHE / "go/cache"),
        "GOROOT": str(CACHE / "go/go"),
        "GOPROXY": "off",
    }
    subprocess.run(build, check=True, cwd=CHECKOUT / "tests/workloads", env=os.environ | settings)
    machine = Machine(Boot("intel"), [stripped, CACHE / "region/target/release/examples/criterion"])
    guest = Guest(machine, "shared")
    guest.load()
    yield guest
    machine.stop()


def test_a_stripped_go_program_has_its_functions_in_its_own_table(guest):
    assert figures(guest, "--function main.work ./stripped")["calls"] == 25
    assert guest.sh("cat /tmp/output") == "4925\n"


def test_criterion_reports_the_instructions_of_one_iteration(guest):
    command = "./criterion --bench --warm-up-time 0.1 --measurement-time 0.3 --nresamples 1001"
    for _ in ("a first run", "one that is compared with it"):
        report = guest.sh(command)
        found = re.findall(r"time: +\[\S+ \S+ +(\S+) instructions:u", report)
        assert len(found) == 3, report
        none, thousand, two_thousand = map(float, found)
        assert none < 20 and thousand > 1000
        assert two_thousand - thousand == pytest.approx(round(thousand / 1000) * 1000, abs=2)
