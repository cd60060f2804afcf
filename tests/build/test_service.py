"""The systemd unit, under Debian's real systemd, which runs in a container in a guest."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ["PMCCOUNT_CACHE"])
pytestmark = [pytest.mark.xdist_group("packages"), pytest.mark.needs_cpu("intel")]

UNIT = "pmccount-serve.service"
# The container has neither modprobe nor udev, so the module is loaded beforehand.
SCRIPT = """
    set -e
    insmod pmccount.ko
    mkdir /box; mount -t tmpfs box /box; cp -a root/* /box; cd /box
    mkdir -p proc sys dev run tmp var/tmp
    mount --rbind /sys sys; mount --rbind /dev dev; cp /usr/local/bin/pmccount usr/bin
    container=test unshare -pfm sh -c '
        mount -t proc proc proc; mount --move . /
        exec chroot . /usr/lib/systemd/systemd --unit=pmccount-serve.service' >/tmp/log 2>&1 &
    until wget -q -O /tmp/metrics http://127.0.0.1:9468/metrics 2>/dev/null; do sleep 0.5; done
    grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/$(pidof pmccount)/status
    cat /tmp/metrics
"""


def test_the_exporter_works_with_all_of_the_units_restrictions(tmp_path):
    root = tmp_path / "root"
    unwanted = shutil.ignore_patterns("share", "gconv", "*.wants")
    shutil.copytree(CACHE / "systemd", root, symlinks=True, ignore=unwanted)
    shutil.copy(
        CACHE / "packages/unpacked/usr/lib/systemd/system" / UNIT, root / "etc/systemd/system"
    )
    (root / "etc/default").mkdir(exist_ok=True)
    (root / "etc/default/pmccount-serve").write_text(
        "ARGS=-e instructions:u --listen localhost:9468\n"
    )
    subprocess.run(["tar", "-C", tmp_path, "-cf", tmp_path / "root.tar", "root"], check=True)
    options = ["--cpu", "intel", "--timeout", "300", "--copy", tmp_path / "root.tar"]
    command = [CHECKOUT / "scripts/vm", *options, "--", f"tar xf root.tar\n{SCRIPT}"]
    lines = subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL).splitlines()
    # CAP_PERFMON is capability 38, and mode 2 of seccomp is a filter.
    assert lines[:3] == [f"CapEff:\t{1 << 38:016x}", "NoNewPrivs:\t1", "Seccomp:\t2"]
    own = f'pmccount_cgroup_events_total{{cgroup="/system.slice/{UNIT}",event="instructions:u"}} '
    assert any(line.startswith(own) for line in lines) and "pmccount_valid 1" in lines
