// SPDX-License-Identifier: GPL-2.0
/* `wander MOVES TURNS`: spins, then moves to the next CPU, MOVES times. Start it on CPU 0. */

#include "workload.h"

int main(int, char **argv)
{
	unsigned long moves = number(argv[1]), turns = number(argv[2]);

	for (unsigned long move = 1; move <= moves; move++) {
		spin(turns);
		move_to(move);
	}
}
