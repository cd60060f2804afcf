#!/bin/sh
# Usage: cases.sh TOOL...
#
# The benchmark's cases, for each TOOL: raw, shared, perf or bpf. It runs as root, in a folder with
# the modules and with the workloads on PATH. A line of output is a case's name and its figures.

# shellcheck disable=SC2016  # the commands are expanded by `cost`, which sets PID
set -eu
results=/sys/kernel/debug/pmccount
FOUR=cycles,instructions,instructions:u,instructions:k
work=${WORK:-$(mktemp -d)}

# Ends whatever a case has started.
clear_up() {
	if [ -e "$work/perf" ]; then
		kill "$(cat "$work/perf")"
		until [ -e "$work/done" ]; do sleep 0.01; done
		# The scheduler's calls to perf stay on for a second after the last event has gone.
		sleep 2
	fi
	rm -f "$work"/*
	for module in client pmccount floor; do rmmod $module 2>/dev/null || true; done
}

# report NAME COMMAND...
report() {
	name=$1
	shift
	echo "measuring $name" >&2
	echo "$name $("$@" || echo failed)"
	clear_up
}

# median COMMAND...: prints the middle one of the lines of $tries runs.
median() {
	for _ in $(seq "$tries"); do "$@"; done | sort -n | sed -n "$((tries / 2 + 1))p" | grep .
}

# added NAME ARGUMENT...: reports what `cost` finds, less what it finds once that has been cleared up.
added() {
	name=$1
	shift
	report "$name" median env "UNDO=WORK=$work $0 clear" cost "$@"
}

# repeat NAME LOOP: reports 1 and 1,001 turns of one of the loops in tests/modules/client.c.
repeat() {
	for turns in 1 1001; do
		$load && insmod client.ko flags=0 events=cycles
		report "$tool/$1/$turns" cost write /sys/module/client/parameters/run "$2 $turns"
	done
}

# attach EVENTS PID [PROCESSES]
#
# Prints the command that has the tool count EVENTS in process PID and its future children. The BPF
# program does not follow forks, so it is told how many processes to count, numbered from PID.
attach() {
	case $tool in
	raw | shared) echo "insmod pmccount.ko mode=$tool events=$1 pid=$2" && return ;;
	perf) counter="perf stat -e $1 -p $2 --" ;;
	bpf) counter="bpf-counters $(echo "$1" | tr , ' ' | wc -w) $2 ${3:-1}" ;;
	esac
	echo "($counter sh -c 'echo \$\$ >$work/perf; exec sleep 1000'; touch $work/done) >/dev/null 2>&1 &" \
		"until [ -s $work/perf ]; do [ ! -e $work/done ] || exit 1; sleep 0.01; done; sleep 0.2"
}

# Starts a process with N more threads, which sleep, and sets crew.
start_crew() {
	crew "$1" 0 1 >"$work/ready" &
	crew=$!
	until [ -s "$work/ready" ]; do sleep 0.05; done
}

stop_crew() {
	kill $crew
	wait $crew 2>/dev/null || true
}

slab_bytes() { awk '$1 ~ /^kmalloc-(rnd-[0-9]+-)?(64|96|128|192|256)$/ { sum += $2 * $4 } END { print sum }' /proc/slabinfo; }

bytes_per_thread() {
	insmod pmccount.ko "mode=$tool" "events=$FOUR" pid=1
	before=$(slab_bytes)
	echo add all >/dev/pmccount
	echo "$((($(slab_bytes) - before) / $(awk '$1 == "threads" { print $2 }' $results/status))) 0 0 bytes"
}

common_cases() {
	for events in cycles $FOUR; do
		[ "$events" = cycles ] && count=1 || count=4
		added "$tool/one/$count" switch '' "$(attach "$events" '$PID')"
		added "$tool/both/$count" switch "$(attach "$events" '$PID' 500)" ''
		added "$tool/neither/$count" switch "$(attach "$events" $third)" ''
	done
	added "$tool/fork" fork "$(attach cycles '$PID')"
}

own_cases() {
	load="insmod pmccount.ko mode=$tool"
	added "$tool/idle" switch "$load" ''
	added "$tool/one/log" switch '' "$(attach cycles '$PID'); echo trace on >/dev/pmccount"
	added "$tool/both/log" switch "$(attach cycles '$PID'); echo trace on >/dev/pmccount" ''
	added "$tool/both/all" switch "$load; echo add all >/dev/pmccount" ''
	$load pid=$third
	report "$tool/read" cost read $results/$third
	repeat loop no-reads
	repeat api cpu-reads
	repeat api-event event-reads
	[ "$tool" != raw ] || repeat api-floor bare-reads
	for threads in 1000 10000; do
		start_crew $threads
		added "$tool/one/$threads" switch '' "$(attach cycles "$crew,\$PID")"
		[ $threads = 1000 ] || report "$tool/memory" bytes_per_thread
		$load && echo add all >/dev/pmccount
		report "$tool/read-all/$threads" env SAMPLES=3 cost read $results/all
		stop_crew
	done
}

[ "$1" != clear ] || { clear_up && exit; }
sleep 100000 &
third=$!
trap 'kill $third; clear_up; rmdir "$work"' EXIT
tries=3
report nothing cost switch '' ''
added probe switch 'insmod floor.ko' ''
added probe/clock switch 'insmod floor.ko work=1' ''
added probe/record switch 'insmod floor.ko work=2' ''
for tool; do
	case $tool in
	raw | shared)
		tries=3
		common_cases
		own_cases
		;;
	*)
		tries=1
		common_cases
		;;
	esac
done
