"""Runs the commands of the README and of the recipes, as they are written there."""

import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.on("intel/skylake"), pytest.mark.mode("shared"), pytest.mark.not_on_debug]

CHECKOUT = Path(__file__).parents[2]
# What the manual leaves to its reader. `top` is given no terminal, and so no key to stop it.
SCENE = """
    mkdir -p $cgroups/system.slice/web.service
    inside $cgroups/system.slice/web.service sleep 1000 & pid=$!
    cd "$(mktemp -d)"; seq 2000 >input
    for name in app old new; do cp "$(which tiny)" $name; done
    sudo() { if [ "$2" = top ]; then "$@" -n 1; else "$@"; fi; }
    modprobe() { [ -e "/sys/module/$1" ]; }
"""


def blocks(page):
    """The page's blocks of shell, except the one that builds the guests and starts these tests."""
    found = re.findall(r"```sh\n(.*?)```", (CHECKOUT / page).read_text(), re.S)
    found = [block for block in found if not block.startswith("make ")]
    assert found
    return [pytest.param(block, id=f"{page}-{number}") for number, block in enumerate(found)]


@pytest.mark.parametrize("block", [*blocks("README.md"), *blocks("docs/recipes.md")])
def test_the_commands_work(loaded, block):
    outcome = loaded.run(f"{SCENE}\n{block}")
    assert outcome.status == 0, outcome
    assert re.search(r"[1-9]", outcome.out + outcome.err), outcome
