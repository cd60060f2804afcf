// SPDX-License-Identifier: GPL-2.0
/*
 * `relay N TURNS GAP`: N threads, started GAP microseconds apart over the CPUs, spin in turn.
 *
 * QEMU's Arm counters advance with every CPU, so only work that never overlaps counts the same in
 * two boots. Each thread pauses first, until the one before it has gone to sleep.
 */

#include <semaphore.h>

#include "workload.h"

static sem_t batons[65];
static unsigned long turns;

static void *run(void *argument)
{
	unsigned long place = (unsigned long)argument;

	move_to(place);
	sem_wait(&batons[place]);
	usleep(5000);
	spin(turns);
	sem_post(&batons[place + 1]);
	pause();
	return NULL;
}

int main(int, char **argv)
{
	unsigned long count = number(argv[1]);

	MUST(count <= 64);
	turns = number(argv[2]);
	for (unsigned long i = 0; i <= count; i++)
		sem_init(&batons[i], 0, 0);
	for (unsigned long i = 0; i < count; i++) {
		start_thread(run, (void *)i);
		usleep(number(argv[3]));
	}
	sem_post(&batons[0]);
	sem_wait(&batons[count]);
}
