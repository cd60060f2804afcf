// SPDX-License-Identifier: GPL-2.0
/* The smallest useful C program: nearly all its cycles go to exec, page faults and the loader. */

#include <stdio.h>

int main(void)
{
	puts("hello");
	return 0;
}
