// SPDX-License-Identifier: GPL-2.0
/*
 * `pinner FILE`: counts its own branches with a pinned event, as rr does, and spins until FILE
 * exists. It fails if perf has ever been unable to give that event a counter.
 */

#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
		.pinned = 1,
		.exclude_kernel = 1,
	};
	unsigned long long count;
	int event = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

	if (argc != 2 || event < 0)
		return 2;
	puts("ready");
	fflush(stdout);
	while (access(argv[1], F_OK) != 0)
		;
	return read(event, &count, sizeof(count)) != sizeof(count) || count == 0;
}
