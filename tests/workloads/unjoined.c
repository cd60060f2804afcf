// SPDX-License-Identifier: GPL-2.0
/*
 * `unjoined N TURNS`: N threads spin at once, and the first thread exits without waiting for them.
 *
 * pthread_join() takes a shorter path if the thread has already ended. With no join, the user-mode
 * instruction count is the same in every run.
 */

#include <sys/syscall.h>

#include "workload.h"

static void *work(void *turns)
{
	spin((unsigned long)turns);
	return NULL;
}

int main(int, char **argv)
{
	for (unsigned long left = number(argv[1]); left; left--)
		start_thread(work, (void *)number(argv[2]));
	syscall(SYS_exit, 0);
}
