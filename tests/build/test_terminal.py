"""The command on a real terminal: tmux, with the shell of scripts/vm in it."""

import re
import subprocess
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("terminal")
# Seconds to wait for the screen. It only ends a test whose guest has hung, and times nothing.
TIMEOUT = 300


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-S", self.socket, *arguments]
        return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[2])

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, command):
        self.press(f"clear; {command}", "Enter")

    def wait_for(self, pattern, *options):
        deadline = time.monotonic() + TIMEOUT
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p", *options)):
            assert time.monotonic() < deadline, f"no {pattern!r} on:\n{screen}"
            time.sleep(0.1)
        return screen


@pytest.fixture(scope="module")
def terminal(tmp_path_factory, pytestconfig):
    cpu = (pytestconfig.getoption("cpu") or ["arm64"])[-1]
    terminal = Terminal(tmp_path_factory.mktemp("tmux") / "socket")
    terminal.tmux("new-session", "-d", "-x", "80", "-y", "24", f"scripts/vm --cpu {cpu}")
    try:
        terminal.wait_for(r"~ #")
        terminal.enter("stty rows 24 cols 80; export TERM=screen; echo re''ady")
        terminal.wait_for("ready")
        yield terminal
    finally:
        terminal.tmux("kill-server")


def test_top_sorts_at_a_key_and_gives_the_terminal_back(terminal):
    hostile = r"/tmp/$(printf 'z\033[2J')"
    terminal.enter(f"ln -s $(which nap) {hostile}; known 4000000000 & {hostile} 999999 1000 1 &")
    terminal.enter("echo be''fore; pmccount top -d 0.2; echo status $?; killall known; kill $!")
    first = r"ended .*\n.* "
    terminal.wait_for(rf"\*CYCLES(.*\n)+ *{first}known\n")
    terminal.press("n", "n")
    terminal.wait_for(rf"\^NAME(.*\n)+ *{first}z\\x1b\[2J\n")
    terminal.press("q")
    assert "before" in terminal.wait_for("status 0")


def test_top_tells_workloads_apart_and_shows_the_processes_of_one(terminal, pytestconfig):
    if (pytestconfig.getoption("cpu") or [""])[-1] == "armv7":
        pytest.skip("that guest has no cgroups")
    # The two names differ only in their middles.
    unit = f"/sys/fs/cgroup/{'long-' * 8}$1{'-long' * 8}.service"
    terminal.enter(f'run() {{ mkdir {unit}; sh -c "echo 0 >{unit}/cgroup.procs; exec $2" & }}')
    terminal.enter("run one 'known 4000000000'; run two 'nap 999999 1000 1'")
    terminal.enter("pmccount top --by workload -d 0.3; killall known nap; echo ov''er")
    terminal.wait_for(r"CPU% +WAIT%(.*\n)+ *([5-9]|10)\d\.\d .*one-long.*\n(.*\n)*.*two-long")
    terminal.press("/", "T", "w", "o", "Enter")
    terminal.wait_for(r"\(idle\)\n.*long\.service\n\n(.*\n)+.*filter: Two")
    terminal.press("Enter")
    terminal.wait_for(r"PID.*\n +total .*\n.* nap\n\n")
    terminal.press("?")
    terminal.wait_for("Press any key")
    terminal.press("x", "Escape")
    terminal.wait_for("filter: Two")
    terminal.press("q")
    terminal.wait_for("over")


def test_colour_is_used_unless_no_color_is_set(terminal):
    for setting, is_coloured in (("", True), ("NO_COLOR=1", False)):
        terminal.enter(f"{setting} pmccount doctor; echo do''ne {is_coloured}")
        assert ("\x1b[32mok" in terminal.wait_for(f"done {is_coloured}", "-e")) == is_coloured


def test_repeats_show_a_bar_and_ctrl_c_ends_them_with_a_report(terminal):
    terminal.enter("pmccount stat -e cycles -r 1000 sleep 0.1; echo status $?")
    terminal.wait_for(r"[2-9]/1000 runs")
    terminal.press("C-c")
    assert re.search(r"\(\d+ runs\)", terminal.wait_for("seconds time elapsed"))
