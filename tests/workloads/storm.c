// SPDX-License-Identifier: GPL-2.0
/* `storm`: makes threads and processes that fork, exec, sleep and exit, until it is killed. */

#include "workload.h"

static void *briefly(void *program)
{
	spin(200);
	sched_yield();
	/* This thread is not the leader, so the exec gives it the leader's PID. */
	if (program)
		execl(program, program, "20", NULL);
	return NULL;
}

int main(void)
{
	for (unsigned long turn = 0;; turn++) {
		pthread_t thread = start_thread(briefly, NULL);
		pid_t child = fork();

		MUST(child >= 0);
		if (!child) {
			move_to(turn);
			pthread_join(start_thread(briefly, turn & 1 ? "/usr/local/bin/known" : NULL), NULL);
			_exit(0);
		}
		pthread_join(thread, NULL);
		MUST(waitpid(child, NULL, 0) == child);
		usleep(200);
	}
}
