"""The API for other modules, and the two examples."""

import re
import subprocess
from errno import EBUSY, EINVAL

import pytest
from guest import TICKLESS, UNPREEMPTED, known

CLIENT = "/sys/module/client/parameters"
CPU_READS = ["cpu", "cpu-outlined", "event"]
TASK_READS = ["task", "task-outlined"]


def measure(guest, context, turns):
    """Has client.ko count a loop of two instructions a turn."""
    return int(guest.sh(f"echo {context} {turns} >{CLIENT}/run; cat {CLIENT}/count"))


def loop_length(machine, module):
    """Returns the number of instructions in a module's only loop that makes no call."""
    (file,) = machine.test_modules.rglob(module)
    listing = subprocess.check_output(
        [f"{machine.triple}-objdump", "--disassemble", "--no-show-raw-insn", "-j", ".text", file],
        text=True,
    )
    code = re.findall(r"^ *([0-9a-f]+):\t(\S+)\s*(.*)", listing, re.MULTILINE)
    addresses = [address for address, _, _ in code]
    lengths = []
    for end, (_, mnemonic, operands) in enumerate(code):
        # The conditional branches of x86, and of Arm.
        is_branch = re.fullmatch(r"j(?!mp)\w+|b\.?(ne|eq|cc|cs|hi|ls)|cbn?z", mnemonic)
        target = re.search(r"(\w+) <", operands)
        if is_branch and target[1] in addresses[:end]:
            body = code[addresses.index(target[1]) : end + 1]
            if not {"call", "jmp", "ret", "b", "bl"} & {mnemonic for _, mnemonic, _ in body}:
                lengths.append(len(body))
    (length,) = lengths
    return length


@pytest.mark.quick
def test_a_known_loop_is_counted_exactly_in_every_context(loaded):
    loaded.sh("insmod client.ko")
    for context in [*CPU_READS, *TASK_READS, "interrupt"] + ["nmi"] * loaded.is_x86:
        # Reading takes some instructions too, the same number each time.
        assert measure(loaded, context, 50_001) - measure(loaded, context, 1) == 100_000, context


@pytest.mark.boot(smp=4)
@pytest.mark.short_on("arm64", "intel")
def test_a_region_is_right_across_sleeps_and_migrations(loaded):
    loaded.sh("insmod client.ko")
    if loaded.is_x86:
        loaded.sh("for cpu in 1 2 4 8; do taskset $cpu known 4000000000 >/dev/null 2>&1 & done")
    loaded.load_tickless()
    count = loaded.sh(f"{TICKLESS} echo region 5000000 >{CLIENT}/run; cat {CLIENT}/count")
    # Four loops of 10 million instructions, and the kernel's own work to sleep and migrate.
    assert 0 < int(count) - 40_000_000 < 2_000_000 * loaded.slowness


@pytest.mark.portable
def test_the_c_example_reads_a_task_at_each_switch(loaded):
    loaded.sh("insmod switch_counts.ko comm=nap")
    # In the real-time class nothing preempts the exec between its start and the change of name.
    result = loaded.count("nap 10 50000 100000", "instructions:u", prefix=UNPREEMPTED)
    switches, instructions = map(
        int, loaded.sh("cd /sys/module/switch_counts/parameters; cat switches instructions").split()
    )
    assert switches == result["switches"] >= 10
    # The example counts from the fork, and its last read comes before the program's exit.
    assert 0 < instructions - 2_000_000 < 500_000


@pytest.mark.portable
def test_the_rust_example_measures_a_region_with_a_raw_event(loaded):
    if loaded.machine.boot.kernel == "6.18":
        pytest.skip("the example has a parameter, which a Rust module cannot have there")
    turns = 4_000_000
    loaded.load_tickless()
    # A neighbour runs during the region's sleep, and must not be counted.
    loaded.start("sh -c 'while :; do usleep 1; done'")
    log = loaded.sh(f"{TICKLESS} insmod region_counts.ko turns={turns}; dmesg")
    (count,) = re.findall(r"region_counts: (\d+) instructions", log)
    # The rest is the kernel's work to sleep and wake up.
    rest = int(count) - turns * loop_length(loaded.machine, "region_counts.ko")
    assert 0 < rest < 50_000 * loaded.slowness


@pytest.mark.portable
def test_every_function_of_the_rust_wrapper(loaded):
    log = loaded.sh("insmod rust_client.ko; dmesg")
    assert re.findall(r"rust_client: ((?:read_|measure|unknown_).*)", log) == [
        "read_task size 2 grew false true",
        "measure size 2 grew false true",
        "read_cpu size 2",
        f"read_task_without_flag error {EINVAL}",
        f"unknown_event error {EINVAL}",
    ]
    assert loaded.result("status")["state"] == "idle"


@pytest.mark.portable
def test_a_repeated_event_has_one_count_and_the_idle_task_has_none(loaded):
    loaded.sh("insmod client.ko events=instructions:k,cycles:k,instructions:k")
    assert loaded.sh(f"cat {CLIENT}/size") == "2\n"
    assert "No such process" in loaded.run(f"echo idle 1 >{CLIENT}/run").err


@pytest.mark.portable
def test_pmccount_cannot_be_unloaded_under_a_user_and_is_idle_after(loaded):
    loaded.sh("insmod client.ko flags=0 events=instructions:k,cycles")
    assert loaded.run("rmmod pmccount").status != 0
    assert loaded.result("status")["threads"] == 0 and measure(loaded, "cpu", 1000) > 2000
    assert loaded.result("status")["targets"] == 1
    for context in [*TASK_READS, "region"]:
        assert "Invalid argument" in loaded.run(f"echo {context} 1 >{CLIENT}/run").err
    assert loaded.count("known 1000", "instructions:u")["instructions:u"] == known(1000)
    assert loaded.sh("rmmod client; head -n 1 $results/status; rmmod pmccount") == "state idle\n"


def test_a_bad_set_is_refused(loaded):
    many = "cycles,cycles:u,cycles:k,instructions,instructions:u,instructions:k,r11,r8"
    for parameters, errno in [
        ("events=cycels", EINVAL),
        ("flags=2", EINVAL),
        (f"events={many}", EBUSY),
        (f"events={many},r1", EINVAL),
    ]:
        assert loaded.run(f"insmod client.ko {parameters}").status == errno
    assert loaded.result("status")["state"] == "idle"


def test_reads_fail_once_the_counters_have_been_disturbed(loaded):
    act = "/sys/module/meddler/parameters/act"
    loaded.sh(f"insmod meddler.ko; insmod client.ko; echo reset >{act}; cat $results/status")
    for context in [*CPU_READS, *TASK_READS, "region"]:
        assert "Input/output error" in loaded.run(f"echo {context} 1 >{CLIENT}/run").err


@pytest.mark.parametrize("fast_read", [0, 1])
def test_one_event_is_read_from_among_several(guest, fast_read):
    guest.sh(
        f"{guest.insmod(f'fast_read={fast_read}')}; insmod client.ko events=cycles,instructions"
    )
    added = {
        context: measure(guest, context, 50_001) - measure(guest, context, 1)
        for context in ("cpu", "event")
    }
    assert added == {"cpu": 200_000, "event": 100_000}


@pytest.mark.on("arm64", "armv7")
def test_a_read_is_right_while_an_idle_state_has_the_registers_reset(loaded):
    loaded.sh("insmod meddler.ko; insmod client.ko idle=1")
    count = loaded.sh(f"echo doze >/sys/module/meddler/parameters/act; cat {CLIENT}/count")
    assert 0 < int(count) < 100_000
