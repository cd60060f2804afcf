"""What a user does in a guest, with the output parsed."""

import base64
import shlex

X86 = ("intel", "amd")
RESULTS = "/sys/kernel/debug/pmccount"
# Puts a script, and all that it starts, in the real-time class.
UNPREEMPTED = "chrt -f -p 1 $$"
# On a busy host perf's interrupts seem slow to it, and it would then take fewer samples.
UNTHROTTLED = """(
    cd /proc/sys/kernel
    echo 25 >perf_cpu_time_max_percent; echo 100000 >perf_event_max_sample_rate
    echo 0 >perf_cpu_time_max_percent
)"""


def known(turns):
    """The user-mode instructions of `known TURNS`, from its source."""
    return 10 * turns + 7 * len(str(turns)) + 9


def value_of(text):
    return int(text) if text.isdigit() else text


def keyed(text):
    """A file with one `key value` a line."""
    pairs = (line.partition(" ") for line in text.splitlines())
    return {key: value_of(value) for key, _, value in pairs}


def table(text):
    """A file with a header, whose last column may hold spaces."""
    header, *lines = text.splitlines()
    keys = header.split()
    rows = (map(value_of, line.split(None, len(keys) - 1)) for line in lines)
    return [dict(zip(keys, row, strict=True)) for row in rows]


def perf_counts(text):
    """The output of `perf stat -x,`."""
    rows = (line.split(",") for line in text.splitlines() if "," in line)
    return {row[2]: value_of(row[0]) for row in rows if not row[0].startswith("#")}


class Guest:
    def __init__(self, machine, mode):
        self.machine = machine
        self.mode = mode
        self.cpu = machine.boot.cpu
        self.is_x86 = self.cpu in X86
        self.is_debug = machine.boot.kernel == "debug"
        # About how many times as many instructions the kernel's own work takes as in a stock one.
        self.slowness = 10 if self.is_debug else 1
        self.run = machine.run

    def sh(self, script):
        outcome = self.run(script)
        assert outcome.status == 0, f"{outcome}\n{self.run('dmesg | tail').out}"
        return outcome.out

    def insmod(self, parameters=""):
        """The command that loads the module in this guest's mode."""
        return f"insmod pmccount.ko mode={self.mode} {parameters}"

    def load(self, parameters=""):
        self.sh(self.insmod(parameters))

    def refused_load(self, parameters):
        """The errno of a load that fails, and the one line that it logs."""
        outcome = self.run(f"dmesg -c >/dev/null; insmod pmccount.ko {parameters}")
        assert outcome.status != 0
        # busybox tries both system calls, so the line comes twice.
        (line,) = {line for line in self.log() if "taint" not in line}
        return outcome.status, line

    def log(self):
        lines = self.sh("dmesg").splitlines()
        return [line.partition("pmccount: ")[2] for line in lines if "pmccount: " in line]

    def tell(self, command):
        """The errno of a command, and the reply."""
        data = command if isinstance(command, bytes) else command.encode()
        outcome = self.run(f"echo '{base64.b64encode(data).decode()}' | base64 -d | tell")
        return outcome.status, outcome.out

    def start(self, command):
        """Starts a process in the background, and gives its PID."""
        return int(self.sh(f"{command} >/dev/null 2>&1 & echo $!"))

    def read(self, name):
        return self.sh(f"cat {RESULTS}/{name}")

    def result(self, name):
        return keyed(self.read(name))

    def threads(self, name):
        return table(self.read(f"{name}.threads"))

    def count(self, command, events, options="", prefix=""):
        """The result of a command, from its exec to its end. It has to be valid."""
        options = shlex.quote(f"events={events} {options}")
        script = f"{prefix}\ncounted {options} {command} >/dev/null\ncat $results/$(cat /tmp/pid)"
        result = keyed(self.sh(script))
        assert (result["state"], result["valid"]) == ("exited", "yes"), result
        assert self.mode in ("auto", result["mode"])
        return result

    def perf(self, command, events, launcher=""):
        stat = f"{launcher} perf stat -x, -e {events}"
        return perf_counts(self.sh(f"{stat} {command} 2>&1 >/dev/null"))

    def count_beside_perf(self, command, events, launcher=""):
        """pmccount's result for a command that perf starts, and perf's counts if it can count."""
        # perf's own process never execs, so only the command that it starts is counted.
        add = f"echo $PPID >/tmp/pid; echo add $PPID start=exec events={events} >/dev/pmccount"
        selection = "--null" if self.mode == "raw" else f"-e {events}"
        stat = f"{launcher} perf stat -x, {selection} --pre '{add}'"
        perf = self.sh(f"{stat} {command} 2>&1 >/dev/null")
        result = self.result("$(cat /tmp/pid)")
        assert (result["state"], result["valid"]) == ("exited", "yes"), result
        return result, perf_counts(perf)
