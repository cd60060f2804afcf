// SPDX-License-Identifier: GPL-2.0
/* `aliases N PATH ARGUMENT...`: runs a program N times, each time under a new name. */

#include "workload.h"

int main(int, char **argv)
{
	for (unsigned long count = number(argv[1]); count; count--) {
		char link[32];
		pid_t child;

		snprintf(link, sizeof(link), "/tmp/alias%lu", count);
		MUST(!symlink(argv[2], link));
		if (!(child = vfork())) {
			execv(link, argv + 2);
			_exit(1);
		}
		MUST(waitpid(child, NULL, 0) == child && !unlink(link));
	}
}
