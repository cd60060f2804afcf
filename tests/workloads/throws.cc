// SPDX-License-Identifier: GPL-2.0
// Calls `parse` ten times. Five calls throw to `main`, and each of the others catches an exception itself.

#include <cstdio>
#include <pmccount/region.h>

[[gnu::noipa]] static void fail(int number) { throw number; }

[[gnu::noipa]] int parse(int number)
{
	if (number % 2)
		fail(number);
	try {
		fail(number);
	} catch (int caught) {
		return caught;
	}
	return -1;
}

int main()
{
	int sum = 0, caught = 0;

	pmccount_begin("all");
	for (int number = 0; number < 10; number++) {
		try {
			sum += parse(number);
		} catch (int) {
			caught++;
		}
	}
	pmccount_end("all");
	std::printf("sum %d, caught %d\n", sum, caught);
}
