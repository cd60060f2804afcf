"""Boots a guest with scripts/vm, and sends it one script after another through `serve`."""

import os
import re
import select
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
CACHE = Path(os.environ["PMCCOUNT_CACHE"])
TROUBLE = re.compile((CHECKOUT / "tests/rig/guest/trouble").read_text().strip().replace("\n", "|"))
ARCHES = {"arm64": "arm64", "intel": "amd64", "amd": "amd64", "armv7": "armhf"}
TRIPLES = {
    "arm64": "aarch64-linux-gnu",
    "amd64": "x86_64-linux-gnu",
    "armhf": "arm-linux-gnueabihf",
}
# Seconds to wait for a script. It only ends a test whose guest has hung, and times nothing.
TIMEOUT = 300
# The guest's command. It first lists the processes that `clean_up` must leave running.
SERVE = "(cd /proc && echo [0-9]*) >/tmp/permanent; echo ready; exec serve"


def without_failed_stacks(log):
    """Removes the heading of each call trace in which `starve` fails to get a stack for a fork.

    Linux reports a failed vmalloc even if the failure was injected, and a fork calls vmalloc
    whenever its CPU has no stack cached. pmccount's hooks run inside a fork too, so a trace is
    excused only if it reaches the fork's code before any of pmccount's.
    """

    def excuse(report):
        # Stale addresses on the stack are marked with a question mark, and so don't match.
        frame = r"^(?:\[[^]]*\])* +(\S+)\+0x\S+( \[pmccount\b)?"
        trace = re.split("Call [Tt]race:", log[report.end() :])[0]
        for function, is_ours in re.findall(frame, trace, re.MULTILINE):
            if is_ours:
                break
            if function in ("alloc_thread_stack_node", "dup_task_struct", "copy_process"):
                return ""
        return report[0]

    return re.sub(r"starve: vmalloc error:(.*\n){1,6}?.*Call [Tt]race:", excuse, log)


def models_of(cpu):
    """The values that scripts/vm takes for --model."""
    script = '. tests/rig/machine.sh; select_cpu "$0"; echo "${MODELS[@]}"'
    environment = os.environ | {"CHECKOUT": str(CHECKOUT)}
    command = ["bash", "-c", script, cpu]
    return subprocess.check_output(command, cwd=CHECKOUT, env=environment, text=True).split()


@dataclass(frozen=True)
class Boot:
    """The options of scripts/vm."""

    cpu: str
    model: str = ""
    smp: int = 1
    free_pmu: bool = False
    append: str = ""
    kernel: str = ""
    # In megabytes, or 0 for the usual size.
    memory: int = 0
    systemd: bool = False

    def options(self):
        # Hardening is slow to emulate, so it is off; tests/build boots with all of it. Making the
        # kernel's pages read-only takes a third of a boot, so only each CPU's main guest does that.
        is_main = not self.model and self.smp == 1 and not self.append and not self.memory
        append = self.append if is_main else f"rodata=off {self.append}"
        append = f"mitigations=off init_on_alloc=0 {append}"
        options = ["--cpu", self.cpu, "--smp", str(self.smp), "--append", append]
        options += ["--model", self.model] if self.model else []
        options += ["--kernel", self.kernel] if self.kernel else []
        options += ["--memory", str(self.memory)] if self.memory else []
        options += ["--systemd"] if self.systemd else []
        return options + (["--free-pmu"] if self.free_pmu else [])


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Machine:
    """A running guest."""

    def __init__(self, boot, more_files=()):
        self.boot = boot
        arch = ARCHES[boot.cpu]
        self.triple = TRIPLES[arch]
        # The folder that the examples and the tests' modules were built in.
        self.test_modules = CACHE / f"test-modules-{arch}-{boot.kernel}".rstrip("-")
        self.errors = tempfile.TemporaryFile()
        files = [HERE / "prelude.sh", CHECKOUT / "LICENSE", *more_files]
        files += [CHECKOUT / "tests/rig/guest/demo"]
        files += [CACHE / "count"] if arch == "amd64" else []
        files += [CHECKOUT / "tests/release/samples/baseline.json"]
        files += self.test_modules.rglob("*.ko")
        copies = [word for file in files for word in ("--copy", file)]
        self.vm = subprocess.Popen(
            [CHECKOUT / "scripts/vm", *boot.options(), *copies]
            + ["--stdin", "--timeout", "7200", "--", SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            start_new_session=True,
        )
        assert self._read_line() == b"ready"
        self.check_log(self.run("dmesg -c | tee /tmp/boot.log").out)

    def _read_line(self):
        timeout = TIMEOUT * (10 if self.boot.kernel == "debug" else 1)
        ready, _, _ = select.select([self.vm.stdout], [], [], timeout)
        line = self.vm.stdout.readline() if ready else b""
        if not line.endswith(b"\n"):
            self.stop()
            self.errors.seek(0)
            report = self.errors.read().decode(errors="replace")[-8000:]
            raise AssertionError(f"the guest {'died' if ready else 'hung'}:\n{report}")
        return line.strip()

    def check_log(self, log):
        """Fails if this part of the kernel log has a warning or worse.

        It then stops the guest too, since no later test could trust that kernel.
        """
        if found := TROUBLE.search(log):
            self.stop()
            raise AssertionError(
                f"the guest's kernel reported trouble:\n{log[max(found.start() - 500, 0) :][:8000]}"
            )

    @property
    def alive(self):
        return self.vm.poll() is None

    def run(self, script):
        """Runs a script with `sh -e`, after prelude.sh."""
        script = f". ./prelude.sh\n{script}".encode()
        self.vm.stdin.write(b"%d\n%b" % (len(script), script))
        self.vm.stdin.flush()
        status, *lengths = map(int, self._read_line().split())
        return Outcome(status, *(self.vm.stdout.read(size).decode("latin-1") for size in lengths))

    def clean_up(self):
        """Kills what a test left running, unloads its modules, and fails on a kernel warning."""
        outcome = self.run("clean_up")
        if outcome.status != 0:
            self.stop()
            raise AssertionError(outcome.err)
        self.check_log(outcome.out)

    def check_for_leaks(self):
        """Asks kmemleak, which reports an object once it is 5 s old and two scans have seen it."""
        file = "/sys/kernel/debug/kmemleak"
        outcome = self.run(
            f"echo scan >{file}; sleep 6; echo scan >{file}; cat {file}; echo clear >{file}"
        )
        assert (outcome.status, outcome.out) == (0, ""), outcome.out[:8000]

    def stop(self):
        if self.alive:
            os.killpg(self.vm.pid, signal.SIGTERM)
            self.vm.wait()
