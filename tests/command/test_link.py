"""Which lines the link called perf counts, and which it hands to the real perf."""

import os
import pty
import shlex

import pytest
from scenes import CAVEATS, make_pmus, objects

# It stands for the real perf, and shows its arguments.
REAL_PERF = """#!/bin/sh
[ "$*" != --version ] || { echo "perf version ${VERSION:-7.3.8}"; exit; }
printf '%s\\n' "$@"; exit 42
"""
E = "-e cycles"


@pytest.fixture
def perf(pmccount, tmp_path):
    """A function that runs a line through the link. The real perf is further on in PATH."""
    (tmp_path / "bin/perf").symlink_to("pmccount")
    (tmp_path / "real").mkdir()
    (tmp_path / "real/perf").write_text(REAL_PERF)
    (tmp_path / "real/perf").chmod(0o755)

    def run(arguments, before="", **scene):
        return pmccount(arguments, f"PATH=$PATH:$PWD/real {before}", "perf", **scene)

    return run


@pytest.mark.parametrize(
    ("arguments", "scene"),
    [
        ("stat", {}),
        ("stat -dd", {}),
        ("stat -M IPC", {}),
        ("stat --metric-only", {}),
        ("stat --cputype core", {}),
        ("stat --percore-show-thread", {}),
        (f"stat {E} --an-option-of-the-future 'a b'", {}),
        (f"stat {E} record", {}),
        (f"stat {E} rep", {}),
        (f"stat {E} -r 0", {}),
        (f"stat {E} -n", {}),
        (f"stat {E} -p 1 -p 2", {}),
        (f"stat {E} -x, -j", {}),
        (f"stat {E} -p 4194303", {}),
        (f"stat {E} no-such-program", {}),
        (f"stat {E} -o no/folder", {}),
        ("stat -e r1,r2,r3,r4", {}),
        ("stat -e r1,r2,r3,r4,r5,r6,r7,r8,r9", {"counters": 12}),
        ("stat -e cycles,r6", {"unsupported": ["r6"]}),
        ("stat -e cycels", {}),
        ("stat -e msr/tsc/", {}),
        ("stat -e cycles:H", {}),
        ("stat -e cycles:pp", {}),
        ("stat -e faults:u", {}),
        ("stat -e cgroup-switches", {}),
        (f"stat {E}", {"error": "there is no module"}),
        (f"stat {E} -p 1", {"is_unprivileged": True}),
        ("record -e cycles", {}),
        ("--no-pager list", {}),
    ],
)
def test_a_line_goes_to_perf_unchanged_before_anything_is_run(perf, tmp_path, arguments, scene):
    (tmp_path / "old").write_text("old\n")
    first, _, rest = arguments.partition(" ")
    line = f"{first} --pre 'touch ran' -o old {rest} touch ran"
    outcome = perf(line, **scene)
    assert (outcome.returncode, outcome.stderr) == (42, "")
    assert outcome.stdout.splitlines() == shlex.split(line)
    assert not (tmp_path / "ran").exists() and (tmp_path / "old").read_text() == "old\n"


def test_a_line_that_can_be_counted_exactly_is(perf):
    outcome = perf("stat -x, -e r1,r2,r3,r1,cs,task-clock true")
    figures = [line.split(",")[0] for line in outcome.stderr.splitlines()]
    assert (outcome.returncode, figures) == (0, ["1000"] * 4 + ["1", "1.00"])


def test_it_goes_to_a_perf_that_would_print_more_lines_or_ratios(perf, tmp_path):
    def status(before="", **pmus):
        devices = make_pmus(tmp_path / "-".join(pmus), **pmus)
        return perf(f"stat {E} true", before, devices=devices).returncode

    assert status(cpu={}, msr={"tsc": "event=0"}) == status("VERSION=6.19.1", cpu={}) == 0
    assert status(cpu_core={}, cpu_atom={}) == status(cpu={}, dsu={"cycles": "event=1"}) == 42
    assert status("VERSION=6.18.g12ab", cpu={}) == 42


def test_it_says_so_only_with_v_or_on_a_terminal(perf):
    said = "pmccount: perf itself counts this: "
    for line in ("-v -e faults true", "-M IPC -v true", f"-vv {E} --topdown true"):
        assert perf(f"stat {line}").stderr.startswith(said), line
    for line in ("-e faults grep -v x", "--metric-only grep -v x", "-M IPC -- grep -v x"):
        assert perf(f"stat {line}").stderr == "", line
    terminal, other_end = pty.openpty()
    perf(f"stat -M IPC true 2>/proc/{os.getpid()}/fd/{other_end}")
    assert os.read(terminal, 200).decode().startswith(said)


def test_with_no_real_perf_it_fails_and_runs_nothing(pmccount, tmp_path):
    outcome = pmccount("perf stat -e r1,r2,r3,r4,r5 touch ran")
    assert outcome.returncode == 125 and "needs perf itself" in outcome.stderr
    assert "not counted" not in outcome.stderr and not (tmp_path / "ran").exists()
    assert pmccount(f"perf stat {E} true").returncode == 0


def test_a_gap_that_shows_only_afterwards_is_no_success(perf):
    for totals in ("valid no", "clock -"):
        outcome = perf("stat -e cycles,task-clock true", totals=totals)
        assert outcome.returncode == 125 and "<not counted>" in outcome.stderr


def test_an_option_that_perf_lacks_keeps_the_line_here(perf):
    outcome = perf("stat -x, --passes -e r1,r2,r3,r4,r5 true")
    assert outcome.returncode == 0 and outcome.stderr.startswith("1000,,r1,")


def test_a_caveat_adds_no_line_to_perfs_columns(perf):
    _, scene, words = CAVEATS["children-running"]
    assert perf(f"stat -x, {E} true", **scene).stderr == "1000,,cycles,1000000,100.00,,\n"
    assert words in perf(f"stat -x, -o out {E} true", **scene).stderr
    assert words in perf(f"stat {E} true", **scene).stderr
    (line,) = objects(perf(f"stat -j {E} true", **scene).stderr)
    assert line["caveats"] == ["children-running"]


def test_the_exit_status_of_several_runs_is_the_last_ones(perf):
    assert perf(f"stat {E} -r 2 sh -c '[ -e ran ] || {{ touch ran; exit 3; }}'").returncode == 0


def test_runs_stop_at_a_crash_as_perfs_do(perf, tmp_path):
    script = "echo >>runs; [ $(wc -l <runs) != 2 ] || kill -SEGV $$"
    outcome = perf(f"stat -x, {E} -r 4 sh -c '{script}'")
    assert (outcome.returncode, (tmp_path / "runs").read_text()) == (139, "\n\n")


def test_a_line_goes_to_a_perf_whose_stat_is_configured(perf, tmp_path):
    (tmp_path / "colours").write_text("[colors]\n\ttop = red\n")
    (tmp_path / ".perfconfig").write_text("[stat]\n\tno-csv-summary = true\n")
    settings = {"HOME=$PWD": 42, "PERF_CONFIG=.perfconfig": 42, "PERF_CONFIG=colours": 0}
    assert {key: perf(f"stat {E} true", key).returncode for key in settings} == settings


def test_a_gap_has_its_reason_in_a_line_that_perf_would_refuse(perf):
    assert "\n# no-counter: " in perf("stat -x, --mode shared -d true").stderr
