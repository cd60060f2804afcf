"""What the packages hold, and whether apt upgrades to them. test_dkms.py installs them.

tests/rig/packages.sh has built them twice, and unpacked the later build.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
CACHE = Path(os.environ["PMCCOUNT_CACHE"])
PACKAGES = CACHE / "packages"
UNPACKED = PACKAGES / "unpacked/usr"
EARLIER = sorted(PACKAGES.glob("earlier/*.deb"))
LATER = sorted(PACKAGES.glob("source/dist/*.deb"))
NAMES = ["pmccount", "pmccount-dkms"]
KERNELS = Path("/etc/guest-kernels").read_text().split()
pytestmark = [pytest.mark.xdist_group("packages"), pytest.mark.needs_cpu("intel")]


def output(*command, **options):
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, **options)


def field(package, name):
    return output("dpkg-deb", "--field", package, name).strip()


def dpkg_status(packages, version):
    """dpkg's record of a machine that has `packages` and all that they depend on."""
    records = [output("dpkg-deb", "--field", package) for package in packages]
    if version:
        records = [text.replace(field(packages[0], "Version"), version) for text in records]
    needed = {need.split()[0] for deb in packages for need in field(deb, "Depends").split(",")}
    records += [f"Package: {name}\nVersion: 999\nArchitecture: amd64\n" for name in needed]
    return "".join(f"{text}Status: install ok installed\n\n" for text in records)


def upgraded_by_apt(folder, status):
    """The packages that `apt install ./dist/*.deb` would upgrade on a machine with `status`."""
    apt = CACHE / "debian-apt/usr"
    (folder / "status").write_text(status)
    (folder / "apt.conf").write_text(f"""
        Dir "{folder}";
        Dir::State::status "{folder}/status";
        Dir::Bin::Methods "{apt}/lib/apt/methods";
    """)
    for name in ("etc/apt/apt.conf.d", "var/lib/apt/lists", "var/cache/apt/archives/partial"):
        (folder / name).mkdir(parents=True)
    variables = {
        "APT_CONFIG": str(folder / "apt.conf"),
        "LD_LIBRARY_PATH": f"/usr/lib/x86_64-linux-gnu:{apt}/lib/x86_64-linux-gnu",
    }
    plan = output(apt / "bin/apt-get", "--simulate", "install", *LATER, env=os.environ | variables)
    assert "DOWNGRADED" not in plan
    return sorted(re.findall(r"^Inst (\S+) \[", plan, re.M))


@pytest.mark.parametrize("version", [None, "0.1.0"], ids=["earlier build", "first release"])
def test_apt_upgrades_both_packages(tmp_path, version):
    assert upgraded_by_apt(tmp_path, dpkg_status(EARLIER, version)) == NAMES


def test_apt_leaves_the_same_build_alone(tmp_path):
    """Otherwise the test above could pass because apt reinstalls whatever it is given."""
    assert upgraded_by_apt(tmp_path, dpkg_status(LATER, None)) == []


def test_dist_holds_one_build_which_has_the_commands_version():
    packages = {field(package, "Package"): package for package in LATER}
    assert len(LATER) == 2 and sorted(packages) == NAMES
    (version,) = {field(package, "Version") for package in LATER}
    release = output(UNPACKED / "bin/pmccount", "--version").split()[1]
    assert re.fullmatch(re.escape(release) + r"\+\d{8}\.\d{6}", version)
    assert f"pmccount-dkms (= {version})" in field(packages["pmccount"], "Recommends")
    assert f"\n## {release}\n" in (UNPACKED / "share/doc/pmccount/CHANGELOG.md").read_text()


def test_the_packages_hold_the_files_that_go_with_the_command():
    files = {str(path.relative_to(UNPACKED)) for path in UNPACKED.rglob("*") if path.is_file()}
    assert files > {
        "include/pmccount/region.h",
        "lib/systemd/system/pmccount-serve.service",
        "lib/sysusers.d/pmccount.conf",
        "lib/udev/rules.d/70-pmccount.rules",
        "libexec/pmccount/perf",
        "share/doc/pmccount/copyright",
        "share/doc/pmccount-dkms/copyright",
        "share/pmccount/deploy/rules.yml",
    }


def test_the_modules_source_is_whole_and_its_scripts_run_outside_the_checkout():
    source = UNPACKED / "share/pmccount-dkms"
    wanted = [*CHECKOUT.glob("src/**/*.[ch]"), *CHECKOUT.glob("src/**/*.rs"), CHECKOUT / "Kbuild"]
    names = [path.relative_to(CHECKOUT) for path in wanted if "_generated" not in path.name]
    assert [name for name in names if not (source / name).exists()] == []
    output(source / "scripts/kernel-tree", "--check", f"/usr/src/linux-headers-{KERNELS[0]}-amd64")
    usage = subprocess.run([source / "scripts/dkms"], capture_output=True, text=True)
    assert "usage: scripts/dkms" in usage.stderr


def test_the_manual_pages_render_and_the_completions_complete():
    page = output("zcat", UNPACKED / "share/man/man1/pmccount-stat.1.gz")
    rendered = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou"], input=page, capture_output=True, text=True
    )
    assert "--per-thread" in rendered.stdout and rendered.stderr == ""
    script = f". {UNPACKED}/share/bash-completion/completions/pmccount; COMP_CWORD=1"
    script += "; COMP_WORDS=(pmccount s); _pmccount pmccount s pmccount; echo ${COMPREPLY[*]}"
    assert output("bash", "-c", script) == "stat serve selftest\n"
    assert (UNPACKED / "share/zsh/vendor-completions/_pmccount").exists()
    assert (UNPACKED / "share/doc/pmccount/docs/recipes.md").exists()


def test_make_install_and_uninstall_follow_destdir_and_prefix(tmp_path):
    source, staged = tmp_path / "source", tmp_path / "a stage"
    shutil.copytree(PACKAGES / "source", source)
    for name in ("pmccount.ko", "Module.symvers"):
        shutil.copy(CACHE / "module-amd64" / name, source)

    def files_after(goal):
        output("make", goal, f"DESTDIR={staged}", "PREFIX=/opt", cwd=source)
        return {str(path.relative_to(staged)) for path in staged.rglob("*") if path.is_file()}

    assert files_after("install") > {
        f"lib/modules/{KERNELS[0]}-amd64/updates/pmccount.ko",
        "opt/bin/pmccount",
        "opt/include/pmccount/pmccount.h",
        "opt/include/pmccount/region.h",
        "opt/lib/udev/rules.d/70-pmccount.rules",
        "opt/lib/systemd/system/pmccount-serve.service",
        "opt/libexec/pmccount/perf",
        "opt/share/man/man1/pmccount.1",
        "opt/share/fish/vendor_completions.d/pmccount.fish",
    }
    assert files_after("uninstall") == set()
