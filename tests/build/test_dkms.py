"""What DKMS makes of the packages, as tests/rig/packages.sh has left it, and that it works.

The builds take minutes, so only `make test-packages` runs these tests.
"""

import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ["PMCCOUNT_CACHE"])
DKMS_RUN = CACHE / "dkms"
INSTALLED = DKMS_RUN / "installed/usr"
KERNELS = Path("/etc/guest-kernels").read_text().split()
pytestmark = [pytest.mark.xdist_group("dkms"), pytest.mark.needs_cpu("intel")]


def output(*command, **options):
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, **options)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_module_that_dkms_built_counts_under_each_installed_command(kernel, tmp_path):
    (packed,) = (INSTALLED / f"lib/modules/{kernel}-amd64/updates/dkms").glob("pmccount.ko*")
    module = lzma.decompress(packed.read_bytes()) if packed.suffix == ".xz" else packed.read_bytes()
    (tmp_path / "pmccount.ko").write_bytes(module)
    shutil.copy(INSTALLED / "bin/pmccount", tmp_path / "from-deb")
    shutil.copy(DKMS_RUN / "cargo/bin/pmccount", tmp_path / "from-cargo")
    script = """
        set -e
        export PMCCOUNT_MODULE=$(echo /root/*/pmccount.ko)
        uname -r
        ./*/from-deb stat --mode raw -x, -e instructions:u known 1000 2>&1 | cut -d, -f1
        ./*/from-cargo stat --mode shared -x, -e instructions:u known 1000 2>&1 | cut -d, -f1
        ./*/from-deb compare sh -c 'pingpong 100; known 10000000'
        ./*/from-deb stat -x, -e instructions:u --function stepped functions stepped 1 9 2>&1 |
            grep -c ^20,
        ./*/from-deb trace -o - known 1 | grep -c exited
        exec 3<>/dev/pmccount; rmmod pmccount || echo held
        exec 3>&-; rmmod pmccount
    """
    series = kernel.rsplit(".", 1)[0]
    options = ["--cpu", "intel", "--kernel", series, "--free-pmu", "--copy", tmp_path]
    lines = output(CHECKOUT / "scripts/vm", *options, "--", script).split()
    assert lines == [f"{kernel}-amd64", "10037", "10037", "3", "1", "held"]


def test_dkms_skips_a_kernel_whose_source_is_missing_and_says_why():
    release = KERNELS[0].rsplit(".", 1)[0] + ".999"
    log = (CACHE / "logs/dkms.log").read_text()
    assert f"but the kernel is {release}; install matching source" in log
    assert not (INSTALLED / "lib/modules" / release).exists()


def dkms_state(name):
    """The version that is installed for each kernel, and the versions whose source is there."""
    text = (DKMS_RUN / name).read_text()
    installed = re.findall(r"pmccount/(\S+), (\S+), .*: installed", text)
    sources = re.findall(r"/usr/src/pmccount-(\S+)", text)
    return {kernel: version for version, kernel in installed}, sources


def test_an_upgrade_keeps_each_module_until_it_has_been_rebuilt():
    installed, (first,) = dkms_state("first")
    assert installed == {f"{kernel}-amd64": first for kernel in KERNELS}
    kept, (_, broken) = dkms_state("after-broken")
    assert kept == installed and broken > first
    installed, (mended,) = dkms_state("after-mended")
    assert installed == dict.fromkeys(kept, mended) and mended > broken


def test_each_of_a_kernels_hooks_tried_the_broken_build_and_went_on():
    """The upgrade itself is one try, and four of the five hooks that are run include ours."""
    log = (CACHE / "logs/dkms.log").read_text()
    assert log.count(f"the module was not built for Linux {KERNELS[0]}-amd64") == 5


def test_a_broken_build_leaves_its_log_and_not_its_metadata():
    files = (DKMS_RUN / "files-after-broken").read_text()
    assert "/build/make.log" in files and "/build/cache" not in files


def test_a_kernel_that_is_replaced_under_the_same_name_gets_a_new_module():
    assert f"{KERNELS[0]}-amd64" not in dkms_state("after-preinst")[0]
    assert dkms_state("after-postinst") == dkms_state("after-mended")


def test_the_package_makes_its_group_with_no_members():
    assert re.search(r"^pmccount:x:\d{3}:$", (INSTALLED.parent / "group").read_text(), re.M)


def test_purging_the_packages_leaves_nothing():
    assert (DKMS_RUN / "left").read_text() == ""


def test_another_module_can_be_built_against_the_package():
    assert "pmccount_open" in (INSTALLED.parent / "Module.symvers").read_text()
    assert (INSTALLED / "share/pmccount-dkms/include/pmccount.h").exists()


def test_make_install_registers_with_dkms_and_uninstall_leaves_nothing():
    installed, (version,) = dkms_state("after-install")
    assert installed == {f"{kernel}-amd64": version for kernel in KERNELS}
    files = set((DKMS_RUN / "files-after-install").read_text().split())
    assert files > {"usr/local/bin/pmccount", "etc/kernel/install.d/41-pmccount.install"}
    assert (DKMS_RUN / "left-by-uninstall").read_text() == ""
