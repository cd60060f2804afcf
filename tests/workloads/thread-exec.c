// SPDX-License-Identifier: GPL-2.0
/* `thread-exec COMMAND...`: a thread that is not the leader runs COMMAND. */

#include "workload.h"

static void *replace(void *argument)
{
	char **command = argument;

	/* So that the leader has always done the same by then. */
	usleep(50000);
	execvp(command[0], command);
	err(127, "%s", command[0]);
}

int main(int, char **argv)
{
	start_thread(replace, argv + 1);
	pause();
}
