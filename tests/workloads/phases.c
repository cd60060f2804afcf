// SPDX-License-Identifier: GPL-2.0
/*
 * `phases ON OFF OUTSIDE INSIDE`: works, sends ON, works, sends OFF and works, and does all that twice.
 *
 * It sends a line to descriptor 3, and then waits for an answer from descriptor 4. To work, it spins
 * and has a child spin as long: INSIDE turns between ON and OFF, and OUTSIDE turns otherwise.
 */

#include <string.h>
#include <sys/uio.h>

#include "workload.h"

static void work(unsigned long turns)
{
	pid_t child = vfork();

	spin(turns);
	if (!child)
		_exit(0);
	MUST(waitpid(child, NULL, 0) == child);
}

static void send(char *line, size_t length)
{
	struct iovec parts[] = { { line, length }, { "\n", 1 } };
	char answer[64];

	MUST(writev(3, parts, 2) > 0 && read(4, answer, sizeof(answer)) > 0);
}

int main(int, char **argv)
{
	unsigned long outside = number(argv[3]), inside = number(argv[4]);
	size_t on = strlen(argv[1]), off = strlen(argv[2]);

	for (int round = 0; round < 2; round++) {
		work(outside);
		send(argv[1], on);
		work(inside);
		send(argv[2], off);
		work(outside);
	}
}
