// SPDX-License-Identifier: GPL-2.0
/* `spawn N TURNS`: N children spin and exit, one after another. */

#include "workload.h"

int main(int, char **argv)
{
	unsigned long count = number(argv[1]), turns = number(argv[2]);

	while (count--) {
		pid_t child = vfork();

		if (!child) {
			spin(turns);
			_exit(0);
		}
		MUST(waitpid(child, NULL, 0) == child);
	}
}
