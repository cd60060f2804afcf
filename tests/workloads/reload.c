// SPDX-License-Identifier: GPL-2.0
/*
 * `reload N PID PARAMETERS`: loads and unloads the module N times, with PID as its target. Each time
 * it first tries to unload it under open files, and under a reader that is blocked on the log.
 */

#include <signal.h>

#include "control.h"

int main(int, char **argv)
{
	unsigned long count = number(argv[1]), pid = number(argv[2]);
	int image = open("pmccount.ko", O_RDONLY);

	while (count--) {
		MUST(!(errno = load(image, argv[3])));
		int device = open("/dev/pmccount", O_RDWR);

		MUST(unload() == EAGAIN);
		MUST(!command(device, "trace on size=16") && !command(device, "add all owned=1"));
		int log = open(RESULTS "trace", O_RDONLY), result = open_result(pid);
		pid_t reader;

		MUST(strstr(reread(result), "valid yes"));
		close(device);
		MUST(log >= 0 && (reader = fork()) >= 0);
		if (!reader) {
			static char records[1 << 16];

			close(result);
			while (read(log, records, sizeof(records)) > 0)
				;
			_exit(1);
		}
		close(log);
		MUST(unload() == EAGAIN);
		close(result);
		usleep(1000);
		MUST(unload() == EAGAIN && !kill(reader, SIGKILL) && waitpid(reader, NULL, 0) == reader);
		MUST(!(errno = unload()));
	}
}
