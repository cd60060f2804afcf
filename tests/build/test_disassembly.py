"""What the switch path can reach, and how much stack the module takes, from its disassembly."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

TOOLS = {
    "arm64": ("arm64", "aarch64-linux-gnu"),
    "intel": ("amd64", "x86_64-linux-gnu"),
    "armv7": ("armhf", "arm-linux-gnueabihf"),
}
# All that the path may use of the kernel: the clock, the irq_work that unparks a CPU, the load
# in a `SetOnce`, and what compilers call by themselves.
ALLOWED = re.compile(
    r"sched_clock|irq_work_queue|mem(cpy|set)|__aeabi_(mem(cpy|set|clr)\d?|llsl|llsr)|__fentry__"
    r"|__x86_(return_thunk|indirect_thunk_\w+)|__gnu_mcount_nc|__stack_chk_fail"
    r"|rust_helper_atomic_read_acquire"
)
BRANCH = re.compile(r"\s(?:bl?x?(?:\.?[a-z]{2})?|[ct]bn?z|call|j[a-z]+)\s.*<([^>+]+)")
RELOCATION = re.compile(
    r"R_(?:AARCH64_(?:CALL|JUMP)26|ARM_(?:CALL|JUMP24)|X86_64_PLT32)\s+([^\s+-]+)([+-]0x\w+)?"
)
GROWTH = re.compile(
    r"\ssub\s+(?:sp, sp, #(?P<arm>\w+)(?P<pages>, lsl #12)?|\$(?P<x86>\w+),%rsp)"
    r"|\[sp, #-(?P<pair>\d+)\]!|\spush\s+(?P<pushed>.*)"
)


def growth(line, cpu):
    """The bytes by which an instruction lowers the stack pointer."""
    if not (match := GROWTH.search(line)):
        return 0
    if match["pushed"]:
        return len(match["pushed"].split(",")) * (4 if cpu == "armv7" else 8)
    return int(match["arm"] or match["x86"] or match["pair"], 0) << (12 if match["pages"] else 0)


@functools.cache
def disassemble(cpu):
    """What each function calls, and the size of its frame."""
    arch, triple = TOOLS[cpu]
    module = Path(os.environ["PMCCOUNT_CACHE"]) / f"module-{arch}/pmccount.ko"
    listing = subprocess.check_output(
        [f"{triple}-objdump", "-dr", "--no-show-raw-insn", module], text=True
    )
    graph, starts, calls, section, pending = {}, {}, set(), None, None
    frames, function = {}, None
    for line in listing.splitlines():
        frames[function] = frames.get(function, 0) + growth(line, cpu)
        if match := RELOCATION.search(line):
            # The instruction above had no target yet, only a placeholder.
            pending = match[1]
            if pending.startswith("."):
                pending = (pending, int(match[2] or "0", 16) + (4 if cpu == "intel" else 0))
            continue
        if pending:
            calls.add(pending)
        pending = None
        if match := re.match(r"Disassembly of section (\S+):", line):
            section = match[1]
        elif match := re.match(r"([0-9a-f]+) <(.+)>:", line):
            function = match[2]
            calls = graph.setdefault(function, set())
            starts[section, int(match[1], 16)] = match[2]
        elif match := BRANCH.search(line):
            pending = match[1]

    def named(callee):
        if isinstance(callee, str):
            return callee
        return starts[max(start for start in starts if start[0] == callee[0] and start <= callee)]

    return {caller: set(map(named, callees)) for caller, callees in graph.items()}, frames


def reachable(graph, roots):
    seen, todo = set(), list(roots)
    while todo:
        if (name := todo.pop()) not in seen:
            seen.add(name)
            todo += graph.get(name, ())
    return seen


def pytest_generate_tests(metafunc):
    chosen = ["intel" if cpu == "amd" else cpu for cpu in metafunc.config.getoption("cpu") or TOOLS]
    metafunc.parametrize("cpu", sorted(set(chosen)))


@pytest.fixture
def graph(cpu):
    return disassemble(cpu)[0]


def hooks(graph, name):
    return [
        symbol for symbol in graph if re.match(rf"_R.*10tracepoint{len(name)}{name}[A-Z]", symbol)
    ]


def outside(graph, roots):
    return {
        name
        for name in reachable(graph, roots)
        if name not in graph and not ALLOWED.fullmatch(name)
    }


def test_a_switch_reaches_no_panic_allocator_or_lock(graph):
    # There is a hook for each mode, with and without the split by kind of core.
    assert len(hooks(graph, "switch")) == 4
    assert outside(graph, hooks(graph, "switch")) == set()


def test_the_fast_path_calls_nothing_but_the_slow_paths(graph):
    def callees(caller):
        return {name for name in graph[caller] - {caller} if not ALLOWED.fullmatch(name)}

    for hook in hooks(graph, "switch"):
        quick = {name for name in callees(hook) if re.search("9end_slice|11begin_slice", name)}
        assert all("16finish_after_nmi" in name for caller in quick for name in callees(caller))
        assert all(
            re.search("switch_for_all|leave_untracked|switch_slowly|12charge_slice", name)
            for name in callees(hook) - quick
        )


def test_only_the_slow_path_queues_an_irq_work(graph):
    # The other caller is the handler of the IPI that a move to another cgroup sends.
    callers = {name for name in graph if "irq_work_queue" in graph[name]} - {"queue_remote_call"}
    assert callers and all("unpark_and_queue_work" in name for name in callers)


def test_the_same_search_does_find_them_from_the_fork_hook(graph):
    found = " ".join(outside(graph, hooks(graph, "fork")))
    assert "spin_lock" in found and "alloc" in found and "panic" in found


def test_no_chain_of_calls_takes_more_than_its_share_of_a_kernel_stack(cpu):
    graph, frames = disassemble(cpu)
    deepest = {}

    def descend(name):
        if name in graph and name not in deepest:
            deepest[name] = (0, [])
            depth, chain = max(map(descend, graph[name] - {name}), default=(0, []))
            deepest[name] = (depth + frames[name], [(frames[name], name), *chain])
        return deepest.get(name, (0, []))

    # Half of ARMv7's 8 KiB, and a third of the others' 16.
    depth, chain = max(map(descend, graph))
    assert 1000 < depth <= (8192 // 2 if cpu == "armv7" else 16384 // 3), chain


def test_no_symbol_is_too_long_for_a_backtrace(cpu):
    """Linux's KSYM_NAME_LEN is 512, with the NUL."""
    assert 100 < max(map(len, disassemble(cpu)[0])) < 512
