// SPDX-License-Identifier: GPL-2.0
/*
 * `waits THREADS`: measures how long pmccount's commands and reads keep others waiting, on one CPU,
 * while the target is a process with THREADS sleeping threads. It does the same for a move of that
 * process to another cgroup, and for a member's storm of threads. The module is loaded and idle.
 *
 * A real-time process wakes every 100 us while each operation runs. In one round it only notes how
 * late it is. In the other it also forks and reaps a child, and notes how much later that is done than
 * it can be at best. Each line of output is "WHO OPERATION MILLISECONDS", with the longest wait.
 */

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

#include "control.h"

enum { GAP_NS = 100000, STACK_BYTES = 256 };

/* What the measuring process shares with the others. */
static volatile struct {
	long long least, most;
	int forks, is_ready;
} *shared;

static int device;

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Starts a process that runs ROLE with a scheduling POLICY, and dies with this one. */
static pid_t start(void (*role)(unsigned long), unsigned long argument, int policy)
{
	struct sched_param priority = { .sched_priority = policy == SCHED_FIFO };
	pid_t child = fork();

	MUST(child >= 0);
	if (child)
		return child;
	MUST(!prctl(PR_SET_PDEATHSIG, SIGKILL) && !sched_setscheduler(0, policy, &priority));
	role(argument);
	_exit(1);
}

static int sleep_for_ever(void *)
{
	for (;;)
		syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
	return 0;
}

/* These are bare threads, because 40,000 of the C library's would not fit in a guest. */
static void be_the_target(unsigned long threads)
{
	char *stacks = aligned_alloc(STACK_BYTES, threads * STACK_BYTES);
	int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;

	MUST(stacks);
	for (unsigned long i = 1; i < threads; i++) {
		MUST(clone(sleep_for_ever, stacks + i * STACK_BYTES, flags, NULL) > 0);
		sched_yield();
	}
	shared->is_ready = 1;
	sleep_for_ever(NULL);
}

/* While a guest's CPU is idle its clock follows the host's, so the CPU is never left idle. */
static void keep_busy(unsigned long)
{
	for (;;)
		spin(1000000);
}

static void fork_and_reap(void)
{
	pid_t child = vfork();

	if (!child)
		_exit(0);
	MUST(waitpid(child, NULL, 0) == child);
}

static void be_kept_waiting(unsigned long)
{
	for (;;) {
		long long due = now() + GAP_NS, late;
		struct timespec until = { due / 1000000000, due % 1000000000 };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
		if (shared->forks)
			fork_and_reap();
		late = now() - due;
		if (late > shared->most)
			shared->most = late;
		if (late < shared->least)
			shared->least = late;
	}
}

static void read_to_the_end(const char *name)
{
	static char text[1 << 16];
	char path[64];
	ssize_t length;
	int file;

	snprintf(path, sizeof(path), RESULTS "%s", name);
	MUST((file = open(path, O_RDONLY)) >= 0);
	while ((length = read(file, text, sizeof(text))) > 0)
		;
	MUST(!length && !close(file));
}

/* Becomes a member with some TARGETS, and has 16 threads start and join one thread after another. */
static void storm(unsigned long targets)
{
	MUST(!setgid(77) && !setuid(1000) && (device = open("/dev/pmccount", O_RDWR)) >= 0);
	while (targets--)
		MUST(!(errno = command(device, "add %d owned=1 events=cycles:u", getpid())));
	for (int i = 0; i < 16; i++)
		start_thread(hatch, NULL);
	shared->is_ready = 1;
	sleep_for_ever(NULL);
}

static void print(const char *operation, const char *subject, long long wait)
{
	printf("%s %s/%s %.3f\n", shared->forks ? "fork" : "real-time", operation, subject,
	       (wait - shared->forks * shared->least) / 1e6);
}

/* Prints the longest wait since that was set to zero. */
static void report(const char *operation, const char *subject)
{
	/* What an operation leaves to a work item counts too. */
	usleep(150000);
	print(operation, subject, shared->most);
}

/* Does OPERATION, such as "add" or "read.threads", to SUBJECT, and prints the longest wait. */
static void measure(const char *operation, const char *subject)
{
	char name[32];

	shared->most = 0;
	if (!strncmp(operation, "read", 4)) {
		snprintf(name, sizeof(name), "%s%s", subject, operation + 4);
		read_to_the_end(name);
	} else if (strcmp(operation, "nothing")) {
		MUST(!(errno = command(device, "%s %s", operation, subject)));
	}
	report(operation, strcmp(subject, "all") ? "pid" : "all");
}

/* Moves process PID to a new cgroup, and back again. */
static void measure_move(const char *pid, const char *subject)
{
	int there, back = open("/sys/fs/cgroup/cgroup.procs", O_WRONLY);

	MUST(!mkdir("/sys/fs/cgroup/waits", 0755));
	there = open("/sys/fs/cgroup/waits/cgroup.procs", O_WRONLY);
	shared->most = 0;
	MUST(!(errno = command(there, "%s", pid)) && !(errno = command(back, "%s", pid)));
	report("move", subject);
	MUST(!close(there) && !close(back) && !rmdir("/sys/fs/cgroup/waits"));
}

/* Once in a while the kernel's own clearing up takes 3 ms, so this gives the middle of three tries. */
static void measure_storm(unsigned long targets, const char *subject)
{
	shared->is_ready = 0;
	pid_t member = start(storm, targets, SCHED_OTHER);

	while (!shared->is_ready)
		usleep(10000);
	long long sum = 0, lowest = 1LL << 60, highest = 0;

	for (int try = 0; try < 3; try++) {
		shared->most = 0;
		usleep(500000);
		long long wait = shared->most;

		sum += wait;
		lowest = wait < lowest ? wait : lowest;
		highest = wait > highest ? wait : highest;
	}
	print("storm", subject, sum - lowest - highest);
	MUST(!kill(member, SIGKILL) && waitpid(member, NULL, 0) == member);
	usleep(300000);
}

static void raise_limit(const char *name)
{
	int file = open(name, O_WRONLY);

	MUST(!(errno = command(file, "1000000")) && !close(file));
}

int main(int, char **argv)
{
	static const char *const on_pid[] = { "nothing", "add", "read", "read.threads", "reset", "remove" };
	static const char *const on_all[] = { "add", "read", "read.programs", "read.cgroups", "reset", "remove" };
	char pid[16];

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	MUST(shared != MAP_FAILED);
	raise_limit("/proc/sys/kernel/threads-max");
	raise_limit("/proc/sys/kernel/pid_max");
	move_to(0);
	snprintf(pid, sizeof(pid), "%d", start(be_the_target, number(argv[1]), SCHED_OTHER));
	while (!shared->is_ready)
		usleep(100000);
	start(keep_busy, 0, SCHED_IDLE);
	MUST((device = open("/dev/pmccount", O_RDWR)) >= 0 && !fchown(device, 0, 77) && !fchmod(device, 0660));

	for (int forks = 0; forks < 2; forks++) {
		shared->forks = forks;
		shared->least = 1LL << 60;
		pid_t waiter = start(be_kept_waiting, 0, SCHED_FIFO);

		usleep(20000);
		for (size_t i = 0; i < sizeof(on_pid) / sizeof(*on_pid); i++)
			measure(on_pid[i], pid);
		for (size_t i = 0; i < sizeof(on_all) / sizeof(*on_all); i++)
			measure(on_all[i], "all");
		measure_move(pid, "idle");
		MUST(!(errno = command(device, "add all")));
		measure_move(pid, "all");
		MUST(!(errno = command(device, "remove all")));
		usleep(300000);
		measure_storm(0, "idle");
		measure_storm(48, "member");
		MUST(!kill(waiter, SIGKILL) && waitpid(waiter, NULL, 0) == waiter);
	}
}
