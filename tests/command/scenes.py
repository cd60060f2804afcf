"""What the fake module says to bring each caveat about, in the forms of docs/interface.md."""

import json

HYBRID = "cpus model kind\n0 0x40000001 cpu_core\n1 0x20000001 cpu_atom\n"
SURVIVOR = "pid tid state valid serial comm\n7 7 exited yes 1 sh\n8 8 running yes 2 sleep\n"


def regions(*rows):
    figures = " ".join(f"instructions:u.{figure}" for figure in ("total", "min", "max"))
    lines = [f"region valid calls unended unbegun {figures} name", *rows]
    return {"files": {".regions": "\n".join(lines)}}


# For each code: the events, the scene, and some words of the sentence.
CAVEATS = {
    "children-running": ("instructions:u", {"files": {".threads": SURVIVOR}}, "running ('sleep')"),
    "stopped-at-exec": ("instructions:u", {"totals": "stopped 1"}, "gained privilege"),
    "one-kind-of-core": ("cpu_core/r20d1/", {"files": {"cores": HYBRID}}, "counted on cpu_atom"),
    "unproven": ("r5", {"totals": "r5 0\nunproven r5"}, "never been seen to count"),
}

# The same for those that are only of regions.
CAVEATS_OF_REGIONS = {
    "calls-left-out": ("instructions:u", regions("1 yes 1 2 0 9 9 9 a"), "2 begins with no end"),
    "markers-lost": (
        "instructions:u",
        regions("1 yes 1 0 0 9 9 9 a", "lost yes 3 - - - - - -"),
        "3 markers were lost",
    ),
}


def objects(text):
    return [json.loads(line) for line in text.splitlines()]


def make_pmus(folder, **pmus):
    """Lays out sysfs's PMUs, each with these events. One whose name starts with cpu is a core's."""
    for name, events in pmus.items():
        files = {"format/event": "config:0-7", "format/umask": "config:8-15"}
        files |= {f"events/{event}": terms for event, terms in events.items()}
        files |= {"cpus": "0"} if name.startswith("cpu") else {}
        for file, text in files.items():
            path = folder / "devices" / name / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
    return str(folder / "devices")
