// SPDX-License-Identifier: GPL-2.0
/* `threads N TURNS`: N threads spin at once. */

#include "workload.h"

static void *work(void *turns)
{
	spin((unsigned long)turns);
	return NULL;
}

int main(int, char **argv)
{
	unsigned long count = number(argv[1]), turns = number(argv[2]);
	pthread_t threads[count];

	for (unsigned long i = 0; i < count; i++)
		threads[i] = start_thread(work, (void *)turns);
	for (unsigned long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
