// SPDX-License-Identifier: GPL-2.0
/* `nap N MICROSECONDS TURNS`: spins and then sleeps, N times. */

#include "workload.h"

int main(int, char **argv)
{
	unsigned long count = number(argv[1]), pause = number(argv[2]), turns = number(argv[3]);

	while (count--) {
		spin(turns);
		usleep(pause);
	}
}
