"""`pmccount perf stat` against the real perf, in the same guest."""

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
SOFTWARE = "task-clock,cpu-clock,faults,minor-faults,major-faults,cs,migrations,cs:u,dummy"
# A process that runs in every interval, and a command that lasts for 0.35 s.
BUSY = "$(cat /tmp/busy)"
NAP = "nap 35 10000 1000"
TENANT = "tenant cloned 1000 $cgroups/a $cgroups/a/b"
PHASES = "chrt -f 1 phases enable disable 50000 7000 3<>/tmp/ctl 4<>/tmp/ack"

# Command lines whose user-mode counts are the same in every run.
EXACT = [
    f"-e instructions:u,cycles:u,{SOFTWARE} --log-fd 1 {KNOWN}",
    f"--sync --repeat 3 -e cycles:u,duration_time,user_time,system_time -- {KNOWN}",
    f"-e cycles:u,faults:u -r2 --table -- {KNOWN}",
    f"-e cpu-cycles:u,r00c0:u,cycles:u -e cycles:u {KNOWN}",
    f"-e cycles:u,ref-cycles:u,stalled-cycles-frontend,dTLB-loads -o /tmp/out {KNOWN}",
    f"-e '{{cycles,instructions}}:u',branches:uD,cpu/event=0xc0,name=retired/u {KNOWN}",
    f"--all-user -e instructions --append --output=/tmp/out {KNOWN}",
    f"{E} --no-big-num -d --pre 'known 5' --post 'echo post' {KNOWN}",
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
    f"{E} --no-scale --hide-zero-events -e major-faults /tmp/no-interpreter",
    f"--all-kernel -e cycles {KNOWN}",
    f"{E} sh -c 'exit 7'",
    f"{E} sh -c 'kill -SEGV $$'",
    f"{E} -D 100 {NAP}",
    f"{E} --timeout 300 nap 1000 10000 1000",
    f"{E} --interval-print 60000 --summary {KNOWN}",
    f"{E},task-clock -p {BUSY} -I 200 --interval-count 2",
    f"{E},cs -p {BUSY} --per-thread {NAP}",
    f"{E} -t {BUSY} --timeout 200",
    f"{E},task-clock,user_time -t 1 {KNOWN}",
    f"-a {NAP}",
    "-e cycles,duration_time --timeout 200",
    f"-e cycles,cs -C 0,2-3 -A {NAP}",
    "-e cycles -a -A -I 200 --interval-count 1",
    f"-e cycles,cs,duration_time -a --per-core {NAP}",
    "-e cycles -a --per-socket -I 200 --interval-count 1",
    *(f"-e cycles -a --per-{level} {NAP}" for level in ("die", "cluster", "cache", "node")),
    f"-e cycles -a --per-cache=L2 {NAP}",
    "-e cycles -a -G / -I 200 --interval-count 1",
]

NUMBER = r"(?<![\w.-])[-+]?\d[\d.,]*|\bnan\b"


@pytest.fixture
def prepared(loaded):
    loaded.sh(f"""
        nap 1000000 5000 1000 >/dev/null 2>&1 & echo $! >/tmp/busy
        echo '{KNOWN}' >/tmp/no-interpreter; chmod +x /tmp/no-interpreter
        rm -f /tmp/ctl /tmp/ack; mkfifo /tmp/ctl /tmp/ack
        mkdir -p $cgroups/a/b; echo +pids >$cgroups/cgroup.subtree_control
    """)
    return loaded


def run(guest, tool, arguments, locale="C"):
    """Returns the exit status, and all that was written to each of the three places."""
    # On one CPU, `phases` is always waiting for its answer by the time that the tool acts.
    tool = "taskset 1 " * (PHASES in arguments) + tool
    outcome = guest.run(f"""
        echo old >/tmp/out; status=0; LC_ALL={locale} {tool} stat {arguments} || status=$?
        echo --- >&2; cat /tmp/out >&2; exit $status
    """)
    return outcome.status, f"{outcome.out}---\n{outcome.err}"


def shape(text):
    """The lines of a report, with N for each figure."""
    text = re.sub(r" Note: an unproven.*\n\n", "", text)
    text = re.sub(r"# started on .*", "# started on", text)
    # These depend on the figures: a spread of zero, a bar, perf's multiplexing and a verdict.
    text = re.sub(r" +\( \+- *[\d.,]+% \)| +\([\d.,]+%\)|(?<=\)) #+$", "", text, flags=re.MULTILINE)
    text = re.sub(r'"(good|bad)"', "VERDICT", text)
    text = re.sub(r";;(?=\S+  \w+$)", ";0;", text, flags=re.MULTILINE)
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
        run(guest, tool, f"{format_flag} {arguments}", locale) for tool in ("pmccount perf", "perf")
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


@pytest.mark.parametrize("style", STYLES, ids=str)
def test_the_default_events_in_every_format_and_locale(loaded, style):
    assert_same(loaded, "known 20000000", style, is_exact=False)


@pytest.mark.on("intel/skylake")
@pytest.mark.boot(smp=1)
def test_the_detailed_events_and_a_vendors(loaded):
    assert_same(loaded, "-d known 100000000", STYLES[2], is_exact=False)
    assert_same(loaded, f"-e uops_issued.any:u,instructions:u {KNOWN}", STYLES[0], is_exact=True)


def test_the_lines_of_text_are_perfs_to_the_byte(loaded):
    arguments = f"-B -e instructions:u,stalled-cycles-backend {KNOWN}"
    for locale, count in zip(LOCALES, (known(100_000), "1.000.051"), strict=True):
        ours, perfs = (
            run(loaded, tool, arguments, locale)[1] for tool in ("pmccount perf", "perf")
        )
        assert ours.splitlines()[:7] == perfs.splitlines()[:7]
        assert user_counts(ours) == [str(count)]


def test_no_inherit_leaves_out_children_and_threads(loaded):
    def count(arguments):
        return int(user_counts(run(loaded, "pmccount perf", f"{E} {arguments}")[1])[0])

    assert count(f"-i {KNOWN}") == known(100_000)
    for command in ("spawn 3 1000000", "threads 3 1000000"):
        assert count(f"-i {command}") < 1_000_000 < 6_000_000 < count(command)


def test_each_mistake_has_perfs_exit_status(loaded):
    for arguments in [
        "-e nonesuch true",
        "--nonesuch true",
        "-e cycles nonesuch",
        "-e stalled-cycles-backend true",
        "-p 999999 true",
        "-A true",
        "-a -e cycles -G nonesuch true",
        "-x, -j true",
        "--table true",
        "-I 100 --timeout 100 true",
        "-o /no/folder/file true",
    ]:
        assert run(loaded, "pmccount perf", arguments)[0] == run(loaded, "perf", arguments)[0] != 0


def test_a_link_called_perf_counts_and_hands_other_commands_to_perf(loaded):
    link = "mkdir -p /tmp/link; ln -sf $(which pmccount) /tmp/link/perf; PATH=/tmp/link:$PATH"
    report = loaded.sh(f"{link}; perf stat -v -x, {E} {KNOWN} 2>&1")
    assert report.startswith("pmccount: instructions:u is") and f"\n{known(100_000)},," in report
    assert loaded.sh(f"{link}; perf --version") == loaded.sh("perf --version")
    assert "They agree" in loaded.sh(f"{link}; pmccount compare {E} {KNOWN} 2>&1")


def test_what_is_left_out_is_refused_by_name(loaded):
    for arguments, words in [
        ("-M IPC", "-M is not supported; name the events"),
        ("--topdown", "--topdown is not supported"),
        ("-e sched:sched_switch", "is a tracepoint"),
        ("-e msr/tsc/", "msr is not a core PMU"),
    ]:
        status, text = run(loaded, "pmccount perf", f"{arguments} true")
        assert status == 129 and words in text, text
    assert "tip" not in loaded.run("pmccount trace -d -o - true").err


# Four general counters can't take all six.
CROWD = "branches:u,bus-cycles:u,cache-misses,'{r1,r2,r3}'"


def test_events_that_do_not_fit_are_not_counted_and_never_estimated(loaded):
    status, text = run(loaded, "pmccount perf", f"-e {CROWD},cycles:u {KNOWN}")
    assert status == 0 and re.findall(r"<not counted> +(\S+)", text) == ["r1", "r2", "r3"]
    assert re.search(rf" {2 * known(100_000)} +cycles:u", text) and "--passes" in text
    outcome = loaded.run(f"pmccount stat -e {CROWD} {KNOWN}")
    assert outcome.status == 125 and "--passes" in outcome.err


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
