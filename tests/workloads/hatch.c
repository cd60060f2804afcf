// SPDX-License-Identifier: GPL-2.0
/* `hatch N`: N threads each start and join one thread after another, until the process is killed. */

#include "workload.h"

int main(int, char **argv)
{
	for (unsigned long count = number(argv[1]); count > 1; count--)
		start_thread(hatch, NULL);
	hatch(NULL);
}
