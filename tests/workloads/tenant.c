// SPDX-License-Identifier: GPL-2.0
/*
 * Does work of known length in cgroups. Each CGROUP is the path of a folder.
 *
 *   tenant self TURNS CGROUP...      moves itself to each in turn, and spins TURNS * N in the Nth
 *   tenant asleep TURNS CGROUP...    the same, but its parent moves it while it is stopped
 *   tenant threads TURNS CGROUP...   the same with a thread for each, which alone is moved
 *   tenant cloned TURNS CGROUP...    the same with a child for each, which is cloned into it
 *   tenant running FROM TO           moves a child that is spinning on CPU 1. It prints the turns that
 *                                    the child had made just before the move, and just after it.
 *   tenant churn TURNS N CGROUP      N times: makes a cgroup there, has a child spin in it, removes it
 *   tenant crowd THREADS N CGROUP    makes N cgroups there, and shares THREADS sleeping threads among
 *                                    them. It prints a line, and waits to be killed.
 */

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "workload.h"

static unsigned long turns;
static char **cgroups;

/* Writes ID, where 0 means the caller, to a FILE of CGROUP. */
static void move(const char *cgroup, const char *file, pid_t id)
{
	char path[4096];
	int list;

	snprintf(path, sizeof(path), "%s/%s", cgroup, file);
	MUST((list = open(path, O_WRONLY)) >= 0 && dprintf(list, "%d", id) > 0 && !close(list));
}

/* Forks a child that starts in CGROUP. */
static pid_t fork_into(const char *cgroup)
{
	int folder = open(cgroup, O_PATH);
	struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = folder };
	pid_t child;

	MUST(folder >= 0 && (child = syscall(SYS_clone3, &args, sizeof(args))) >= 0);
	MUST(!child || !close(folder));
	return child;
}

static void spin_in_child(const char *cgroup, unsigned long length)
{
	pid_t child = fork_into(cgroup);

	if (!child) {
		spin(length);
		_exit(0);
	}
	MUST(waitpid(child, NULL, 0) == child);
}

static void *spin_in_thread(void *place)
{
	move(cgroups[(long)place], "cgroup.threads", 0);
	spin(turns * ((long)place + 1));
	return NULL;
}

/*
 * A child tells its parent that it has stopped before it leaves the CPU, and can be preempted in
 * between. A read of this file waits until it is off the run queue.
 */
static void wait_until_stopped(pid_t child)
{
	char text[256];
	int file;

	MUST(waitpid(child, NULL, WUNTRACED) == child);
	snprintf(text, sizeof(text), "/proc/%d/syscall", child);
	MUST((file = open(text, O_RDONLY)) >= 0 && read(file, text, sizeof(text)) > 0 && !close(file));
}

static void move_while_asleep(void)
{
	pid_t child = fork();

	for (long i = 0; cgroups[i]; i++) {
		if (!child) {
			raise(SIGSTOP);
			spin(turns * (i + 1));
			continue;
		}
		wait_until_stopped(child);
		move(cgroups[i], "cgroup.procs", child);
		MUST(!kill(child, SIGCONT));
	}
	MUST(!child || waitpid(child, NULL, 0) == child);
}

static void move_while_running(const char *from, const char *to)
{
	enum { STEP = 10000, LEAD = 10000000 };
	volatile unsigned long *made =
		mmap(NULL, sizeof(*made), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned long before, after;
	pid_t child;

	move_to(1);
	if (!(child = fork_into(from)))
		for (;; *made += STEP)
			spin(STEP);
	move_to(0);
	while ((before = *made) < LEAD)
		usleep(1000);
	move(to, "cgroup.procs", child);
	/* A CPU takes a pending interrupt before it has made many more turns. */
	for (unsigned long seen = *made; (after = *made) < seen + 10 * STEP;)
		;
	while (*made < after + LEAD)
		usleep(1000);
	MUST(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
	printf("%lu %lu\n", before, after);
}

static void *sleep_for_ever(void *)
{
	for (;;)
		pause();
	return NULL;
}

/* Starts a process of THREADS sleeping threads in CGROUP, and waits until they all exist. */
static void populate(const char *cgroup, unsigned long threads)
{
	int ready[2];
	char byte;

	MUST(!pipe(ready));
	if (!fork_into(cgroup)) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		while (--threads)
			start_thread(sleep_for_ever, NULL);
		close(ready[1]);
		sleep_for_ever(NULL);
	}
	MUST(!close(ready[1]) && !read(ready[0], &byte, 1) && !close(ready[0]));
}

static void make_many(int is_crowd, unsigned long count, const char *parent)
{
	char path[4096];

	for (unsigned long i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/%lu", parent, i);
		MUST(!mkdir(path, 0755));
		if (is_crowd) {
			populate(path, turns / count);
			continue;
		}
		spin_in_child(path, turns);
		MUST(!rmdir(path));
	}
	if (is_crowd) {
		MUST(puts("ready") >= 0 && !fflush(stdout));
		sleep_for_ever(NULL);
	}
}

int main(int count, char **argv)
{
	const char *way = argv[1];

	MUST(count > 3);
	turns = number(argv[2]);
	cgroups = argv + 3;
	if (!strcmp(way, "running")) {
		move_while_running(argv[2], argv[3]);
	} else if (!strcmp(way, "asleep")) {
		move_while_asleep();
	} else if (!strcmp(way, "churn") || !strcmp(way, "crowd")) {
		make_many(!strcmp(way, "crowd"), number(argv[3]), argv[4]);
	} else {
		for (long i = 0; cgroups[i]; i++) {
			if (!strcmp(way, "threads")) {
				MUST(!pthread_join(start_thread(spin_in_thread, (void *)i), NULL));
			} else if (!strcmp(way, "cloned")) {
				spin_in_child(cgroups[i], turns * (i + 1));
			} else {
				move(cgroups[i], "cgroup.procs", 0);
				spin(turns * (i + 1));
			}
		}
	}
}
