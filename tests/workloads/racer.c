// SPDX-License-Identifier: GPL-2.0
/*
 * `racer N`: N times, starts a process that forks, execs and exits, and meanwhile adds, reads, resets
 * and removes it. It fails if a count goes backwards, or if the rows of `all` do not add up. The
 * module is loaded with events=cycles. It prints how many adds came before the process exited.
 */

#include <signal.h>

#include "control.h"

static void check_all(int file)
{
	static unsigned long long last_total;
	unsigned long long sum = 0, cycles;
	char *text = reread(file), name[16], valid[4];

	MUST(text);
	for (strtok(text, "\n"); (text = strtok(NULL, "\n")); sum += cycles) {
		MUST(sscanf(text, "%15s %*u %3s %llu", name, valid, &cycles) == 3 && !strcmp(valid, "yes"));
		if (!strcmp(name, "total"))
			break;
	}
	MUST(text && sum == cycles && cycles >= last_total);
	last_total = cycles;
}

static void check_rising(int file)
{
	unsigned long long last = 0;

	for (int i = 0; i < 8; i++) {
		char *text = reread(file);

		MUST(after(text, "\ncycles ") >= last && strstr(text, "valid yes"));
		last = after(text, "\ncycles ");
	}
}

int main(int, char **argv)
{
	int device = open("/dev/pmccount", O_RDWR | O_CLOEXEC), in_time = 0;

	MUST(!command(device, "add all"));
	int all = open(RESULTS "all", O_RDONLY | O_CLOEXEC);

	for (unsigned long turn = 0; turn < number(argv[1]); turn++) {
		pid_t child = fork();

		if (!child) {
			move_to(turn);
			spin(1 + turn * 7919 % 100000);
			execlp(turn % 4 ? "storm" : "known", "-", "100", NULL);
		}
		errno = command(device, "add %d", child);
		MUST(!errno || errno == ESRCH);
		if (!errno) {
			int file = open_result(child);

			in_time++;
			check_rising(file);
			check_all(all);
			MUST(!command(device, "reset %d", child));
			if (turn % 2)
				kill(child, SIGKILL);
			check_rising(file);
			MUST(!command(device, "remove %d", child) && !reread(file));
			close(file);
		}
		kill(child, SIGKILL);
		check_all(all);
		MUST(waitpid(child, NULL, 0) == child);
	}
	printf("%d\n", in_time);
}
