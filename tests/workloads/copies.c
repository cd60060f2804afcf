// SPDX-License-Identifier: GPL-2.0
/*
 * Calls functions that are not where their names say, and prints a sum that depends on all of them.
 *
 *   work     is called 101 times, of which 100 go to the copy work.constprop.0
 *   small    is called once, and is inlined in main too
 *   memcpy   is called 1,000 times, in the version that the C library has chosen for the CPU
 *
 * With SHIFTED, everything lies a few bytes further on.
 */

#include <stdio.h>
#include <string.h>

#ifdef SHIFTED
asm(".text; .skip 36");
#endif

static volatile unsigned long sink;

static __attribute__((noinline)) void work(unsigned long factor, unsigned long turns)
{
	for (unsigned long i = 0; i < turns; i++)
		sink = sink * factor + 0x1122334455667788 / factor;
}

static inline __attribute__((always_inline)) void small(void)
{
	sink += 7;
}

int main(void)
{
	void (*volatile any_work)(unsigned long, unsigned long) = work;
	void (*volatile any_small)(void) = small;
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	char text[8];

	for (int i = 0; i < 100; i++)
		work(3, 2);
	any_work(5, 2);
	small();
	any_small();
	for (int i = 0; i < 1000; i++)
		copy(text, "a text", 7);
	printf("%s %lu\n", text, sink);
}
