"""Plain `make` on other distributions, against folders that are laid out as theirs are.

The headers here have a Makefile that only prints the tools it is given. `make test-kernels` also
builds the module for real against a folder like Ubuntu's.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ["PMCCOUNT_CACHE"])
RELEASE = "7.0.0-14-generic"
RUSTC = "rustc 1.93.1 (01f6ddf75 2026-02-11) (built from a source tarball)"
OS_RELEASES = {
    "ubuntu": 'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\n',
    "mint": 'ID_LIKE="ubuntu debian"\nID=linuxmint\n',
    "fedora": "ID=fedora\n",
    "arch": "ID=arch\n",
    "nixos": "ID=nixos\n",
}
pytestmark = pytest.mark.xdist_group("scripts")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="latin-1")
    path.chmod(0o755)


class Host:
    """A machine with a distribution's os-release, its kernel's headers, and programs on PATH."""

    def __init__(self, folder, distribution, release=RELEASE):
        self.folder = folder
        self.headers = folder / f"src/linux-headers-{release}"
        self.metadata = self.headers / "rust"
        write(folder / "os-release", OS_RELEASES[distribution])
        # The configuration names an older compiler than the one that built the kernel.
        write(self.headers / ".config", 'CONFIG_RUST=y\nCONFIG_RUSTC_VERSION_TEXT="rustc 1.80.0"\n')
        write(self.headers / "include/generated/utsrelease.h", f'#define UTS_RELEASE "{release}"')
        write(self.headers / "Makefile", "modules:\n\t@echo built by $(RUSTC)\n")
        if distribution in ("ubuntu", "mint"):
            self.metadata.symlink_to(f"../linux-lib-rust-{release}/rust")
            self.metadata = self.metadata.resolve()
        start = f"rust\0\0\0\n{chr(0) * 8}{chr(len(RUSTC))}{RUSTC}\xc1more"
        write(self.metadata / "libkernel.rmeta", start)

    def add_program(self, path, version):
        write(self.folder / path, f"#!/bin/sh\necho '{version}'\n")

    def run(self, *command, cwd=CHECKOUT, **variables):
        path = f"{self.folder}/rustup:{self.folder}/bin:{os.environ['PATH']}"
        os_release = ["--ro-bind", self.folder / "os-release", Path("/etc/os-release").resolve()]
        return subprocess.run(
            ["bwrap", "--dev-bind", "/", "/", *os_release, *command],
            cwd=cwd,
            env=os.environ | {"PATH": path} | variables,
            capture_output=True,
            text=True,
        )

    def make(self, *arguments):
        return self.run("make", f"KDIR={self.headers}", *arguments)


@pytest.mark.parametrize(
    "distribution, compiler", [("ubuntu", "rustc-1.93"), ("fedora", "rustc"), ("arch", "rustc")]
)
def test_make_finds_the_metadata_and_its_compiler_behind_rustups(tmp_path, distribution, compiler):
    host = Host(tmp_path, distribution)
    host.add_program("rustup/rustc", "rustc 1.93.1 (01f6ddf75 2026-02-11)")
    host.add_program(f"bin/{compiler}", RUSTC)
    assert f"built by {tmp_path}/bin/{compiler}\n" in host.make().stdout
    assert "that very compiler" in host.make(f"RUSTC={tmp_path}/rustup/rustc").stderr


@pytest.mark.parametrize(
    "distribution, headers, compiler",
    [
        ("ubuntu", "apt install linux-headers-", "apt install rustc-1.93\n"),
        ("mint", "linux-lib-rust-", "apt install rustc-1.93\n"),
        ("fedora", "dnf install kernel-devel-", "dnf install rust-1.93.1,"),
        ("arch", "pacman -S linux-headers", "rust 1.93.1 from pacman's cache"),
        ("nixos", "install the headers", "rustc 1.93.1\n"),
    ],
)
def test_make_names_the_distributions_own_packages(tmp_path, distribution, headers, compiler):
    host = Host(tmp_path, distribution)
    assert compiler in host.make().stderr
    assert headers in host.run("make", f"KDIR={tmp_path}").stderr


def test_make_names_the_package_that_ubuntus_link_is_missing(tmp_path):
    host = Host(tmp_path, "ubuntu")
    shutil.rmtree(host.metadata)
    outcome = host.make()
    assert outcome.returncode != 0 and f"apt install linux-lib-rust-{RELEASE}\n" in outcome.stderr


@pytest.mark.parametrize("release, is_tried", [("6.17.9", False), ("6.18.0", True), ("9.0", True)])
def test_dkms_tries_the_kernels_that_make_does(tmp_path, release, is_tried):
    host = Host(tmp_path, "fedora", release)
    host.add_program("bin/rustc", RUSTC)
    (tmp_path / "scripts").symlink_to(CHECKOUT / "scripts")
    shutil.copy(CHECKOUT / "packaging/dkms.conf", tmp_path)
    script = f'. {tmp_path}/dkms.conf; echo "$BUILD_EXCLUSIVE_KERNEL"'
    variables = {"action": "build", "kernelver": release, "kernel_source_dir": str(host.headers)}
    dkms, make = host.run("bash", "-c", script, **variables), host.make()
    assert (dkms.stdout == "\n") == (make.returncode == 0) == is_tried
    assert ("newer than any" in dkms.stderr) == ("newer than any" in make.stderr) == (release > "9")


@pytest.mark.parametrize("release, is_tried", [("6.19.5-rt", False), ("7.0.1-rt", True)])
def test_a_real_time_kernel_that_is_too_old_is_refused_before_any_build(
    tmp_path, release, is_tried
):
    host = Host(tmp_path, "fedora", release)
    host.add_program("bin/rustc", RUSTC)
    write(host.headers / ".config", "CONFIG_RUST=y\nCONFIG_PREEMPT_RT=y\n")
    outcome = host.make()
    assert (outcome.returncode == 0) == ("CONFIG_PREEMPT_RT" not in outcome.stderr) == is_tried


def test_the_manual_states_the_range_that_the_build_goes_by():
    table = (CHECKOUT / "scripts/lib/support.conf").read_text()
    oldest, newest = re.findall(r"^(?:oldest|newest) = (.*)", table, re.M)
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
    ranges = re.findall(r"Linux (\d+\.\d+) to (\d+\.\d+)", "".join(map(Path.read_text, pages)))
    assert ranges == [(oldest, newest)]


def test_an_ubuntu_host_finds_debians_mirror(tmp_path):
    host = Host(tmp_path, "ubuntu")
    host.add_program("bin/apt-get", "http://mirror.test/ubuntu/ noble")
    write(tmp_path / "Debian.info", "Suite: trixie\nBaseURI: https://mirror.test/debian/\n")
    script = ". scripts/lib/common.sh; . tests/rig/debian.sh; DEBIAN_TEMPLATE=$0; debian_mirror"
    found = host.run("bash", "-c", script, tmp_path / "Debian.info")
    assert found.stdout == "https://mirror.test/debian/\n"
    assert "set DEBIAN_MIRROR" in host.run("bash", "-c", script, tmp_path / "none").stderr


def test_the_guests_take_the_newest_series_that_both_architectures_have():
    kernels = {"amd64": "7.9.3 7.10.1 7.10.12 7.11.1 7.4.2", "arm64": "7.9.3 7.10.1 7.10.12 7.4.2"}
    script = f"""
        . scripts/lib/common.sh; . tests/rig/root.sh
        amd64='{kernels["amd64"]}' arm64='{kernels["arm64"]}'
        private_apt() {{ printf "linux-binary-unsigned-%s+deb13-$1\\n" ${{!1}}; }}
        stock_kernels
    """
    found = subprocess.check_output(["bash", "-c", script], cwd=CHECKOUT, text=True)
    assert found.split() == ["7.10.12+deb13", "7.9.3+deb13"]


@pytest.mark.needs_kernel("7.0")
def test_the_module_builds_against_real_headers_in_ubuntus_layout(tmp_path):
    host, tree = Host(tmp_path, "ubuntu"), CACHE / "linux-7.0-amd64"
    # The kernel's own script makes its headers, and Ubuntu ships these files of Rust's apart.
    install = f"KBUILD_RUN_COMMAND=$(srctree)/scripts/package/install-extmod-build {host.headers}"
    subprocess.run(["make", "-C", tree, "run-command", install], check=True)
    shutil.copy(tree / ".config", host.headers)
    for file in (*tree.glob("rust/*.rmeta"), *tree.glob("rust/*.so")):
        shutil.copy(file, host.metadata)
    host.add_program("rustup/rustc", RUSTC)
    source = tmp_path / "source"
    host.run("bash", "-c", f". scripts/lib/common.sh; copy_dkms_source {source}")
    outcome = host.run("make", f"KDIR={host.headers}", cwd=source)
    assert outcome.returncode == 0, outcome.stderr
    versioned = ["readelf", "--string-dump=__version_ext_names", source / "pmccount.ko"]
    assert b"module_layout" in subprocess.check_output(versioned)
