"""Turns the output of cases.sh into tables, results.json and a plot. Usage: report.py FOLDER"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NotRequired, TypedDict

TOOLS = {
    "raw": "pmccount, raw",
    "shared": "pmccount, shared",
    "perf": "perf stat",
    "bpf": "BPF counters, a stand-in",
}
SCENARIOS = {
    "one/1": "One tracked, 1 event",
    "one/4": "One tracked, 4 events",
    "both/1": "Both, as a family, 1 event",
    "both/4": "Both, as a family, 4 events",
    "neither/1": "Neither, 1 event",
    "neither/4": "Neither, 4 events",
    "one/1000": "One, and 1,000 more threads",
    "one/10000": "One, and 10,000 more threads",
    "one/log": "One, with the log on",
    "both/log": "Both, with the log on",
    "both/all": "Both, under `add all`",
    "both/irq": "The same with `irq=split`",
    "cgroups/2": "Between two of 2 cgroups, 2 events",
    "cgroups/1000": "Between two of 1,000 cgroups, 2 events",
    "idle": "Loaded and idle",
}
WORK = ("clock", "record")
OTHERS = {
    "fork": "Added to a fork and exit by `stat`",
    "fork/all": "The same under `add all`",
    "thread/all": "Added to a thread's life by `add all`, with the work that is put off",
    "thread/others": "Added to a thread's life by 400 targets on another process",
    "region/1": "A region's begin and end, or two reads of a perf group, 1 event",
    "region/4": "The same, 4 events",
    "rdpmc": "Two of perf's reads from user mode, 1 event",
    "read": "One read of `<pid>`",
    "api": "`pmccount_read_cpu`, one event",
    "api-floor": "The same call, to a bare register read",
    "api-event": "`pmccount_read_event`",
    "read-all/1000": "One read of `all`, 1,000 threads",
    "read-all/10000": "One read of `all`, 10,000 threads",
    "read-cgroups": "Reading `all.cgroups`, 1,000 cgroups and 10,000 threads",
    "read-cgroups/run": "The same, once every thread has counted something",
    "interval": "One interval of `stat --for-each-cgroup`, for the same",
    "descriptors/2": "Its descriptors, 2 cgroups",
    "descriptors/1000": "Its descriptors, 1,000 cgroups",
    "memory": "Bytes a thread, 4 events",
}
WAITERS = {"real-time": "A real-time thread", "fork": "An unrelated fork"}
OPERATIONS = {
    "nothing/pid": "Nothing",
    "add/pid": "`add PID`",
    "read/pid": "A read of `<pid>`",
    "read.threads/pid": "A read of `<pid>.threads`",
    "reset/pid": "`reset PID`",
    "remove/pid": "`remove PID`",
    "add/all": "`add all`",
    "read/all": "A read of `all`",
    "read.programs/all": "A read of `all.programs`",
    "read.cgroups/all": "A read of `all.cgroups`",
    "reset/all": "`reset all`",
    "remove/all": "`remove all`",
    "move/idle": "A move to another cgroup, with no target",
    "move/all": "The same under `add all`",
    "storm/idle": "16 threads starting threads, with no target",
    "storm/member": "The same, as a member with 48 targets",
}
LONGEST_WAIT_MS = 0.5
MEMORIES = ("`serve`", "The module, kmalloc", "The machine, vmalloc")

LEFT_ON = {"serve": "`serve`", "perf": "`perf stat --for-each-cgroup`", "bpf": "BPF counters"}
LOADS = {
    "redis-1": "A busy redis, with one client",
    "redis-50": "The same with 50 clients",
    "build": "A build of short processes",
}
SCRAPES = {
    "report": "gzipped, after every cgroup has run",
    "plain": "not gzipped",
    "idle": "not gzipped, and the cgroups idle",
}
# The arm64 guest takes 2 ns for an instruction, and so runs this many between two scrapes.
BETWEEN_SCRAPES = 15e9 / 2

# A case's cost and its PMU reads and writes, or a target's figure and its limit.
Figures = dict[str, float]


class Machine(TypedDict):
    """All that was measured on one machine, as results.json has it."""

    unit: str
    cases: dict[str, Figures]
    targets: dict[str, dict[str, Figures]]
    waits: NotRequired[dict[str, Figures]]
    start_up: NotRequired[Figures]
    churn: NotRequired[dict[str, Figures]]


def read_waits(path: Path) -> dict[str, Figures]:
    """The output of `waits`: for each waiter and operation, the longest wait in milliseconds."""
    waits: dict[str, Figures] = {waiter: {} for waiter in WAITERS}
    for waiter, operation, milliseconds in map(str.split, path.read_text().splitlines()):
        waits[waiter][operation] = float(milliseconds)
    return waits


def waits_table(machine: str, waits: dict[str, Figures]) -> str:
    def cell(waiter: str, operation: str) -> str:
        # A move and a storm keep others waiting by themselves, so only the addition counts.
        own = waits[waiter].get(operation.partition("/")[0] + "/idle", 0)
        wait = waits[waiter][operation]
        return f"{wait:.3f}" + (" **missed**" if wait - own > LONGEST_WAIT_MS else "")

    rows = [
        [title, *(cell(waiter, operation) for waiter in WAITERS)]
        for operation, title in OPERATIONS.items()
    ]
    heading = f"### {machine}, the longest wait in ms with 40,000 threads\n\n"
    return heading + table(["During", *WAITERS.values()], rows) + "\n"


def leaving_on_tables(path: Path) -> str:
    """The tables for the output of leaving-on.sh."""
    lines = map(str.split, path.read_text().splitlines())
    costs = {(tool, case): float(figure) for tool, case, figure in lines}

    def share(tool: str, load: str) -> str:
        added = costs[tool, load] / costs["none", load] - 1
        return f"{added + costs[tool, 'report'] / BETWEEN_SCRAPES:.2%}"

    shares = [[title, *(share(tool, load) for tool in LEFT_ON)] for load, title in LOADS.items()]
    reports = [
        [f"A scrape, {how}", f"{costs['serve', case]:,.0f}"] for case, how in SCRAPES.items()
    ]
    reports.append(["An interval of perf's", f"{costs['perf', 'report']:,.0f}"])
    first = table(["Instructions added to", *LEFT_ON.values()], shares)
    return f"### Leaving it on\n\n{first}\n" + table(["With 450 cgroups", "Instructions"], reports)


def read_boot(path: Path) -> tuple[dict[str, Figures], str]:
    """One boot's cases, and their unit."""
    lines = [line.split() for line in path.read_text().splitlines()]
    raw = {line[0]: [float(figure) for figure in line[1:4]] for line in lines if len(line) == 5}

    def case(figures: list[float]) -> Figures:
        rounded = (round(figure, 1) for figure in figures)
        return dict(zip(("cost", "pmu_reads", "pmu_writes"), rounded, strict=True))

    def turn(name: str) -> list[float]:
        pairs = zip(raw[f"{name}/1001"], raw[f"{name}/1"], strict=True)
        return [(many - one) / 1000 for many, one in pairs]

    cases = {}
    for name, figures in raw.items():
        tool, _, rest = name.partition("/")
        if tool not in TOOLS or rest in SCENARIOS | OTHERS:
            cases[name] = case(figures)
        elif rest.startswith("api") and rest.endswith("/1001"):
            name = name.removesuffix("/1001")
            pairs = zip(turn(name), turn(f"{tool}/loop"), strict=True)
            cases[name] = case([whole - loop for whole, loop in pairs])
    return cases, lines[0][-1]


def targets(cases: dict[str, Figures], mode: str) -> dict[str, Figures]:
    """Each target's figure and limit, where its cases ran."""

    def cost(name: str) -> float:
        return cases[name if name.startswith(("probe", "perf", "bpf")) else f"{mode}/{name}"][
            "cost"
        ]

    formulas: dict[str, tuple[Callable[[], float], float]] = {
        "One tracked, as a share of `perf stat -p`": (
            lambda: cost("one/1") / cost("perf/one/1"),
            0.1,
        ),
        "The same, of BPF counters": (lambda: cost("one/1") / cost("bpf/one/1"), 0.333),
        "Above the empty probe, one event": (lambda: cost("one/1") - cost("probe"), 39),
        "Each further event": (lambda: (cost("one/4") - cost("one/1")) / 3, 15),
        "Above the empty probe, neither tracked": (lambda: cost("neither/1") - cost("probe"), 14),
        "A log record": (lambda: cost("both/log") - cost("both/1"), 100),
        "PMU writes": (lambda: cases[f"{mode}/one/4"]["pmu_writes"], 0),
        "10,000 threads, as a multiple of one": (lambda: cost("one/10000") / cost("one/1"), 1.1),
        "A thread's life, for 400 targets on another process": (lambda: cost("thread/others"), 500),
        "Loaded and idle": (lambda: cost("idle"), 0),
        "Under `add all`, above both tracked": (lambda: cost("both/all") - cost("both/1"), 15),
        "Between cgroups, as a share of perf": (
            lambda: cost("cgroups/2") / cost("perf/cgroups/2"),
            0.05,
        ),
        "1,000 cgroups, as a multiple of 2": (
            lambda: cost("cgroups/1000") / cost("cgroups/2"),
            1.1,
        ),
        "Reading 1,000 cgroups, as a share of perf's interval": (
            lambda: cost("read-cgroups") / cost("perf/interval"),
            0.1,
        ),
        "An interval for 1,000 cgroups, as a share of perf's": (
            lambda: cost("interval") / cost("perf/interval"),
            0.333,
        ),
        "A fork and exit, as a share of perf's": (lambda: cost("fork") / cost("perf/fork"), 0.25),
        "A thread's life under `add all`": (lambda: cost("thread/all"), 4000),
        "A region": (lambda: cost("region/1"), 2300),
        "Between cgroups, above the empty probe": (lambda: cost("cgroups/2") - cost("probe"), 79),
        "Descriptors for 1,000 cgroups, above 2": (
            lambda: cost("descriptors/1000") - cost("descriptors/2"),
            0,
        ),
        "A region, as a multiple of two reads of a perf group": (
            lambda: max(cost(f"region/{n}") / cost(f"perf/region/{n}") for n in (1, 4)),
            1,
        ),
        "In-kernel read of one event, interrupts off": (lambda: cost("api-event"), 30),
        "In-kernel read of one event": (lambda: cost("api"), 30),
    }
    found = {}
    for name, (formula, limit) in formulas.items():
        try:
            found[name] = {"figure": round(formula(), 3), "limit": limit}
        except KeyError:
            continue
    return found


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(results: dict[str, Machine]) -> str:
    def cell(case: Figures | None) -> str:
        if case is None:
            return ""
        accesses = f" ({case['pmu_reads']:g}r {case['pmu_writes']:g}w)"
        return f"{case['cost']:,.0f}" + (accesses if case["pmu_reads"] + case["pmu_writes"] else "")

    def verdict(target: Figures | None) -> str:
        if target is None:
            return ""
        return f"{target['figure']:.3g}" + (
            " **missed**" if target["figure"] > target["limit"] else ""
        )

    text = ""
    for machine, result in results.items():
        cases = result["cases"]
        text += (
            f"### {machine}, in {result['unit']}\n\nA bare switch takes {cell(cases['nothing'])}, "
        )
        text += f"and an empty probe adds {cell(cases['probe'])}. Above that, a probe adds "
        clock, record = (cases[f"probe/{work}"]["cost"] - cases["probe"]["cost"] for work in WORK)
        text += f"{clock:,.0f} to read\nthe clock, and {record:,.0f} to write a bare record.\n\n"
        for heading, names in (("Added to a switch", SCENARIOS), ("Other costs", OTHERS)):
            rows = [
                [title, *(cell(cases.get(f"{tool}/{case}")) for tool in TOOLS)]
                for case, title in names.items()
            ]
            text += table([heading, *TOOLS.values()], rows) + "\n"
        if "waits" in result:
            text += waits_table(machine, result["waits"])
        if "start_up" in result:
            rows = [[f"`{tool} true`", f"{ms:.0f}"] for tool, ms in result["start_up"].items()]
            text += table([f"{machine}, two CPUs", "ms"], rows) + "\n"
        if "churn" in result:
            rows = [
                [done, *(f"{kib:,.0f}" for kib in held.values())]
                for done, held in result["churn"].items()
            ]
            text += table([f"{machine}, KiB after so many cgroups", *MEMORIES], rows) + "\n"
    columns = {
        f"{machine} {mode}": found
        for machine, result in results.items()
        for mode, found in result["targets"].items()
    }
    limits = {name: target["limit"] for found in columns.values() for name, target in found.items()}
    rows = [
        [name, f"{limit:g}", *(verdict(found.get(name)) for found in columns.values())]
        for name, limit in limits.items()
    ]
    return text + "### Targets\n\n" + table(["Target", "At most", *columns], rows)


def plot(results: dict[str, Machine]) -> str:
    """Bars for one tracked task and one event."""
    names = {"probe": "an empty probe"} | {f"{tool}/one/1": title for tool, title in TOOLS.items()}
    longest = max(
        result["cases"].get(name, {}).get("cost", 0)
        for result in results.values()
        for name in names
    )
    shapes, y = [], 24
    for machine, result in results.items():
        shapes.append(
            f'<text x="10" y="{y}" font-weight="bold">'
            f"{machine}: {result['unit']} added to a context switch</text>"
        )
        for name in filter(result["cases"].__contains__, names):
            y += 24
            cost = result["cases"][name]["cost"]
            width = 400 * max(cost, 0) / longest
            colour = "#1f6fb2" if name.startswith(("raw", "shared")) else "#999"
            shapes.append(f'<text x="200" y="{y}" text-anchor="end">{names[name]}</text>')
            shapes.append(
                f'<rect x="210" y="{y - 13}" width="{width:.1f}" height="17" fill="{colour}"/>'
            )
            shapes.append(f'<text x="{216 + width:.1f}" y="{y}">{cost:,.0f}</text>')
        y += 40
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y - 20}"'
    head += ' font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def main(folder: Path) -> None:
    for path in folder.glob("*.on"):
        print(leaving_on_tables(path))
    if any(folder.glob("*.txt")):
        report_machines(folder)


def report_machines(folder: Path) -> None:
    results: dict[str, Machine] = {}
    for path in sorted(folder.glob("*.txt")):
        cases, unit = read_boot(path)
        empty = Machine(unit=unit, cases={}, targets={})
        results.setdefault(path.name.split(".")[0], empty)["cases"] |= cases
    for path in folder.glob("*.waits"):
        results[path.stem]["waits"] = read_waits(path)
    for path in folder.glob("*.start"):
        lines = (line.split(maxsplit=1) for line in path.read_text().splitlines())
        results[path.stem]["start_up"] = {tool: 1000 * float(seconds) for seconds, tool in lines}
    for path in folder.glob("*.churn"):
        results[path.stem]["churn"] = {
            done: dict(zip(MEMORIES, map(float, held), strict=True))
            for done, *held in map(str.split, path.read_text().splitlines())
        }
    for result in results.values():
        result["targets"] = {mode: targets(result["cases"], mode) for mode in ("raw", "shared")}
    (folder / "results.json").write_text(
        json.dumps({"version": 1, "machines": results}, indent=1) + "\n"
    )
    (folder / "switch-cost.svg").write_text(plot(results))
    print(tables(results), end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
