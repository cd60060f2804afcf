"""The manual's links and its length."""

import re
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FILES = subprocess.check_output(["git", "ls-files"], cwd=CHECKOUT, text=True).splitlines()
PAGES = [name for name in FILES if name.endswith(".md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """The names that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_somewhere(name):
    page, broken = CHECKOUT / name, []
    for link in re.findall(r"\]\((?!https://)([^)]*)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(link)
    assert broken == []


def test_every_page_that_the_code_mentions_is_there():
    search = ["git", "grep", "-Io", "-E", r"docs/[a-z0-9/-]+\.md", "--", ":!*.md"]
    mentions = subprocess.check_output(search, cwd=CHECKOUT, text=True).splitlines()
    assert mentions
    assert [line for line in mentions if line.partition(":")[2] not in PAGES] == []


def test_the_manual_is_short():
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
    assert sum(len(page.read_text().split()) for page in pages) <= 16_000
