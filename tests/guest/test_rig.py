"""The checks that all the other tests rely on can fail."""

import shutil
import subprocess
import sys

import pytest
from machine import HERE, TROUBLE, without_failed_stacks


@pytest.mark.parametrize(
    "mark, is_right",
    [
        ('on("intel/v2:raw", "arm64")', True),
        ('on("intl")', False),
        ('on("arm64/v2")', False),
        ('short_on("intel:rwa")', False),
        ('mode("share")', False),
        ('kernel("degub")', False),
        ('shrot_on("intel")', False),
    ],
)
def test_a_mistyped_mark_is_an_error(tmp_path, mark, is_right):
    # Copies of both conftest.py files, around one test.
    shutil.copy(HERE.parent / "conftest.py", tmp_path)
    folder = tmp_path / "guest"
    folder.mkdir()
    shutil.copy(HERE / "conftest.py", folder)
    test = folder / "test_marked.py"
    test.write_text(f"import pytest\n@pytest.mark.{mark}\ndef test_it(guest): pass\n")
    command = [sys.executable, "-m", "pytest", "--collect-only", "--rootdir", tmp_path]
    command += ["--confcutdir", tmp_path, test]
    # Python finds guest.py and machine.py in its current folder.
    outcome = subprocess.run([*command, "-p", "no:cacheprovider"], cwd=HERE, capture_output=True)
    assert outcome.returncode == (0 if is_right else pytest.ExitCode.INTERRUPTED), outcome.stdout


FORK = ["copy_process+0x1a2/0x7000", "kernel_clone+0xfc/0x900"]
OURS = "_RNvNtCs_8pmccount7tracker6follow+0x44/0x90 [pmccount]"


@pytest.mark.parametrize(
    "callers, is_excused",
    [
        (["dup_task_struct+0x3e/0x800", *FORK], True),
        ([f"? {OURS}", *FORK], True),
        ([OURS, *FORK], False),
        ([OURS, "vfs_write+0x10/0x20"], False),
        (["load_module+0x10/0x20"], False),
    ],
)
def test_only_a_failed_vmalloc_of_a_forks_stack_is_excused(callers, is_excused):
    def report(callers):
        lines = ["starve: vmalloc error: size 32768, vm_struct allocation failed"]
        lines += ["CPU: 0 UID: 0 PID: 80 Comm: starve", "Call Trace:", " warn_alloc+0x24/0x30"]
        lines += [f" {frame}" for frame in ["__vmalloc_node_noprof+0xa/0xf0", *callers]]
        return "".join(f"[   12.345678] {line}\n" for line in lines)

    # The excused report that follows must not lend this one its frames.
    log = report(callers) + report(FORK)
    assert (TROUBLE.search(without_failed_stacks(log)) is None) == is_excused


@pytest.mark.on("amd")
@pytest.mark.mode("raw")
@pytest.mark.kernel("")
@pytest.mark.last
def test_a_kernel_warning_stops_the_guest(guest):
    log = guest.sh("echo 'WARNING: only a test' >/dev/kmsg; dmesg")
    with pytest.raises(AssertionError, match="reported trouble"):
        guest.machine.check_log(log)
    assert not guest.machine.alive
