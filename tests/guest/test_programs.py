"""`<pid>.programs` and `all.programs`: the counts of each program."""

import pytest
from guest import known, table

pytestmark = pytest.mark.portable

USER = "instructions:u"
ADD = f"control add all events={USER},cycles"
# Other names for `known`.
LINKS = "mkdir -p /tmp/bin; cd /tmp/bin; ln -sf /usr/local/bin/known cc; ln -sf cc ld"


def by_name(text):
    """The rows of a valid table, once they have been seen to be ranked and to add up."""
    *rows, total = table(text)
    ranked = [row for row in rows if isinstance(row["rank"], int)]
    assert [row["rank"] for row in ranked] == list(range(1, len(ranked) + 1))
    assert [row[USER] for row in ranked] == sorted((row[USER] for row in ranked), reverse=True)
    assert total["rank"] == "total" and sum(row[USER] for row in rows) == total[USER]
    for row in rows:
        assert row["valid"] == "yes"
        share = 100 * row[USER] / max(total[USER], 1)
        assert float(row["percent"]) == pytest.approx(share, abs=0.01)
    return {row["program" if row in ranked else "rank"]: row for row in (*rows, total)}


def test_each_program_of_a_build_has_exactly_its_own_work(loaded):
    build = "/bin/sh -c 'for i in 1 2 3; do ./cc 70000; done; ./ld 500; exec ./ld 900'"
    result = loaded.count(build, USER, prefix=f"{LINKS}; {ADD}")
    own, everyone = (by_name(loaded.read(f"{it}.programs")) for it in (result["pid"], "all"))
    assert list(own) == ["cc", "sh", "ld", "total"] and own["total"][USER] == result[USER]
    for rows in (own, everyone):
        assert (rows["cc"][USER], rows["cc"]["exits"]) == (3 * known(70_000), 3)
        assert (rows["ld"][USER], rows["ld"]["threads"]) == (known(500) + known(900), 0)
    assert everyone["idle"][USER] == 0 and everyone["init"]["threads"] >= 1


@pytest.mark.short_on("arm64")
def test_a_thread_that_renames_itself_stays_in_its_program(loaded):
    result = loaded.count("/bin/sh -c 'echo other >/proc/$$/comm; known 10; true'", USER)
    assert list(by_name(loaded.read(f"{result['pid']}.programs"))) == ["sh", "known", "total"]


@pytest.mark.short_on("arm64")
def test_an_exec_by_another_thread_than_the_leader_divides_the_process(loaded):
    result = loaded.count("thread-exec known 4000", USER)
    rows = by_name(loaded.read(f"{result['pid']}.programs"))
    assert (rows["known"][USER], rows["total"][USER]) == (known(4000), result[USER])


@pytest.mark.short_on("intel")
@pytest.mark.parametrize("target", ["all", "$$"])
def test_a_pause_and_a_reset_apply_to_the_programs(loaded, target):
    out = loaded.sh(f"""
        {LINKS}; control add {target} events={USER}
        ./cc 100; control pause {target}; ./cc 5000; ./ld 5000; control resume {target}; ./cc 100
        cat $results/{target}.programs; echo
        control reset {target}; ./ld 300; cat $results/{target}.programs
    """)
    paused, reset = map(by_name, out.split("\n\n"))
    assert (paused["cc"][USER], paused["ld"][USER]) == (2 * known(100), 0)
    assert reset["ld"][USER] == known(300) and "cc" not in reset


@pytest.mark.on("arm64")
@pytest.mark.mode("shared")
@pytest.mark.not_on_debug
@pytest.mark.short_on()
def test_programs_past_the_limit_are_summed_until_a_reset_makes_room(loaded):
    result = loaded.count("aliases 4200 /usr/local/bin/known 10", USER, prefix=ADD)
    rows = by_name(loaded.read(f"{result['pid']}.programs"))
    # One of the 4,096 names is `aliases`.
    assert len(rows) == 4096 + 2 and rows["others"][USER] == (4200 - 4095) * known(10)
    assert rows["total"][USER] == result[USER]
    assert "others" in by_name(loaded.read("all.programs"))
    after = by_name(loaded.sh(f"{LINKS}; control reset all; ./cc 70; cat $results/all.programs"))
    assert after["cc"][USER] == known(70) and "others" not in after


@pytest.mark.short_on("intel")
@pytest.mark.boot(smp=4)
def test_the_kernels_threads_for_each_cpu_are_one_program(loaded):
    rows = by_name(loaded.sh(f"{ADD}; cat $results/all.programs"))
    assert rows["migration"]["threads"] == int(loaded.sh("nproc"))
    assert [name for name in rows if "/" in str(name)] == []


@pytest.mark.short_on("intel")
@pytest.mark.boot(smp=4)
def test_the_programs_only_grow_while_execs_go_on(loaded):
    out = loaded.sh(f"""
        (for loop in 1 2; do while :; do env known 100; done & done; wait) &
        {ADD}; control add $! events={USER}
        for turn in $(seq 10); do
            cat $results/all.programs; echo; cat $results/$!.programs; echo
        done
    """)
    reads = [by_name(text) for text in out.strip("\n").split("\n\n")]
    for earlier, later in zip(reads, reads[2:], strict=False):
        assert all(
            row[USER] <= later[name][USER] < 2**60 for name, row in earlier.items() if row[USER]
        )
