"""`irq=split`: the interrupts' parts of each count."""

import pytest
from guest import TICKLESS, keyed, known, table

EVENTS = "instructions,instructions:u"
PARTS = ("instructions.hardirq", "instructions.softirq")
RUN = "/sys/module/handlers/parameters/run"


@pytest.fixture
def interrupted(loaded):
    loaded.load_tickless()
    loaded.sh("insmod handlers.ko")
    # Under PREEMPT_RT each interrupt wakes these threads again for as long as they have work, so
    # they must be able to preempt the task that is counted.
    threads = "$(grep -lE '^(ktimers|irq_work)/' /proc/[0-9]*/comm | cut -d / -f 3)"
    loaded.sh(f"for thread in {threads}; do chrt -f -p 78 $thread; done")
    yield loaded
    loaded.sh(f"for thread in {threads}; do chrt -f -p 1 $thread; done")


def interrupt(hard, soft, nested):
    return f"{TICKLESS} /bin/sh -c 'echo {hard} {soft} {nested} >{RUN}'"


def test_each_part_is_exactly_its_handlers_and_a_nested_one_is_counted_once(interrupted):
    def count(events, *turns):
        out = interrupted.sh(f"""
            {TICKLESS} sh -c '
                echo add $$ events={events} irq=split start=paused >/dev/pmccount
                usleep 1000  # The timer is held back from the next switch in.
                echo 1 1 1 >{RUN}  # This runs any lazy irq_work that was waiting for a tick.
                echo resume $$ >/dev/pmccount
                echo {" ".join(map(str, turns))} >{RUN}
                echo pause $$ >/dev/pmccount
                echo $$ >/tmp/pid'
            cat $results/$(cat /tmp/pid)
        """)
        result = keyed(out)
        assert result["valid"] == "yes"
        assert result["instructions"] > sum(result[part] for part in PARTS)
        return result

    # `resume` proves a user-mode counter, which makes the next read of the counters longer. That
    # read is in the first interrupt unless a switch comes first, so these runs have no such event.
    def parts(*turns):
        result = count("instructions", *turns)
        return [result[part] for part in PARTS]

    both = count(EVENTS, 100_000, 100_000, 100_000)
    assert both["instructions:u.hardirq"] == both["instructions:u.softirq"] == 0
    hard, soft = parts(100_000, 100_000, 100_000)
    assert hard > 400_000 and soft > 200_000
    assert parts(300_000, 100_000, 100_000) == [hard + 400_000, soft]
    assert parts(100_000, 400_000, 100_000) == [hard, soft + 600_000]
    assert parts(100_000, 100_000, 500_000) == [hard + 800_000, soft]


@pytest.mark.short_on("intel")
def test_every_table_has_the_parts_and_they_add_up(interrupted):
    add = f"control add all events={EVENTS} irq=split"
    interrupted.sh(f"{add}; {interrupt(3_000_000, 5_000_000, 1)}; control pause all")
    totals = []
    for name in ("all", "all.programs", "all.cgroups")[: 2 if interrupted.cpu == "armv7" else 3]:
        *rows, total = table(interrupted.read(name))
        totals.append([total[part] for part in PARTS])
        assert [sum(row[part] for row in rows) for part in PARTS] == totals[-1]
    totals.append([sum(row[part] for row in table(interrupted.read("all.cpus"))) for part in PARTS])
    assert all(total == totals[0] for total in totals)
    (shell,) = (row for row in table(interrupted.read("all.programs")) if row["program"] == "sh")
    assert shell[PARTS[0]] > 6_000_000 and shell[PARTS[1]] > 10_000_000


@pytest.mark.short_on("arm64")
def test_splitting_changes_no_total_and_is_only_for_those_who_ask(loaded):
    assert loaded.count("known 3000000", EVENTS, "irq=split")["instructions:u"] == known(3_000_000)
    assert PARTS[0] not in loaded.count("known 10", EVENTS, "irq=include")
