// SPDX-License-Identifier: GPL-2.0
/*
 * `pipeline PROGRAM ARGUMENT... : PROGRAM ARGUMENT... : ...`: runs programs joined by pipes.
 *
 * A shell would do, except that it formats PIDs, so its instruction count differs from run to run.
 */

#include <string.h>

#include "workload.h"

int main(int, char **argv)
{
	int status;

	for (char **stage = argv + 1, **end; stage; stage = *end ? end + 1 : NULL) {
		int ends[2];
		pid_t child;

		for (end = stage; *end && strcmp(*end, ":"); end++)
			;
		MUST(pipe(ends) == 0 && (child = fork()) >= 0);
		if (!child) {
			MUST(!*end || dup2(ends[1], STDOUT_FILENO) >= 0);
			close(ends[0]);
			close(ends[1]);
			*end = NULL;
			execvp(*stage, stage);
			err(127, "%s", *stage);
		}
		/* The next stage inherits this as its input. */
		MUST(dup2(ends[0], STDIN_FILENO) >= 0);
		close(ends[0]);
		close(ends[1]);
	}
	while (wait(&status) > 0)
		MUST(status == 0);
}
