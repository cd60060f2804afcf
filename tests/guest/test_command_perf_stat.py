"""The lines that `pmccount perf stat` counts itself, against the real perf in the same guest."""

import itertools
import json
import re

import pytest
from guest import known

pytestmark = [pytest.mark.on("intel"), pytest.mark.mode("shared"), pytest.mark.boot(smp=4)]

FORMATS = ("", "-x';'", "-j")
LOCALES = ("C", "de_DE")
STYLES = list(itertools.product(FORMATS, LOCALES))

E = "-e instructions:u"
KNOWN = "known 100000"
SOFTWARE = "task-clock,cpu-clock,cs,migrations,cs:u,dummy"
# A process that runs in every interval, and a command that lasts for 0.35 s.
BUSY = "$(cat /tmp/busy)"
NAP = "nap 35 10000 1000"
TENANT = "tenant cloned 1000 $cgroups/a $cgroups/a/b"
PHASES = "chrt -f 1 phases enable disable 50000 7000 3<>/tmp/ctl 4<>/tmp/ack"

# Command lines whose user-mode counts are the same in every run.
EXACT = [
    f"-e instructions:u,cycles:u,{SOFTWARE} --log-fd 1 {KNOWN}",
    f"--sync --repeat 3 -e cycles:u,duration_time -- {KNOWN}",
    f"-e cycles:u,cs -r2 --table -- {KNOWN}",
    f"-e cpu-cycles:u,r00c0:u,cycles:u -e cycles:u {KNOWN}",
    f"-e cycles:u,ref-cycles:u -o /tmp/out {KNOWN}",
    f"-e '{{cycles,instructions}}:u',branches:u,cpu/event=0xc0,name=retired/u {KNOWN}",
    f"--all-user -e instructions --append --output=/tmp/out {KNOWN}",
    f"{E} --no-big-num --pre 'known 5' --post 'echo post' {KNOWN}",
    f"{E} -D -1 --control fifo:/tmp/ctl,/tmp/ack {PHASES}",
    f"{E} --delay=-1 --control fd:3,4 {PHASES}",
    f"{E},task-clock -D -1 {KNOWN}",
    f"{E} --quiet {KNOWN}",
    f"-n {KNOWN}",
    f"--null -r 2 {KNOWN}",
    f"{E},cycles:u -a -G a {TENANT}",
    f"{E},cycles:u -a --cgroup a/b,a {TENANT}",
    f"{E},task-clock,cs -a -r 2 --for-each-cgroup a,a/b {TENANT}",
    f"{E} -a --for-each-cgroup '^a.*' {TENANT}",
]
# Those for which only the lines, the names and the exit status are. A C program's start-up reads
# the environment, to which perf adds.
INEXACT = [
    f"{E} -i spawn 3 100000",
    f"{E} --no-scale --hide-zero-events -e dummy /tmp/no-interpreter",
    f"--all-kernel -e cycles {KNOWN}",
    f"{E} sh -c 'exit 7'",
    f"{E} sh -c 'kill -SEGV $$'",
    f"{E} -D 100 {NAP}",
    f"{E} --timeout 300 nap 1000 10000 1000",
    f"{E} --interval-print 60000 --summary {KNOWN}",
    f"{E},task-clock -p {BUSY} -I 200 --interval-count 2",
    f"{E} -t {BUSY} --timeout 200",
    f"{E},task-clock -t 1 {KNOWN}",
    f"-e cycles,cpu-clock -a {NAP}",
    "-e cycles,duration_time --timeout 200",
    f"-e cycles,cs -C 0,2-3 -A {NAP}",
    "-e cycles -a -A -I 200 --interval-count 1",
    f"-e cycles,cs -a --per-core {NAP}",
    "-e cycles -a --per-socket -I 200 --interval-count 1",
    "-e cycles -a -G / -I 200 --interval-count 1",
]

# With this on PATH in the real perf's place, a line that is handed over fails.
OURS = "PATH=/tmp/no-perf:$PATH pmccount perf"

NUMBER = r"(?<![\w.-])[-+]?\d[\d.,]*"


@pytest.fixture
def prepared(loaded):
    loaded.sh(f"""
        nap 1000000 5000 1000 >/dev/null 2>&1 & echo $! >/tmp/busy
        echo '{KNOWN}' >/tmp/no-interpreter; chmod +x /tmp/no-interpreter
        rm -f /tmp/ctl /tmp/ack; mkfifo /tmp/ctl /tmp/ack
        mkdir -p /tmp/no-perf; echo 'exit 99' >/tmp/no-perf/perf; chmod +x /tmp/no-perf/perf
        sed -i '1i #!/bin/sh' /tmp/no-perf/perf
        mkdir -p $cgroups/a/b; echo +pids >$cgroups/cgroup.subtree_control
    """)
    return loaded


def run(guest, tool, arguments, locale="C"):
    """Returns the exit status, and all that was written to each of the three places."""
    # On one CPU, `phases` is always waiting for its answer by the time that the tool acts.
    tool = "taskset 1 " * (PHASES in arguments) + f"env {tool}"
    outcome = guest.run(f"""
        echo old >/tmp/out; status=0; LC_ALL={locale} {tool} stat {arguments} || status=$?
        echo --- >&2; cat /tmp/out >&2; exit $status
    """)
    return outcome.status, f"{outcome.out}---\n{outcome.err}"


def shape(text):
    """The lines of a report, with N for each figure."""
    text = re.sub(r" Note: an unproven.*\n\n", "", text)
    text = re.sub(r"# started on .*", "# started on", text)
    # These depend on the figures: a spread of zero and a bar.
    text = re.sub(r" +\( \+- *[\d.,]+% \)|(?<=\)) #+$", "", text, flags=re.MULTILINE)
    return [" ".join(re.sub(NUMBER, "N", line).split()) for line in text.splitlines()]


def user_counts(text):
    """The figure before each event that counts user mode alone."""
    event = r"(?:(?:cpu-)?cycles|instructions|ref-cycles|branches|r00c0|retired)\b"
    return re.findall(
        rf'(\d[\d.]*?)(?:[.,]0{{6}})?[ ;",:]+(?:unit[ ":,]+event[ ":]+)?{event}', text
    )


def assert_same(guest, arguments, style, is_exact):
    format_flag, locale = style
    (status, ours), (perfs_status, perfs) = (
        run(guest, tool, f"{format_flag} {arguments}", locale) for tool in (OURS, "perf")
    )
    assert (status, shape(ours)) == (perfs_status, shape(perfs)), f"{style}\n{ours}\n{perfs}"
    if is_exact:
        assert user_counts(ours) == user_counts(perfs), f"{style}\n{ours}\n{perfs}"


@pytest.mark.parametrize("arguments", EXACT + INEXACT)
def test_a_command_line_gives_what_perf_gives(prepared, request, arguments):
    """Each line takes the next format and locale in turn, or with --long all of them."""
    own = STYLES[(EXACT + INEXACT).index(arguments) % len(STYLES)]
    for style in STYLES if request.config.getoption("long") else [own]:
        assert_same(prepared, arguments, style, arguments in EXACT)


@pytest.mark.parametrize(
    "split",
    [
        "",
        "-A",
        *(f"--per-{level}" for level in "core die cluster cache cache=L2 socket node".split()),
    ],
)
def test_each_group_of_cpus_has_perfs_count(prepared, split):
    # The tool stays on CPU 1. It visits the others to start and stop perf's events, as taskset does
    # on its way there, and each visit takes far less than a fiftieth of the smallest job.
    job = "sh -c 'taskset 1 known 1000000; taskset 4 known 3000000; taskset 8 known 2000000'"
    prepared.sh("kill $(cat /tmp/busy)")
    arguments = f"-x';' {E} -C 0,2-3 {split} {job}"
    (_, ours), (_, perfs) = (
        run(prepared, f"taskset 2 env {tool}", arguments) for tool in (OURS, "perf")
    )
    assert shape(ours) == shape(perfs)
    names = [
        re.findall(r"^((?:CPU|S|N)\d\S*?;(?:\d+;(?=\d))?)", text, re.M) for text in (ours, perfs)
    ]
    ours, perfs = ([int(count) for count in user_counts(text)] for text in (ours, perfs))
    assert names[0] == names[1] and ours == pytest.approx(perfs, abs=200_000)
    assert sum(ours) == pytest.approx(known(6_000_000), abs=600_000)


def test_the_lines_of_text_are_perfs_to_the_byte(prepared):
    arguments = f"-B -e instructions:u,dummy {KNOWN}"
    for locale, count in zip(LOCALES, (known(100_000), "1.000.051"), strict=True):
        ours, perfs = (run(prepared, tool, arguments, locale)[1] for tool in (OURS, "perf"))
        assert ours.splitlines()[:7] == perfs.splitlines()[:7]
        assert user_counts(ours) == [str(count)]


def test_no_inherit_leaves_out_children_and_threads(loaded):
    def count(arguments):
        return int(user_counts(run(loaded, "pmccount perf", f"{E} {arguments}")[1])[0])

    assert count(f"-i {KNOWN}") == known(100_000)
    for command in ("spawn 3 1000000", "threads 3 1000000"):
        assert count(f"-i {command}") < 1_000_000 < 6_000_000 < count(command)


def test_a_link_called_perf_counts_and_hands_other_commands_to_perf(loaded):
    link = "mkdir -p /tmp/link; ln -sf $(which pmccount) /tmp/link/perf; PATH=/tmp/link:$PATH"
    report = loaded.sh(f"{link}; perf stat -v -x, {E} {KNOWN} 2>&1")
    assert report.startswith("pmccount: instructions:u is") and f"\n{known(100_000)},," in report
    assert loaded.sh(f"{link}; perf --version") == loaded.sh("perf --version")
    assert "They agree" in loaded.sh(f"{link}; pmccount compare {E} {KNOWN} 2>&1")


# Four general counters can't take all six.
CROWD = "branches:u,bus-cycles:u,cache-misses,'{r1,r2,r3}'"


def test_passes_keep_groups_together_and_report_how_far_they_differ(loaded):
    def counts(command):
        arguments = f"--passes -v -j -o - -e {CROWD},r13c:k {command}"
        outcome = loaded.run(f"echo 100000 >/tmp/n; pmccount stat {arguments}")
        assert re.findall(r"in pass (\d)", outcome.err) == [*"1112221"]
        rows = map(json.loads, outcome.out.splitlines())
        return {row["event"]: row["count"] for row in rows}, outcome.err

    steady, _ = counts(KNOWN)
    assert (steady["passes"], steady["bus-cycles:u"]) == (2, 3 * known(100_000))
    assert steady["passes.instructions:u.min"] == steady["passes.instructions:u.max"]
    growing, said = counts("sh -c 'read n; echo 300000 >/tmp/n; exec known $n' </tmp/n")
    difference = growing["passes.instructions:u.max"] - growing["passes.instructions:u.min"]
    assert difference == pytest.approx(2_000_000, abs=1000) and "differed by " in said
