// SPDX-License-Identifier: GPL-2.0
/*
 * `unjoined N TURNS`: N threads spin at once, and the first thread exits without waiting for them.
 *
 * The C library's threads take locks and joins whose paths depend on timing. These are bare threads,
 * so the user-mode instruction count is the same in every run.
 */

#include <sys/syscall.h>

#include "workload.h"

enum { MOST_THREADS = 64 };

static _Alignas(16) char stacks[MOST_THREADS][1024];

static int work(void *turns)
{
	spin((unsigned long)turns);
	return 0;
}

int main(int, char **argv)
{
	int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;

	MUST(number(argv[1]) <= MOST_THREADS);
	for (unsigned long i = 0; i < number(argv[1]); i++)
		MUST(clone(work, stacks[i] + sizeof(*stacks), flags, (void *)number(argv[2])) > 0);
	syscall(SYS_exit, 0);
}
