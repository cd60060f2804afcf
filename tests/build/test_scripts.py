"""Plain `make`, and scripts/vm, as a user meets them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
HEADERS = Path(f"/usr/src/linux-headers-{Path('/etc/guest-kernels').read_text().split()[0]}-arm64")
PMU = "sys/bus/event_source/devices/cpu"
pytestmark = pytest.mark.xdist_group("scripts")


def run(*command, **variables):
    return subprocess.run(
        command,
        cwd=CHECKOUT,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.fixture
def vm(pytestconfig):
    cpu = (pytestconfig.getoption("cpu") or ["arm64"])[-1]
    return lambda *arguments: run("scripts/vm", "--cpu", cpu, *arguments)


def headers_with(folder, old, new):
    """Enough of Debian's headers for the checks, with one change to the configuration."""
    shutil.copytree(HEADERS / "include/generated", folder / "include/generated")
    config = (HEADERS / ".config").read_text()
    assert old in config
    (folder / ".config").write_text(config.replace(old, new))
    return f"KDIR={folder}"


def recipe(*arguments):
    """The commands that make would run. MAKE=true keeps it from building the module even so."""
    return run("make", "--dry-run", "--no-print-directory", "MAKE=true", *arguments).stdout


def test_make_help_lists_every_target_and_each_uses_the_variables_that_it_names():
    listed = dict(line.split(None, 1) for line in run("make", "-s", "help").stdout.splitlines())
    assert list(listed) == re.findall(r"^([a-z-]+):", (CHECKOUT / "Makefile").read_text(), re.M)
    for target, description in listed.items():
        # A name with a value after it, such as DKMS=1, may be a switch.
        for name in re.findall(r"([A-Z]+)=(?!\d)", description):
            assert "/given" in recipe(target, f"{name}=/given"), (target, name)


def test_plain_make_builds_the_module_and_the_prefix_is_usr_local():
    assert recipe() == recipe("modules") != ""
    assert "/usr/local" in recipe("uninstall")


def test_make_says_when_there_are_no_headers(tmp_path):
    outcome = run("make", f"KDIR={tmp_path}")
    assert outcome.returncode != 0 and "apt install linux-headers-" in outcome.stderr


def test_make_says_when_the_kernel_has_no_rust(tmp_path):
    outcome = run("make", headers_with(tmp_path, "CONFIG_RUST=y\n", ""))
    assert outcome.returncode != 0 and "built without CONFIG_RUST" in outcome.stderr


@pytest.mark.parametrize(
    "release, words",
    [
        ("6.12.4-amd64", "older than Linux 6.18"),
        ("6.9-rc2", "older than Linux 6.18"),
        ("7.100.0", "newer than any"),
    ],
)
def test_make_says_at_once_when_the_kernel_is_of_another_series(tmp_path, release, words):
    kdir = headers_with(tmp_path, "", "")
    (tmp_path / "include/generated/utsrelease.h").write_text(f'#define UTS_RELEASE "{release}"\n')
    outcome = run("make", kdir, KSRC="/no/such/source")
    assert f"kernel {release} is {words}" in outcome.stderr
    assert ("KSRC=" in outcome.stderr) == ("newer" in words)


def test_make_names_the_compiler_that_the_kernel_needs(tmp_path):
    outcome = run("make", headers_with(tmp_path, 'TEXT="rustc 1.', 'TEXT="rustc 7.'))
    assert outcome.returncode != 0 and "install your distribution's rustc 7." in outcome.stderr


def test_make_says_when_it_cannot_find_the_source_for_the_metadata():
    outcome = run("make", f"KDIR={HEADERS}", KSRC="/no/such/source")
    assert outcome.returncode != 0 and "KSRC=/no/such/source does not exist" in outcome.stderr


def test_vm_gives_the_commands_output_and_status_alone(vm, tmp_path):
    (tmp_path / "a file").write_bytes(b"one\ttwo\n")
    script = (
        "cat 'a file'; ls pmccount.ko; nproc; grep -o hello=1 /proc/cmdline; echo oh >&2; exit 7"
    )
    outcome = vm("--smp", "2", "--append", "hello=1", "--copy", tmp_path / "a file", "--", script)
    assert (outcome.returncode, outcome.stdout) == (7, "one\ttwo\npmccount.ko\n2\nhello=1\n")
    assert outcome.stderr.endswith("oh\n")


def test_vm_fails_and_prints_the_log_after_a_kernel_warning(vm):
    outcome = vm("--", "echo 'WARNING: made up' >/dev/kmsg")
    assert outcome.returncode == 125 and "WARNING: made up" in outcome.stderr


def test_vm_fails_after_a_time_out(vm):
    assert vm("--timeout", "1", "--", "sleep 1000").returncode == 124


@pytest.mark.parametrize(
    "arguments",
    [("--cpu", "mips"), ("--smp", "0"), ("--model", "z80"), ("--copy", "/no/file"), ("--fast",)],
)
def test_vm_names_a_bad_option(vm, arguments):
    outcome = vm(*arguments, "--", "true")
    assert outcome.returncode == 1 and arguments[-1] in outcome.stderr


def test_vm_takes_a_value_after_an_equals_sign_and_its_default_cpu_is_arm64():
    assert "no model 'z80' of arm64" in run("scripts/vm", "--model=z80").stderr


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_vms_help_describes_every_option(flag):
    options = set(re.findall(r"^\t+(--[a-z-]+)\)", (CHECKOUT / "scripts/vm").read_text(), re.M))
    outcome = run("scripts/vm", flag)
    assert outcome.returncode == 0 and "--cpu" in options
    assert options - set(outcome.stdout.split()) == set()


@pytest.mark.parametrize(
    "script, totals, status",
    [
        ("suite one echo 'test result: ok. 3 passed; 0 failed'; check two true", (4, 0), 0),
        ("suite one echo 'test result: ok. 0 passed; 0 failed'; check two true", (1, 1), 1),
        ("suite one echo '5 skipped in 0.1s'", (0, 1), 1),
        ("suite one sh -c 'echo 2 failed, 7 passed, 1 error in 0.1s; exit 1'", (7, 3), 1),
        ("suite one sh -c 'echo 7 passed in 0.1s; exit 3'", (7, 1), 1),
        ("fails_midway() { false; true; }; check one fails_midway", (0, 1), 1),
        ("true", (0, 0), 1),
    ],
)
def test_a_run_passes_only_if_each_suite_ran_tests_and_none_failed(script, totals, status):
    outcome = run(
        "bash", "-c", f". scripts/lib/common.sh; . tests/rig/tally.sh; {script}; conclude"
    )
    assert outcome.stdout.splitlines()[-1] == "{} passed, {} failed".format(*totals)
    assert outcome.returncode == status


def test_a_step_that_was_interrupted_runs_again_and_a_finished_one_does_not(tmp_path):
    def step(work):
        script = (
            f". scripts/lib/common.sh; open_cache; work() {{ {work}; }}; step one key title work"
        )
        run("setsid", "--wait", "bash", "-c", script, PMCCOUNT_CACHE=str(tmp_path))

    step(f"echo a >>{tmp_path}/runs; kill -KILL 0")
    step(f"echo b >>{tmp_path}/runs")
    step(f"echo c >>{tmp_path}/runs")
    assert (tmp_path / "runs").read_text() == "a\nb\n"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([], "no /dev/kvm"),
        (["dev/kvm"], "no PMU;"),
        (["dev/kvm", PMU, "sys/module/kvm/parameters/enable_pmu"], "KVM gives its guests no PMU"),
        (["dev/kvm", PMU], ""),
    ],
)
def test_the_hosts_own_cpu_needs_kvm_and_a_pmu(tmp_path, files, words):
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("N\n")
    script = f"die() {{ echo $1; exit 1; }}; . tests/rig/machines/x86.sh; check_host {tmp_path}"
    outcome = run("bash", "-c", script)
    assert outcome.returncode == bool(words) and words in outcome.stdout
