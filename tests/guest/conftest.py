"""Gives each test its guests. A test runs for every CPU and mode unless a mark narrows it.

@pytest.mark.on("arm64", "intel/v2")    these CPUs, or models of them
@pytest.mark.mode("raw")                this mode; "auto" boots with perf's driver
@pytest.mark.boot(smp=4, append="...")  other options of scripts/vm
@pytest.mark.kernel("debug")            these kernels alone; "" is the usual one
@pytest.mark.not_on_debug               every kernel but the debug one
@pytest.mark.short_on("intel")          these CPUs alone, unless --long or --kernel is given
@pytest.mark.short_on("arm64:raw")      the same, in one mode
@pytest.mark.short_on()                 this test, or this case of one, needs --long or --kernel
@pytest.mark.portable                   its code knows no CPU or mode, so two settings are enough
@pytest.mark.quick                      also part of `make check`; it must use the default boot
@pytest.mark.last                       leaves its guest unfit for others, so it runs after them
"""

from dataclasses import replace

import pytest
from guest import X86, Guest
from machine import Boot, Machine, models_of

CPUS = ("arm64", "intel", "amd", "armv7")
# What a mark can call a guest: each CPU, and each of its models.
GUESTS = {*CPUS, *(f"{cpu}/{model}" for cpu in CPUS for model in models_of(cpu))}
MODES = ("raw", "shared", "auto")
KERNELS = ("", "6.18", "6.19", "7.0", "7.1", "7.2", "rt", "debug")
# AMD shares nearly all of shared mode's code with Intel, and ARMv7 with arm64.
SHORT = ("arm64", "intel", "amd:raw", "armv7:raw")
# These two differ in everything: the architecture, the size of a word, the mode and the kernel.
PORTABLE = ("intel:shared", "armv7:raw")
# ARMv7 has only one kernel.
PORTABLE_ON_OTHER_KERNELS = ("intel:shared", "arm64:raw")
# A boot takes longer than most tests, so this many guests are kept running.
MAX_RUNNING = 3
# The running guests by their Boot, with the most recently used last.
machines = {}
# Marks the last test that runs in each guest.
IS_LAST = pytest.StashKey[bool]()
# These values let a real-time task keep its CPU for as long as it likes.
UNDISTURBED = {
    "/proc/sys/kernel/sched_rt_runtime_us": -1,
    "/sys/kernel/debug/sched/fair_server/cpu0/runtime": 0,
    "/sys/module/rcupdate/parameters/rcu_cpu_stall_suppress": 1,
    "/proc/sys/kernel/watchdog": 0,
}


def pytest_configure(config):
    for mark in "on mode boot kernel not_on_debug short_on portable quick last".split():
        config.addinivalue_line("markers", mark)
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnknownMarkWarning")


def check_marks(test):
    """Fails on a mistyped name in a mark, which would otherwise leave the test with no guest."""
    entries = {*GUESTS, *(f"{name}:{mode}" for name in GUESTS for mode in MODES)}
    choices = {"on": entries, "short_on": entries, "mode": MODES, "kernel": KERNELS}
    for name, known in choices.items():
        for mark in test.iter_markers(name):
            is_empty = not mark.args and name != "short_on"
            if is_empty or mark.kwargs or not set(mark.args) <= set(known):
                pytest.fail(f"{test.nodeid}: no guest fits {name}{mark.args}", pytrace=False)


def pytest_generate_tests(metafunc):
    check_marks(metafunc.definition)
    if "setting" not in metafunc.fixturenames:
        return

    def marked(name, default):
        mark = metafunc.definition.get_closest_marker(name)
        return default if mark is None else mark.args or mark.kwargs

    settings = []
    kernel = metafunc.config.getoption("kernel")
    is_long = metafunc.config.getoption("long")
    names = marked("on", CPUS if is_long else SHORT)
    # The quick tests keep every setting, so that each guest runs some test of each part.
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if not is_long and "portable" in marks and not marks & {"on", "quick"}:
        names = PORTABLE_ON_OTHER_KERNELS if kernel else PORTABLE
    if not is_long and not kernel:
        names = marked("short_on", names)
    is_too_slow = kernel == "debug" and metafunc.definition.get_closest_marker("not_on_debug")
    modes = marked("mode", ("raw", "shared"))
    for entry in names if kernel in marked("kernel", [kernel]) and not is_too_slow else ():
        name, _, only_mode = entry.partition(":")
        cpu, _, model = name.partition("/")
        if cpu not in (metafunc.config.getoption("cpu") or CPUS):
            continue
        # Each model takes a boot of its own, so the other kernels run on the usual ones alone.
        if model and kernel:
            continue
        for mode in [only_mode] if only_mode in modes else modes:
            # On x86 both modes can use one boot, in which the watchdog is off.
            free_pmu = mode == "raw" or cpu in X86 and mode == "shared"
            boot = replace(Boot(cpu, model, free_pmu=free_pmu, kernel=kernel), **marked("boot", {}))
            group = pytest.mark.xdist_group(
                "-".join(boot.options()).replace("--", "").replace(" ", "")
            )
            settings.append(pytest.param((boot, mode), id=f"{name}-{mode}", marks=group))
    metafunc.parametrize("setting", settings)


def needs_long(item):
    return any(not mark.args for mark in item.iter_markers("short_on"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def boot_of(item):
        setting = getattr(item, "callspec", None) and item.callspec.params.get("setting")
        return repr(setting[0]) if isinstance(setting, tuple) else ""

    # A test that is only for CPUs outside this run has no settings. It is dropped, not skipped.
    items[:] = [item for item in items if boot_of(item) or "setting" not in item.fixturenames]
    if not config.getoption("long") and not config.getoption("kernel"):
        items[:] = [item for item in items if not needs_long(item)]
    items.sort(key=lambda item: (boot_of(item), item.get_closest_marker("last") is not None))
    for item in {boot_of(item): item for item in items}.values():
        item.stash[IS_LAST] = True


def pytest_sessionfinish():
    for machine in machines.values():
        machine.stop()


def machine_for(boot):
    """Returns the running guest with these options, and boots one if there is none."""
    machine = machines.pop(boot, None)
    machines[boot] = machine if machine and machine.alive else Machine(boot)
    while len(machines) > MAX_RUNNING:
        machines.pop(next(iter(machines))).stop()
    return machines[boot]


@pytest.fixture
def guest(setting, request):
    """A guest in which the module is not loaded."""
    boot, mode = setting
    machine = machine_for(boot)
    yield Guest(machine, mode)
    if machine.alive:
        machine.clean_up()
        if boot.kernel == "debug" and IS_LAST in request.node.stash:
            machine.check_for_leaks()
    if request.node.get_closest_marker("last"):
        machine.stop()


@pytest.fixture
def loaded(guest):
    """The same guest, with the module loaded and idle."""
    guest.load()
    return guest


@pytest.fixture
def undisturbed(loaded):
    """The same guest, in which no other task preempts a real-time one until the test ends."""
    files = [file for file in UNDISTURBED if loaded.run(f"[ -e {file} ]").status == 0]
    usual = {file: int(loaded.sh(f"cat {file}")) for file in files}
    loaded.sh("\n".join(f"echo {UNDISTURBED[file]} >{file}" for file in files))
    yield loaded
    if loaded.machine.alive:
        loaded.sh("\n".join(f"echo {usual[file]} >{file}" for file in reversed(files)))


@pytest.fixture
def reference(guest):
    """A guest like `guest` in which perf can count while pmccount has no target."""
    if guest.is_x86 or not guest.machine.boot.free_pmu:
        yield guest
        return
    machine = machine_for(replace(guest.machine.boot, free_pmu=False))
    yield Guest(machine, "shared")
    if machine.alive:
        machine.clean_up()


@pytest.fixture
def shared(loaded):
    """A guest whose device has been given to group 77, as the package's udev rule does."""
    loaded.sh("chgrp 77 /dev/pmccount; chmod 660 /dev/pmccount; rm -f /tmp/ready*")
    return loaded
