"""Runs the whole command on this machine, with a fake in place of the module.

tools/cli/examples/pmccount-fake.rs says what a test can tell the fake. It has four counters, and by
default every event counts 1,000.
"""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(os.environ["PMCCOUNT_CACHE"]) / "pmccount-fake"


@pytest.fixture
def pmccount(tmp_path):
    """A function that runs a line of arguments in an empty folder, where `bin` is first on PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pmccount").symlink_to(PROGRAM)

    def run(arguments, before="", program="pmccount", **scene):
        environment = os.environ | {
            "PMCCOUNT_FAKE": json.dumps(scene),
            "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        }
        return subprocess.run(
            ["sh", "-c", f"{before} {shlex.quote(program)} {arguments}"],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    return run
