// SPDX-License-Identifier: GPL-2.0
/* `pingpong ROUNDS`: a process and its child pass a byte to and fro on one CPU. */

#include "workload.h"

int main(int, char **argv)
{
	unsigned long rounds = number(argv[1]);
	int there[2], back[2];
	char byte = 0;
	pid_t child;

	move_to(0);
	MUST(pipe(there) == 0 && pipe(back) == 0 && (child = fork()) >= 0);
	while (rounds--) {
		if (child)
			MUST(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
		else
			MUST(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
	}
	if (child)
		wait(NULL);
}
