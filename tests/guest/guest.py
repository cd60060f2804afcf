"""Runs commands in a guest as a user would, and parses their output."""

import base64
import shlex

X86 = ("intel", "amd")
# The ARMv7 guest's kernel has neither cgroups nor a network.
WITH_CGROUPS = ("arm64", *X86)
RESULTS = "/sys/kernel/debug/pmccount"
# The meddler's file: a write disturbs the PMU, and a read shows its registers.
ACT = "/sys/module/meddler/parameters/act"
# Moves a script and its children to the real-time class, where ordinary tasks cannot preempt them.
UNPREEMPTED = "chrt -f -p 1 $$"
# Runs a command with no timer interrupts, after `Guest.load_tickless`. tickless.c says how.
TICKLESS = "chrt -f 77"
# The same for every program that a script goes on to start.
TICKLESS_SCRIPT = "chrt -f -p 77 $$"
# This holds in every guest.
CYCLES_PER_INSTRUCTION = 2
# Stops perf from lowering its sample rate, as it does when a busy host slows its interrupts.
UNTHROTTLED = """(
    cd /proc/sys/kernel
    echo 25 >perf_cpu_time_max_percent; echo 100000 >perf_event_max_sample_rate
    echo 0 >perf_cpu_time_max_percent
)"""


def known(turns):
    """The user-mode instructions of `known TURNS`, from its source."""
    return 10 * turns + 7 * len(str(turns)) + 9


def known_branches(turns):
    """Its branches on x86: one a turn, two a digit, one after the digits, and the system call."""
    return turns + 2 * len(str(turns)) + 2


def value_of(text):
    return int(text) if text.isdigit() else text


def keyed(text):
    """Parses a file that has one `key value` pair on each line."""
    pairs = (line.partition(" ") for line in text.splitlines())
    return {key: value_of(value) for key, _, value in pairs}


def table(text):
    """Parses a table with a header line into one dict a row. The last column may hold spaces."""
    header, *lines = text.splitlines()
    keys = header.split()
    rows = (map(value_of, line.split(None, len(keys) - 1)) for line in lines)
    return [dict(zip(keys, row, strict=True)) for row in rows]


def perf_counts(text):
    """Parses the output of `perf stat -x,` into a count for each event."""
    rows = (line.split(",") for line in text.splitlines() if "," in line)
    return {row[2]: value_of(row[0]) for row in rows if not row[0].startswith("#")}


class Guest:
    """A running guest, and the mode in which a test is to load pmccount there."""

    def __init__(self, machine, mode):
        self.machine = machine
        self.mode = mode
        self.cpu = machine.boot.cpu
        self.is_x86 = self.cpu in X86
        self.is_debug = machine.boot.kernel == "debug"
        # The debug kernel takes about ten times as many instructions for the same work.
        self.slowness = 10 if self.is_debug else 1
        self.run = machine.run

    def sh(self, script):
        """Runs a script that must succeed, and returns its standard output."""
        outcome = self.run(script)
        assert outcome.status == 0, f"{outcome}\n{self.run('dmesg | tail').out}"
        return outcome.out

    def insmod(self, parameters=""):
        """Returns the command that loads the module in this guest's mode."""
        return f"insmod pmccount.ko mode={self.mode} {parameters}"

    def load(self, parameters=""):
        self.sh(self.insmod(parameters))

    def load_tickless(self):
        """Makes TICKLESS work until the end of the test."""
        self.sh("[ -e /sys/module/tickless ] || insmod tickless.ko")

    def refused_load(self, parameters):
        """Tries a load that must fail. Returns the errno, and the one line that is logged."""
        outcome = self.run(f"dmesg -c >/dev/null; insmod pmccount.ko {parameters}")
        assert outcome.status != 0
        # busybox tries finit_module and then init_module, so the line is logged twice.
        (line,) = {line for line in self.log() if "taint" not in line}
        return outcome.status, line

    def log(self):
        """Returns pmccount's lines of the kernel log."""
        lines = self.sh("dmesg").splitlines()
        return [line.partition("pmccount: ")[2] for line in lines if "pmccount: " in line]

    def tell(self, command):
        """Writes a command to /dev/pmccount. Returns the errno, or 0, and the reply."""
        data = command if isinstance(command, bytes) else command.encode()
        outcome = self.run(f"echo '{base64.b64encode(data).decode()}' | base64 -d | tell")
        return outcome.status, outcome.out

    def start(self, command):
        """Starts a process in the background, and returns its PID."""
        return int(self.sh(f"{command} >/dev/null 2>&1 & echo $!"))

    def read(self, name):
        return self.sh(f"cat {RESULTS}/{name}")

    def result(self, name):
        return keyed(self.read(name))

    def threads(self, name):
        return table(self.read(f"{name}.threads"))

    def count(self, command, events, options="", prefix=""):
        """Counts a command from its exec to its exit, and returns the result, which must be valid.

        `options` are added to the `add` command, and `prefix` is a script that runs first.
        """
        options = shlex.quote(f"events={events} {options}")
        script = f"{prefix}\ncounted {options} {command} >/dev/null\ncat $results/$(cat /tmp/pid)"
        result = keyed(self.sh(script))
        assert (result["state"], result["valid"]) == ("exited", "yes"), result
        assert self.mode in ("auto", result["mode"])
        return result

    def wait_for_entropy(self):
        """Waits until the kernel's generator is seeded, so that programs with glibc repeat exactly.

        Until then malloc() gets nothing from getrandom() and reads the clock instead, and that read
        starts again whenever a tick lands in it.
        """
        self.sh("head -c 1 /dev/random")

    def perf(self, command, events, launcher=""):
        """Counts a command with `perf stat` alone. `launcher` is a command that runs perf."""
        stat = f"{launcher} perf stat -x, -e {events}"
        return perf_counts(self.sh(f"{stat} {command} 2>&1 >/dev/null"))

    def count_beside_perf(self, command, events, launcher=""):
        """Counts a command that perf starts. Returns pmccount's result and perf's counts.

        In raw mode perf only starts the command, and has no counts.
        """
        # perf's own process never execs, so only the command that it starts is counted.
        add = f"echo $PPID >/tmp/pid; echo add $PPID start=exec events={events} >/dev/pmccount"
        selection = "--null" if self.mode == "raw" else f"-e {events}"
        stat = f"{launcher} perf stat -x, {selection} --pre '{add}'"
        perf = self.sh(f"{stat} {command} 2>&1 >/dev/null")
        result = self.result("$(cat /tmp/pid)")
        assert (result["state"], result["valid"]) == ("exited", "yes"), result
        return result, perf_counts(perf)
