// SPDX-License-Identifier: GPL-2.0
/*
 * dozen TURNS MORE: goes 100 times through twelve functions, each of which has 2 * TURNS instructions.
 * part7 has 2 * MORE besides.
 */

#include "workload.h"

#define EACH(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define DEFINE(n) __attribute__((noipa)) void part##n(unsigned long turns) { spin(turns); }
#define CALL(n) part##n(turns + (n == 7) * more);

EACH(DEFINE)

int main(int, char **argv)
{
	unsigned long turns = number(argv[1]), more = number(argv[2]);

	for (int i = 0; i < 100; i++) {
		EACH(CALL)
	}
}
