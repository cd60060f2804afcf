// SPDX-License-Identifier: GPL-2.0
/*
 * `swarm N`: N times, attaches to a process whose threads are starting and ending as fast as they can.
 * The process then stops doing so, and the target's live threads must be exactly those in /proc.
 */

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>

#include "control.h"

enum { SLEEPERS = 100, CHAINS = 6 };

static volatile struct {
	_Atomic int links, is_told_to_stop, stopped;
} *shared;

static void *sleep_for_ever(void *)
{
	for (;;)
		pause();
	return NULL;
}

/* Each thread of a chain starts the next and exits, so one that is missed takes all the rest along. */
static void *link_of_a_chain(void *)
{
	if (shared->is_told_to_stop) {
		shared->stopped++;
		sleep_for_ever(NULL);
	}
	shared->links++;
	pthread_detach(start_thread(link_of_a_chain, NULL));
	return NULL;
}

static int threads_in_proc(pid_t pid)
{
	char path[32];
	int count = -2;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	DIR *folder = opendir(path);

	MUST(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static int running_rows(pid_t pid)
{
	char path[64];
	int count = 0, file;

	snprintf(path, sizeof(path), RESULTS "%d.threads", pid);
	MUST((file = open(path, O_RDONLY)) >= 0);
	for (char *text = reread(file); (text = strstr(text, " running yes ")); text++)
		count++;
	close(file);
	return count;
}

int main(int, char **argv)
{
	int device = open("/dev/pmccount", O_RDWR);

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (unsigned long turn = 0; turn < number(argv[1]); turn++) {
		shared->links = shared->is_told_to_stop = shared->stopped = 0;
		pid_t child = fork();

		if (!child) {
			/* The walk meets these first, which gives the chains time to move on. */
			for (int i = 0; i < SLEEPERS; i++)
				start_thread(sleep_for_ever, NULL);
			for (int i = 0; i < CHAINS; i++)
				pthread_detach(start_thread(link_of_a_chain, NULL));
			sleep_for_ever(NULL);
		}
		while (shared->links < 5 * CHAINS)
			usleep(1000);
		MUST(!(errno = command(device, "add %d", child)));
		shared->is_told_to_stop = 1;
		while (shared->stopped < CHAINS || threads_in_proc(child) != 1 + SLEEPERS + CHAINS)
			usleep(1000);
		printf("%d\n", running_rows(child) - (1 + SLEEPERS + CHAINS));
		MUST(!command(device, "remove %d", child) && !kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
	}
}
