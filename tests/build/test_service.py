"""The packaged unit under Debian's systemd, and the rules under promtool. tests/fleet has more."""

import os
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ["PMCCOUNT_CACHE"])

UNIT = "pmccount-serve.service"
SCRIPT = f"""
    set -e
    cp {UNIT} /etc/systemd/system; cp /usr/local/bin/pmccount /usr/bin
    echo 'ARGS=-e instructions:u --listen localhost:9468' >/etc/default/pmccount-serve
    mv pmccount.ko hidden
    if systemctl start {UNIT} 2>/dev/null; then exit 1; fi
    systemctl show --value -p SubState {UNIT}
    mv hidden pmccount.ko
    systemctl start {UNIT}
    grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/$(pidof pmccount)/status
    wget -q -O - http://127.0.0.1:9468/metrics
"""


@pytest.mark.xdist_group("packages")
@pytest.mark.needs_cpu("intel")
def test_the_unit_fails_without_the_module_and_works_with_all_its_restrictions():
    unit = CACHE / "packages/unpacked/usr/lib/systemd/system" / UNIT
    options = ["--cpu", "intel", "--systemd", "--timeout", "300", "--copy", unit]
    options += ["--append", "mitigations=off rodata=off"]
    command = [CHECKOUT / "scripts/vm", *options, "--", SCRIPT]
    lines = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL).splitlines()
    # A unit that is to be tried again is `auto-restart`. CAP_PERFMON is capability 38, and mode 2
    # of seccomp is a filter.
    assert lines[:4] == ["failed", f"CapEff:\t{1 << 38:016x}", "NoNewPrivs:\t1", "Seccomp:\t2"]
    own = f'pmccount_workload_events_total{{workload="{UNIT}",unit="{UNIT}",event="instructions:u"'
    assert any(line.startswith(own) for line in lines) and "pmccount_valid 1" in lines


@pytest.mark.parametrize(
    "arguments",
    [
        "check rules --lint-fatal deploy/rules.yml",
        "check config --syntax-only deploy/prometheus.yml",
        "test rules tests/build/rules_test.yml",
    ],
)
def test_promtool_accepts_what_is_shipped(arguments):
    promtool = CACHE / "prometheus/usr/bin/promtool"
    subprocess.run([promtool, *arguments.split()], cwd=CHECKOUT, check=True)
