"""Imports run one way, between the module's layers and inside every folder."""

import graphlib
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
ROOTS = ("mod", "main", "lib", "pmccount")


def expand(tree, prefix=()):
    """The paths in a `use` tree, which is given as a list of tokens and is consumed."""
    path = list(prefix)
    while tree and tree[0] not in ",}":
        token = tree.pop(0)
        if token == "{":
            paths = []
            while tree[0] != "}":
                paths += expand(tree, path)
                del tree[: tree[0] == ","]
            tree.pop(0)
            return paths
        path.append(token)
    return [path]


def imports(root):
    """For each module of a crate, the modules that it declares or names, but for its unit tests."""
    files = {}
    for file in set(root.rglob("*.rs")) - set(root.rglob("tests.rs")):
        parts = file.relative_to(root).with_suffix("").parts
        files[parts[:-1] if parts[-1] in ROOTS else parts] = file
    for module, file in files.items():
        code = re.sub(r"//.*", "", file.read_text()).partition("#[cfg(test)]\nmod ")[0]
        named = {other for other in files if other and other[:-1] == module}
        for start in re.finditer(r"(?<!\(in )\b(crate|super)::", code):
            rest = code[start.end() :]
            text = (
                rest.partition(";")[0]
                if re.match(r"[\w:]*{", rest)
                else re.match(r"[\w:]*", rest)[0]
            )
            base = () if start[1] == "crate" else module[:-1]
            for path in expand(re.findall(r"[{},]|\w+", text), base):
                while "super" in path:
                    del path[path.index("super") - 1 : path.index("super") + 1]
                lengths = range(len(path), -1, -1)
                named.add(next(tuple(path[:n]) for n in lengths if tuple(path[:n]) in files))
        yield module, named - {module, ()}


@pytest.mark.parametrize(
    "root", ["src", *(f"tools/{name}/src" for name in ("cli", "client", "probe-sites"))]
)
def test_no_files_import_each_other(root):
    graph = dict(imports(CHECKOUT / root))
    assert sum(map(len, graph.values())) > 1.5 * len(graph)
    graphlib.TopologicalSorter(graph).prepare()


def test_each_layer_imports_only_those_that_the_crate_lists_after_it():
    layers = re.findall(r"^//! - `(\w+)`", (CHECKOUT / "src/pmccount.rs").read_text(), re.M)
    graph = {module: named for module, named in imports(CHECKOUT / "src") if module}
    assert sorted(layers) == sorted({module[0] for module in graph})
    for module, named in graph.items():
        assert all(layers.index(other[0]) >= layers.index(module[0]) for other in named), module


def test_the_kernel_wrappers_know_nothing_of_refusals():
    assert not [
        file for file in (CHECKOUT / "src/os").glob("*.rs") if "Refusal" in file.read_text()
    ]


def test_each_safety_comment_states_a_fact():
    evasions = r"SAFETY: (By the (invariants?|function's requirements)|As above)\b"
    files = [*(CHECKOUT / "src").rglob("*.rs"), CHECKOUT / "include/pmccount.rs"]
    assert not [file.name for file in files if re.search(evasions, file.read_text())]
