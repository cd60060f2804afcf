"""Intel's and AMD's kinds of PMU."""

import re
from errno import EBUSY

import pytest
from guest import TICKLESS_SCRIPT, UNTHROTTLED, keyed, known, perf_counts

EVENTS = "cycles:u,instructions:u"
# No fixed counter takes any of these.
THREE_GENERAL = "branches,branches:u,branches:k"
DISTINCT = ("intel/narrow", "amd/legacy", "amd/late-nmi")
# amd/late-nmi has the same registers as amd/core.
OLDER = (*DISTINCT, "intel/v1", "intel/v2", "amd/core")


def register(guest, name):
    """Returns the value that `status` shows for a register of CPU 0."""
    (line,) = (
        line for line in guest.read("status").splitlines() if line.startswith(f"cpu0 {name} ")
    )
    return int(line.split()[2], 16)


def assert_exact(guest, turns=1_000_000):
    result = guest.count(f"known {turns}", EVENTS)
    assert (result["cycles:u"], result["instructions:u"]) == (2 * known(turns), known(turns))
    return result


@pytest.mark.on(*OLDER)
@pytest.mark.short_on(*DISTINCT)
def test_every_kind_of_pmu_counts_exactly(loaded):
    assert_exact(loaded)


@pytest.mark.on("intel", "amd", *OLDER)
@pytest.mark.mode("raw")
@pytest.mark.short_on("intel", "amd", *DISTINCT)
def test_thousands_of_overflows_arrive_and_race_with_switches(guest):
    guest.load("period=9999")
    guest.start("known 100000000")
    result = assert_exact(guest)
    assert result["overflows"] > 2000 and result["switches"] > 0


@pytest.mark.on("amd")
@pytest.mark.mode("shared")
def test_perfs_nmis_inside_a_switch_tear_no_count(loaded):
    # At every NMI, AMD's driver in perf updates the count and the anchor of all its events. A read
    # is torn if it takes the register, the anchor and the count from both sides of an NMI.
    sampler = "perf record -q -a -e instructions -c 4999 -o /dev/null"
    whole_cpu = "perf stat -a -x, -e instructions -o /tmp/whole"
    start = "counted events=cycles,instructions,cycles:u,instructions:u pingpong 3000"
    loaded.sh(f"{UNTHROTTLED}; {sampler} {whole_cpu} sh -c '. ./prelude.sh; {start}'")
    rows = loaded.threads("$(cat /tmp/pid)")
    assert len(rows) == 2 and {row["valid"] for row in rows} == {"yes"}
    whole = perf_counts(loaded.sh("cat /tmp/whole"))["instructions"]
    assert sum(row["instructions"] for row in rows) < whole
    # A tear hits one counter and not its twin. In user mode the twins match exactly, and in kernel
    # mode they differ by the few instructions between their reads at each switch.
    for row in rows:
        assert row["cycles:u"] == 2 * row["instructions:u"] > 0
        assert row["cycles"] == pytest.approx(2 * row["instructions"], rel=0.01)


@pytest.mark.on("amd/late-nmi")
@pytest.mark.mode("raw")
def test_a_late_nmi_is_not_unknown_even_after_the_counter_has_stopped(guest):
    guest.load("period=20000")
    guest.sh("for _ in $(seq 30); do counted events=cycles,instructions known 1000; done")
    assert "unknown reason" not in guest.sh("rmmod pmccount; dmesg")


@pytest.mark.on("amd/late-nmi")
@pytest.mark.mode("raw")
def test_a_late_nmi_is_not_unknown_if_its_overflow_came_just_before_an_unparking(guest):
    # A load parks the CPU and soon unparks it. The NMI is 2,000 cycles late, so with one of these
    # periods the first overflow comes between the two, and its NMI after both.
    guest.sh(f"""for period in $(seq 6000 1500 45000); do
        {guest.insmod("period=$period events=cycles pid=1")}; rmmod pmccount
    done""")
    assert "unknown reason" not in guest.sh("dmesg")


@pytest.mark.on("intel", "intel/v2")
@pytest.mark.mode("raw")
@pytest.mark.short_on("intel")
def test_the_classic_set_up_by_hand_gives_the_right_total(guest):
    guest.load("events=cycles")
    guest.load_tickless()
    undisturbed = guest.count("known 1000000", "cycles", prefix=TICKLESS_SCRIPT)["cycles"]
    guest.sh("rmmod pmccount")
    guest.load("events=cycles period=999 pid=1")
    assert register(guest, "IA32_PERFEVTSEL0") == 0x53003C
    result = guest.count("known 1000000", "cycles,cycles:u")
    assert result["cycles:u"] == 2 * known(1_000_000)
    # The excess is the entry to and exit from each NMI, which the CPU really executes.
    assert 0 < (result["cycles"] - undisturbed) / result["overflows"] < 2000 * guest.slowness


@pytest.mark.on("intel", "amd")
@pytest.mark.parametrize("spelling", ["r3f24", "cpu/event=0x24,umask=0x3f/"])
def test_a_raw_event_reaches_the_selector(guest, spelling):
    guest.load(f"pid=1 events={spelling}")
    assert (
        register(guest, "IA32_PERFEVTSEL0" if guest.cpu == "intel" else "PERF_CTL0") & 0xFFFF
        == 0x3F24
    )
    assert guest.result(1)["r3f24"] == 0


@pytest.mark.on("amd")
def test_amds_extended_event_bits_and_the_other_fields_reach_the_selector(guest):
    guest.load("pid=1 events=cpu/event=0x28f,umask=3,edge,inv,cmask=2/u")
    assert register(guest, "PERF_CTL0") == 0x2_02D5_038F


@pytest.mark.on("intel", "amd")
@pytest.mark.mode("raw")
def test_an_event_with_rules_of_its_own_is_left_to_perf(guest):
    event = "r148" if guest.cpu == "intel" else "rff03"
    assert "only perf knows" in guest.refused_load(f"mode=raw events={event}")[1]
    guest.sh(f"insmod pmccount.ko; control add 1 prefer=raw events={event}")
    assert guest.result(1)["mode"] == "shared"


@pytest.mark.on("intel", "amd")
@pytest.mark.mode("raw")
def test_perf_works_again_after_the_last_target_and_after_rmmod(loaded):
    def perf_works():
        outcome = loaded.run("perf stat -x, -e instructions:u known 1000")
        return outcome.err.startswith(f"{known(1000)},")

    assert perf_works()
    pid = loaded.start("sleep 1000")
    loaded.sh(f"control add {pid}")
    assert not perf_works()
    loaded.sh(f"kill {pid}")
    assert perf_works()
    loaded.sh("control add 1; rmmod pmccount")
    assert perf_works()


@pytest.mark.on("intel", "amd")
@pytest.mark.mode("raw")
def test_raw_is_refused_while_perf_stat_runs(guest):
    guest.sh(
        "perf stat -e cycles sh -c 'touch /tmp/counting$0; exec sleep 1000' $$ &\n"
        'await "[ -e /tmp/counting$$ ]"'
    )
    errno, line = guest.refused_load("mode=raw")
    assert errno == EBUSY and "perf or the NMI watchdog holds the PMU" in line


@pytest.mark.on("intel/v6")
@pytest.mark.mode("auto")
@pytest.mark.boot(free_pmu=True)
def test_version_6_is_shared_because_a_claim_cannot_be_proved(loaded):
    assert loaded.tell("add 1 mode=raw")[0] == EBUSY
    loaded.sh("control add 1 prefer=raw")
    assert "does not keep perf off" in loaded.result("status")["why"]
    assert assert_exact(loaded)["mode"] == "shared"


@pytest.mark.on("intel/hybrid")
@pytest.mark.mode("raw")
@pytest.mark.boot(smp=2)
def test_cores_of_two_kinds_all_count_or_the_refusal_names_the_core(loaded):
    for mask in (1, 2):
        result = loaded.count("known 1000", EVENTS, prefix=f"taskset -p {mask} $$ >/dev/null")
        assert result["instructions:u"] == known(1000)
    errno, reply = loaded.tell(f"add 1 events={THREE_GENERAL}")
    assert errno == EBUSY and "CPU 1 has none left" in reply


@pytest.mark.on("intel/hybrid")
@pytest.mark.mode("raw")
@pytest.mark.boot(smp=2)
def test_a_core_that_comes_online_with_too_few_counters_makes_the_result_invalid(loaded):
    online = "/sys/devices/system/cpu/cpu1/online"
    loaded.sh(f"echo 0 >{online}; control add 1 events={THREE_GENERAL}; echo 1 >{online}")
    result = loaded.result(1)
    assert result["valid"] == "no" and "came online and does not count" in result["reason"]
    assert "CPU 1 has none left" in result["reason"]


@pytest.mark.on("intel/v6")
@pytest.mark.mode("shared")
def test_a_ninth_event_is_refused_although_a_counter_is_free(loaded):
    assert loaded.tell("add 1 events=r1,r2,r3,r4,r5,r6,r7,r8")[0] == 0
    assert loaded.tell("add 2 events=instructions")[0] == EBUSY


@pytest.mark.on("intel")
@pytest.mark.mode("raw")
def test_status_decodes_the_registers(guest):
    guest.load("pid=1 events=r3f24:u")
    cpu = keyed("\n".join(re.findall(r"^cpu0 (.*)", guest.read("status"), re.MULTILINE)))
    assert cpu["pmu"].startswith("Intel perfmon version 4, 4 counters of 48 bits")
    assert {"LVTPC", "IA32_PERF_GLOBAL_CTRL", "IA32_FIXED_CTR_CTRL", "IA32_PMC3"} <= set(cpu)
    fields = "event=0x24 umask=0x3f usr=1 os=0 edge=0 int=1 en=1 inv=0 cmask=0x0"
    assert cpu["IA32_PERFEVTSEL0"] == f"0x513f24 {fields}"
