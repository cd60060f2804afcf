# shellcheck shell=dash disable=SC2034,SC2016  # it is read by the tests' scripts
# Shell functions for the tests' scripts. machine.py sources this file before each script.

results=/sys/kernel/debug/pmccount
cgroups=/sys/fs/cgroup

# Sends a command to the module.
control() { echo "$*" >/dev/pmccount; }

# counted OPTIONS COMMAND...: runs COMMAND as a target from its exec. Its PID is left in /tmp/pid.
counted() { sh -c 'echo $$ >/tmp/pid; echo "add $$ start=exec $0" >/dev/pmccount && exec "$@"' "$@"; }

# inside CGROUP COMMAND...: runs COMMAND in a cgroup, which it enters as `docker exec` does.
inside() { sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"' "$@"; }

# Removes every cgroup below the current folder. A path may be too long to name at once.
remove_cgroups() {
	for cgroup in */; do
		[ ! -d "$cgroup" ] || { (cd -P "$cgroup" 2>/dev/null && remove_cgroups); await 'rmdir "$cgroup"'; }
	done
}

# Waits until the shell command in $1 succeeds.
await() {
	tries=0
	until eval "$1" >/dev/null 2>&1; do
		tries=$((tries + 1))
		[ "$tries" -lt 2000 ] || { echo "gave up waiting for: $1" >&2 && return 1; }
		usleep 10000
	done
}

# Waits until process $1 is in the state with the letter $2.
await_state() { await "grep -q '^State:.$2' /proc/$1/status"; }

# Waits until process $1 has the name $2. It uses only builtins, because on a slow kernel the process
# could exit before another program has started.
await_name() {
	while read -r name <"/proc/$1/comm"; do [ "$name" != "$2" ] || return 0; done
	return 1
}

# held COMMAND...: starts a process that stops before it runs COMMAND, and sets pid.
held() {
	sh -c 'kill -STOP $$; exec "$@"' sh "$@" &
	pid=$!
	await_state "$pid" T
}

# Resumes a process that `held` started, and waits for it to exit.
finish() {
	kill -CONT "$1"
	wait "$1"
}

# Kills the test's processes, brings all CPUs online, removes all cgroups, unloads all modules, and
# prints the new lines of the kernel log. It runs after every test, so it starts few programs.
clean_up() {
	read -r permanent </tmp/permanent
	for process in /proc/[0-9]*; do
		process=${process#/proc/}
		case " $permanent $$ " in
		*" $process "*) ;;
		*) [ ! -e "/proc/$process/exe" ] || kill -KILL "$process" 2>/dev/null || true ;;
		esac
	done
	for cpu in /sys/devices/system/cpu/cpu[1-9]/online; do
		[ ! -e "$cpu" ] || echo 1 >"$cpu"
	done
	! cd $cgroups 2>/dev/null || remove_cgroups
	modules=''
	while read -r module _; do modules="$modules $module"; done </proc/modules
	for module in $modules; do await "rmmod $module"; done
	dmesg -c
}
