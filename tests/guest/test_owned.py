"""`owned=1`, for targets and logs that end with their file descriptor, and `period=` on `add`."""

from errno import EBUSY

import pytest
from guest import keyed, known

pytestmark = [pytest.mark.on("arm64", "intel"), pytest.mark.mode("raw")]
OWNER = """
    exec 3<>/dev/pmccount
    own() { echo "$* owned=1" >&3; cut -s -d ' ' -f 2 <&3; }
"""


@pytest.mark.quick
def test_owned_targets_are_in_no_ones_way_and_end_with_the_descriptor(loaded):
    during, after, result = loaded.sh(f"""{OWNER}
        control add 1; control add all
        one=$(own add 1 events=instructions); two=$(own add 1); all=$(own add all)
        control remove $two; control remove all
        cd $results; echo *.threads all*; echo ---
        awk 'END {{ exit $4 == 0 }}' $all
        exec 3>&-
        echo *; echo ---; cat 1
    """).split("---\n")
    endings = ["", ".cgroups", ".cores", ".cpus", ".programs", ".validity"]
    of_all = [f"all@5{end}" for end in endings if end != ".cgroups" or loaded.cpu != "armv7"]
    assert during.split() == ["1.threads", "1@3.threads", *of_all]
    assert after == "1 1.cores 1.programs 1.threads control cores status\n"
    assert keyed(result)["valid"] == "yes"


def test_an_owned_target_can_be_reset_by_name_from_another_descriptor(loaded):
    out = loaded.sh(f"{OWNER} name=$(own add 1); echo $name; echo reset $name | tell")
    name, reply = out.split("\n", 1)
    assert reply == f"ok {name}\n"


def test_an_owned_log_holds_only_its_owners_threads_and_is_no_one_elses(loaded):
    refusal, theft, *records = loaded.sh(f"""{OWNER}
        nap 1000 1000 1 3>&- & control add $!
        own trace on
        echo trace off | tell || true
        held known 1000
        own add $pid start=exec events=instructions:u >/dev/null
        finish $pid; usleep 20000
        echo trace off >&3; cat $results/trace 2>&1 || true
        while read -r record; do echo "$record"; done <$results/trace
    """).splitlines()
    assert "another program owns the log" in refusal and "busy" in theft
    assert len({record.split()[2] for record in records}) == 1
    counts = [int(record.split("instructions:u=")[1].split()[0]) for record in records]
    assert sum(counts) == known(1000)
    assert loaded.tell("trace on")[0] == 0
    assert loaded.tell("trace on owned=1")[0] == EBUSY


def test_add_can_name_the_period_of_the_first_target(loaded):
    result = loaded.count("known 100000", "cycles:u", "period=10000")
    assert result["cycles:u"] == 2 * known(100_000) and 190 <= result["overflows"] <= 201
    loaded.sh("control add 1")
    assert loaded.result("status")["period"] == 0
    assert loaded.tell("add 2 period=10000")[0] == EBUSY
