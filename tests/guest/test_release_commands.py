"""The first release's commands and replies. tests/release/README.md has the rules."""

import re
from errno import EBUSY, EEXIST, EINVAL, EIO, ENOENT, ENOSPC, EPERM, ESRCH

import pytest
from guest import UNPREEMPTED, keyed, known
from release.checks import Beginning, converse, kept

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("raw")]

PROGRAM = "/usr/local/bin/functions"
BAD_PERIOD = (
    "period is too long or no number; give at most 2147483648, or 0 for the counter's own width"
)
NOT_FOR_ALL = "children=, start= and function need a process, not all"
TRACE_USAGE = "use trace off, or trace on [size=KIB] [owned=0|1] with 1 to 65536 KiB"


def not_a_pid(word):
    return f"'{word}' is not a PID; give a positive decimal number"


def not_a_target(name):
    return f"{name} is not a target; /sys/kernel/debug/pmccount lists them"


def test_every_command_and_option_is_accepted(loaded):
    accepted = [
        "add 1",
        "add 1 events=cycles,instructions:u children=0 start=now mode=raw period=100000 owned=0\\n",
        "add 1 children=1 start=exec mode=auto period=0\\0",
        "add 1 mode=shared",
        "add 1 period=2147483648",
        "  ADD  1  Events = Cycles , instructions : U  \\r\\n",
        "add 1".ljust(1024),
    ]
    converse(
        loaded,
        [
            *(step for add in accepted for step in [(add, 0, "ok 1"), "control remove 1"]),
            ("add 1", 0, "ok 1"),
            (f"function 1 {loaded.sh('functions where stepped').strip()} {PROGRAM}", 0, "ok 1"),
            ("reset 1", 0, "ok 1"),
            ("remove 1", 0, "ok 1"),
            ("add all events=instructions mode=raw period=0 owned=0", 0, "ok all"),
            ("reset all", 0, "ok all"),
            ("remove all", 0, "ok all"),
            ("trace on", 0, "ok"),
            ("trace off", 0, "ok"),
            ("trace on size=8 owned=0", 0, "ok"),
            ("trace off", 0, "ok"),
        ],
    )


def test_the_options_of_add_and_reset_take_effect(loaded):
    family = "/usr/bin/sh -c 'known 1000; true'"
    assert loaded.count(family, "cycles", "children=0")["children"] == 0
    assert loaded.count(family, "cycles", "children=1")["children"] == 1
    result = loaded.count("known 105000", "instructions:u", "period=100000", UNPREEMPTED)
    # The count is ten and a half periods, which leaves room for each interrupt's skid. It starts
    # anywhere within a period.
    assert result["instructions:u"] == known(105_000) and result["overflows"] in (10, 11)
    pid = result["pid"]
    assert keyed(loaded.sh(f"control reset {pid}; cat $results/{pid}"))["instructions:u"] == 0
    for options, key, value in [
        ("start=exec", "state", "waiting"),
        ("start=now", "state", "running"),
        ("mode=shared", "mode", "shared"),
    ]:
        out = loaded.sh(f"control add 1 {options}; cat $results/1; control remove 1")
        assert keyed(out)[key] == value


def test_each_spelling_of_an_event_has_its_canonical_name(loaded):
    for spellings, names in [
        ("cpu-cycles,branch-instructions,cycles,branches", "cycles branches"),
        ("branch-misses,cache-references", "branch-misses cache-references"),
        ("cache-misses,instructions:uk,cycles:k", "cache-misses instructions cycles:k"),
        ("r3f24,r0x3f24,cpu/event=0x24,umask=0x3f/,cpu/config=0x3f24/", "r3f24"),
        ("cpu/event=0x24/u,cpu/event=36,edge,inv=1,cmask=2/:k", "r24:u r2840024:k"),
    ]:
        out = loaded.sh(f"control add 1 events={spellings}; cat $results/1; control remove 1")
        assert kept(keyed(out), names.split() + spellings.split(",")) == names.split()


def test_bad_syntax_is_refused_with_its_sentence(loaded):
    sentences = {
        "add 1".ljust(1025): "a command has at most 1024 bytes",
        "add 1\\nadd 2": "this write has several lines; send one command a write",
        "frobnicate": Beginning("unknown command 'frobnicate'; use add, reset, remove"),
        "\\0377\\033": Beginning(r"unknown command '\xff\x1b'; "),
        "x" * 31: Beginning(f"unknown command '{'x' * 30}...'; "),
        "add 1 colour=red": Beginning("unknown option 'colour=red'; add takes events=LIST"),
        "add 1 children=2": Beginning("unknown option 'children=2'; "),
        "add 1 mode=turbo": "unknown mode 'turbo'; use auto, raw or shared",
        "remove 1 2": "unexpected '2' after the command",
        "add 1 mode=raw mode=raw": "'mode' sets what was already given; give it once",
        "add gzip": not_a_pid("gzip"),
        "add 0": not_a_pid("0"),
        "reset": not_a_pid(""),
        "add 1 period=2147483649": BAD_PERIOD,
        "add 1 events=cycels": Beginning("unknown event 'cycels'; use cycles, instructions"),
        "add 1 events=cycles:z": "unknown event modifier 'z'; use u or k",
        "add 1 events=cpu/colour=1/": Beginning("unknown term 'colour' in cpu/.../; use event"),
        "add 1 events=cpu/umask=256/": (
            "the value in 'umask=256' is not a number that fits its field"
        ),
        "add 1 events=r1,r2,r3,r4,r5,r6,r7,r8,r9": "more than 8 events; count them in turns",
        "add all children=1": NOT_FOR_ALL,
        "add all start=exec": NOT_FOR_ALL,
        f"function all 0 {PROGRAM}": NOT_FOR_ALL,
        "trace maybe": f"cannot understand 'maybe'; {TRACE_USAGE}",
        "trace on size=65537": f"cannot understand 'size=65537'; {TRACE_USAGE}",
        "function 1 0": "use: function PID OFFSET PATH",
    }
    converse(loaded, [(command, EINVAL, sentence) for command, sentence in sentences.items()])


def test_a_bad_target_or_event_is_refused_with_its_errno_and_sentence(guest):
    guest.load("max_threads=3")
    zombie, crew = guest.sh("""
        sh -c 'sleep 1000 & echo $! >/tmp/zombie; kill -STOP $$' &
        await_state $! T; read -r child </tmp/zombie
        kill -KILL $child; await_state $child Z
        rm -f /tmp/crew; crew 3 0 1 >/tmp/crew & await '[ -s /tmp/crew ]'
        echo $child $!
    """).split()
    refusals = [
        ("add 4194303", ESRCH, "no process has PID 4194303; give one that is running"),
        (f"add {zombie}", ESRCH, f"process {zombie} has exited; add it first, with start=exec"),
        ("add 1", EEXIST, "process 1 is already a target; reset or remove it"),
        *((f"remove {name}", ESRCH, not_a_target(name)) for name in ("2", "1.1", "1@999", "all")),
        ("reset 2", ESRCH, not_a_target("2")),
        (f"add {crew}", ENOSPC, "more than 3 threads would be followed; raise max_threads"),
        (
            "add 2 mode=shared",
            EBUSY,
            "the live targets use mode=raw, and all share one mode; "
            "leave mode= out, or remove them",
        ),
        (
            "add 2 period=200000",
            EBUSY,
            "the live targets use period=100000, and all share one period; "
            "leave period= out, or remove them",
        ),
        (
            "add 2 events=rffffffffffff",
            EINVAL,
            "rffffffffffff has bits that are no part of an event on CPU 0; check its code",
        ),
        (
            "add 2 events=r1,r2,r3,r4",
            EBUSY,
            "more events than free counters: CPU 0 has none left for r4; ask for fewer, "
            "or stop another target, pinned perf event or the NMI watchdog",
        ),
        (
            "add 2 events=r1b7",
            EINVAL,
            "r1b7 has model-specific rules that only perf knows; use mode=shared",
        ),
    ]
    converse(guest, ["control add 1 period=100000", *refusals])
    assert refusals[0][2] in guest.log()


def test_the_limit_of_targets(loaded):
    fill = "exec 3>/dev/pmccount; for _ in $(seq 511); do echo add 1 owned=1 >&3; done"
    full = ("add 2", ENOSPC, "512 targets are kept already; remove one")
    converse(loaded, [fill, ("add 1", 0, "ok 1"), full])


def test_a_refusal_about_all_tasks_the_log_or_a_function(loaded):
    offset = loaded.sh("functions where stepped").strip()
    function = f"function 1 {offset} {PROGRAM}"
    log_is_owned = "another program owns the log; wait for it to end, or stop it"
    converse(
        loaded,
        [
            "control add all; control add 1",
            ("add all", EEXIST, "all tasks are counted already; reset all, or remove all"),
            "control remove all; exec 3>/dev/pmccount; echo trace on owned=1 >&3",
            ("trace on", EBUSY, log_is_owned),
            ("trace off", EBUSY, log_is_owned),
            "exec 3>&-; control trace on size=7",
            (
                "trace on size=16",
                EBUSY,
                "the log has rings of 8 KiB; to change that, trace off and read it to its end",
            ),
            (
                "trace on owned=1",
                EBUSY,
                "the log is on or has records left; trace off and read it to its end",
            ),
            (
                "function 1 0 /no/file",
                ENOENT,
                "'/no/file' is no regular file (error -2); give a program or library",
            ),
            (
                f"function 1 0x7fffffff {PROGRAM}",
                EINVAL,
                "the kernel cannot probe that offset (error -22); give the file offset of a "
                "function's first instruction, on a kernel with CONFIG_UPROBES",
            ),
            (
                function,
                EPERM,
                "a probe changes a program's code, so it needs CAP_SYS_ADMIN",
                "/usr/bin/setpriv --bounding-set -all,+perfmon",
            ),
            (f"function 1 {int(offset, 16)} {PROGRAM}", 0, "ok 1"),
            (function, EEXIST, "this target has a function already; a target has one at most"),
        ],
    )


def test_a_writer_without_the_capability_is_refused(loaded):
    outcome = loaded.run("""
        exec 3<>/dev/pmccount
        /usr/bin/setpriv --bounding-set -all sh -c 'echo add 1 >&3' || cat <&3
        echo add 1 | /usr/bin/setpriv --bounding-set -all tell
    """)
    assert (outcome.status, outcome.out) == (EPERM, "this needs CAP_PERFMON or CAP_SYS_ADMIN\n")
    assert "Operation not permitted" in outcome.err


def test_disturbed_counters_refuse_a_new_target(loaded):
    disturb = "insmod meddler.ko; echo selector >/sys/module/meddler/parameters/act"
    sentence = (
        "the counters can no longer be trusted (see status); "
        "remove the live targets to start afresh"
    )
    converse(
        loaded,
        [
            f"control add 1; {disturb}; await 'grep -x \"valid no\" $results/status'",
            ("add 2", EIO, sentence),
            ("remove 1", 0, "ok 1"),
            ("add 2", 0, "ok 2"),
        ],
    )


def test_an_owned_target_has_a_serial_number_and_ends_with_its_descriptor(loaded):
    out = loaded.sh("""
        exec 3<>/dev/pmccount
        for subject in 1 1 all; do echo add $subject owned=1 >&3; cat <&3; done
        echo $results/*@*
    """)
    found = re.fullmatch(r"ok (1@\d+)\nok (1@\d+)\nok (all@\d+)\n(.*)\n", out)
    first, second, everything, paths = found.groups()
    files = {path.rpartition("/")[2] for path in paths.split()}
    assert first != second
    assert files >= {first, f"{first}.threads", second, f"{second}.threads", everything}
    assert "@" not in loaded.sh("ls $results")
    name, *replies = loaded.sh("""
        exec 3<>/dev/pmccount
        echo add 1 owned=1 >&3; read -r _ name <&3; echo $name
        for verb in reset remove; do echo $verb $name | tell; done
    """).splitlines()
    assert replies == [f"ok {name}"] * 2
