# shellcheck shell=bash
# Runs the checks and test suites of scripts/test, and adds up their results.

passed=0 failed=0

# Runs a command, copies its output to LOG, and sets `status`. The command is not run under `||`,
# which would turn `set -e` off inside it.
run_logged() {
	local log=$1
	shift
	set +e
	(set -e && "$@") 2>&1 | tee "$log"
	status=${PIPESTATUS[0]}
	set -e
}

# record TITLE PASSED FAILED
record() {
	(($3 == 0)) || say "FAILED: $1"
	passed=$((passed + $2)) failed=$((failed + $3))
}

# check TITLE COMMAND...: runs a linter or a build, which counts as one test.
check() {
	local title=$1 status
	say "$title"
	run_logged /dev/null "${@:2}"
	record "$title" $((status == 0)) $((status != 0))
}

# suite TITLE COMMAND...
#
# Runs cargo test or pytest, and counts the tests in its summary. A suite that runs no test fails,
# since that means that a filter or a move has lost them.
suite() {
	local title=$1 log status good bad
	say "$title"
	log=$(mktemp)
	run_logged "$log" "${@:2}"
	read -r good bad < <(awk '/^test result:|^[0-9]+ (passed|failed|errors?).* in [0-9.]+s/ {
		for (i = 2; i <= NF; i++) {
			if ($i ~ /^passed/) good += $(i - 1)
			if ($i ~ /^(failed|error)/) bad += $(i - 1)
		}
	} END { print good + 0, bad + 0 }' "$log")
	rm "$log"
	((good + bad > 0)) || say "no test ran"
	((bad > 0 || (status == 0 && good > 0))) || bad=1
	record "$title" "$good" "$bad"
}

# Prints the totals, and succeeds if something passed and nothing failed.
conclude() {
	echo "$passed passed, $failed failed"
	((passed > 0 && failed == 0))
}
