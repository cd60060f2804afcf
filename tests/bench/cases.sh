#!/bin/sh
# Usage: cases.sh TOOL...
#
# The benchmark's cases, for each TOOL: raw, shared, perf or bpf. It runs as root, in a folder with
# the modules and with the workloads on PATH. A line of output is a case's name and its figures.

# shellcheck disable=SC2016  # the commands are expanded by `cost`, which sets PID
set -eu
results=/sys/kernel/debug/pmccount
FOUR=cycles,instructions,instructions:u,instructions:k
TWO=cycles,instructions
cgroups=/sys/fs/cgroup/pmccount-bench
user_access=/proc/sys/kernel/perf_user_access
work=${WORK:-$(mktemp -d)}

# Ends what `in_background` has started.
stop_counter() {
	if [ -e "$work/perf" ]; then
		kill "$(cat "$work/perf")"
		until [ -e "$work/done" ]; do sleep 0.01; done
		# The scheduler's calls to perf stay on for a second after the last event has gone.
		sleep 2
	fi
	rm -f "$work"/*
}

# Ends whatever a case has started.
clear_up() {
	stop_counter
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
	in_background "$counter"
}

# Prints the command that keeps COUNTER running until the case is cleared up.
in_background() {
	echo "($1 sh -c 'echo \$\$ >$work/perf; exec sleep 1000'; touch $work/done) >/dev/null 2>&1 &" \
		"until [ -s $work/perf ]; do [ ! -e $work/done ] || exit 1; sleep 0.01; done; sleep 0.2"
}

# Prints the command that has the tool count two events in each of the benchmark's cgroups.
count_cgroups() {
	case $tool in
	perf) in_background "perf $by_cgroup --" ;;
	*) echo "insmod pmccount.ko mode=$tool; echo add all events=$TWO >/dev/pmccount" ;;
	esac
}

# start_crowd THREADS CGROUPS: makes cgroups, which share that many sleeping threads, and sets crew.
start_crowd() {
	mkdir -p $cgroups
	# perf finds no cgroup until a controller has been enabled.
	echo +pids >${cgroups%/*}/cgroup.subtree_control
	tenant crowd "$1" "$2" $cgroups >"$work/ready" &
	crew=$!
	until [ -s "$work/ready" ]; do sleep 0.05; done
}

stop_crowd() {
	stop_crew
	until grep -q 'populated 0' $cgroups/cgroup.events; do sleep 0.1; done
	rmdir $cgroups/*/ $cgroups
}

# Prints how many descriptors the tool's stat command has open while it counts the cgroups.
descriptors() {
	command=perf
	[ "$tool" = perf ] || { command=pmccount && insmod pmccount.ko "mode=$tool"; }
	# shellcheck disable=SC2086  # it is several words
	echo "$($command $by_cgroup -o /dev/null -- sh -c 'ls /proc/$PPID/fd' | wc -l) 0 0 descriptors"
}

# interval STAT...: prints the cost of one interval of a stat command. It is never idle between two.
interval() {
	for intervals in 1 5; do
		SAMPLES=1 cost run "$* -x, -o /dev/null -I 10 --interval-count $intervals"
	done | xargs | awk '{ print ($5 - $1) / 4, ($6 - $2) / 4, ($7 - $3) / 4, $4 }'
}

cgroup_cases() {
	by_cgroup="stat -a -e $TWO --for-each-cgroup ^${cgroups##*/}/"
	for count in 2 1000; do
		start_crowd $((count * 10)) $count
		added "$tool/cgroups/$count" switch '' \
			"echo \$PID >$cgroups/0/cgroup.procs; echo \$PARTNER >$cgroups/1/cgroup.procs; $(count_cgroups)"
		[ "$tool" = raw ] || report "$tool/descriptors/$count" descriptors
		case $tool/$count in
		perf/1000) report perf/interval interval "perf $by_cgroup" ;;
		*/1000)
			eval "$(count_cgroups)"
			report "$tool/read-cgroups" env SAMPLES=3 cost drain $results/all.cgroups
			eval "$(count_cgroups)"
			for is_frozen in 1 0; do
				echo $is_frozen >$cgroups/cgroup.freeze
				until grep -q "frozen $is_frozen" $cgroups/cgroup.events; do sleep 0.1; done
			done
			report "$tool/read-cgroups/run" env SAMPLES=3 cost drain $results/all.cgroups
			insmod pmccount.ko "mode=$tool"
			report "$tool/interval" interval "pmccount $by_cgroup"
			;;
		esac
		stop_crowd
	done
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

slab_bytes() { awk '$1 ~ /^kmalloc-(cg-|rnd-[0-9]+-)?(32|64|96|128|192|256|512)$/ { sum += $2 * $4 } END { print sum }' /proc/slabinfo; }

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
		case $tool in
		perf) report "perf/region/$count" cost group "$count" ;;
		raw | shared)
			report "$tool/region/$count" cost region \
				"insmod pmccount.ko mode=$tool; echo add \$PID regions=1 events=$events >/dev/pmccount"
			;;
		esac
	done
	case $tool in
	raw | shared) counter="insmod pmccount.ko mode=$tool; $(in_background 'pmccount stat -e cycles -p $PID --')" ;;
	*) counter=$(attach cycles '$PID') ;;
	esac
	added "$tool/fork" fork "$counter"
	if [ "$tool" = perf ]; then
		[ ! -e $user_access ] || { before=$(cat $user_access) && echo 1 >$user_access; }
		report perf/rdpmc cost rdpmc 1
		[ ! -e $user_access ] || echo "$before" >$user_access
	fi
}

own_cases() {
	load="insmod pmccount.ko mode=$tool"
	added "$tool/idle" switch "$load" ''
	added "$tool/one/log" switch '' "$(attach cycles '$PID'); echo trace on >/dev/pmccount"
	added "$tool/both/log" switch "$(attach cycles '$PID'); echo trace on >/dev/pmccount" ''
	added "$tool/both/all" switch "$load; echo add all >/dev/pmccount" ''
	added "$tool/both/irq" switch "$load; echo add all irq=split >/dev/pmccount" ''
	added "$tool/fork/all" fork "$load; echo add all >/dev/pmccount"
	report "$tool/thread/all" env SAMPLES=3 "UNDO=WORK=$work $0 clear" \
		cost lives "$load; echo add all >/dev/pmccount"
	$load pid=$third
	report "$tool/thread/others" median env "UNDO=WORK=$work $0 stop" \
		cost thread "$(in_background "$0 hold $third")"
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

# hold PID COMMAND...: runs COMMAND while there are 400 more targets of process PID.
hold() {
	exec 3<>/dev/pmccount
	for _ in $(seq 400); do echo "add $1 owned=1" >&3; done
	shift
	exec "$@"
}

case $1 in
clear) clear_up && exit ;;
stop) stop_counter && exit ;;
hold) shift && hold "$@" ;;
esac
sleep 100000 &
third=$!
trap 'kill $third; clear_up; rmdir "$work"' EXIT
# perf needs a descriptor for each cgroup, event and CPU.
# shellcheck disable=SC3045  # every sh on Linux has -n
ulimit -n 1000000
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
		cgroup_cases
		;;
	*)
		tries=1
		common_cases
		[ "$tool" != perf ] || cgroup_cases
		;;
	esac
done
