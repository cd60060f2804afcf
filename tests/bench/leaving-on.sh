#!/bin/sh
# Measures the whole cost of leaving each tool on, beside a busy redis and beside a build.
#
# A line has a tool, a case and its instructions. The cases of redis and the build are a fixed amount of work,
# and `report` is what the tool does every 15 s. The machine has 450 more cgroups, as a busy node does.

set -eu
cgroups=/sys/fs/cgroup
export PATH="$PATH:$PWD/loads-arm64/usr/bin" LD_LIBRARY_PATH="$PWD/loads-arm64/usr/lib/aarch64-linux-gnu"
by_cgroup='stat -a -e cycles,instructions --for-each-cgroup ^node/ -x, -o /dev/null'

instructions() { SAMPLES=1 cost run "$*" | cut -d . -f 1; }
within() { echo "echo 0 >$cgroups/node/$1/cgroup.procs"; }

# Has every thread of the 450 cgroups run for a moment.
stir() {
	for is_frozen in 1 0; do
		echo $is_frozen >$cgroups/node/crowd/cgroup.freeze
		until grep -q "frozen $is_frozen" $cgroups/node/crowd/cgroup.events; do sleep 0.1; done
	done
	sleep 1.1
}

measure_work() {
	echo "measuring $1 beside redis and a build" >&2
	for clients in 1 50; do
		load="redis-benchmark -q -t set,get -n 10000 -c $clients >/dev/null"
		echo "$1 redis-$clients $(instructions "$(within client); $load")"
	done
	echo "$1 build $(instructions "$(within build); make -s -B -j 2 -C project")"
}

# scrape HEADER: prints the cost of a scrape, less that of a request which reads nothing.
scrape() {
	get="wget -q -O /dev/null --header '$1' http://127.0.0.1:9467"
	echo $(($(instructions "$get/metrics") - $(instructions "$get/healthz")))
}

# least_scrape BEFORE HEADER: prints the least of three, since the kernel's own work adds to some.
least_scrape() { for _ in 1 2 3; do $1 && scrape "$2"; done | sort -n | head -n 1; }

# start COMMAND...: starts a tool, which counts until `stop`.
start() {
	"$@" sh -c 'echo $$ >/tmp/pid; exec sleep 100000' >/dev/null &
	tool=$!
	until [ -s /tmp/pid ]; do sleep 0.1; done
}

stop() {
	kill "$(cat /tmp/pid)"
	wait $tool 2>/dev/null || true
	rm /tmp/pid
	# The scheduler's calls to perf stay on for a second after the last event has gone.
	sleep 2
}

mkdir -p project $cgroups/node/redis $cgroups/node/client $cgroups/node/build $cgroups/node/crowd
# perf finds no cgroup until a controller has been enabled, and needs a descriptor for each.
echo +pids >$cgroups/cgroup.subtree_control
# shellcheck disable=SC3045  # every sh on Linux has -n
ulimit -n 100000
for file in $(seq 100); do
	seq 40 | sed 's/.*/int f&(int x) { return x * & + (x >> 3); }/' >"project/$file.c"
done
# shellcheck disable=SC2016  # make expands these
printf 'all: $(patsubst %%.c,%%.o,$(wildcard *.c))\n%%.o: %%.c\n\ttcc -c $<\n' >project/Makefile
sh -c "$(within redis); exec redis-server --bind 127.0.0.1 --save '' --ignore-warnings ARM64-COW-BUG" >/dev/null &
redis=$!
tenant crowd 900 450 $cgroups/node/crowd >/tmp/ready &
until [ -s /tmp/ready ] && redis-cli ping >/dev/null 2>&1; do sleep 0.1; done

measure_work warm-up >/dev/null
measure_work none

pmccount serve 2>/tmp/said &
until [ -s /tmp/said ]; do sleep 0.1; done
measure_work serve
stir && scrape 'Accept: */*' >/dev/null
echo "serve report $(least_scrape stir 'Accept-Encoding: gzip')"
echo "serve plain $(least_scrape stir 'Accept: */*')"
echo "serve idle $(least_scrape 'sleep 1.1' 'Accept: */*')"
killall pmccount
until rmmod pmccount 2>/dev/null; do sleep 0.1; done
sleep 2

# shellcheck disable=SC2086  # it is several words
start perf $by_cgroup --
measure_work perf
stop
intervals() { instructions "perf $by_cgroup -I 10 --interval-count $1"; }
echo "perf report $((($(intervals 5) - $(intervals 1)) / 4))"
sleep 2

start bpf-counters 2 $redis 1000
measure_work bpf
stop
echo 'bpf report 0'
