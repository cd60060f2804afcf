// SPDX-License-Identifier: GPL-2.0
/*
 * `crew BEFORE AFTER TURNS`: starts BEFORE threads, prints the ID of one, and waits for SIGUSR1.
 * Then it starts AFTER more, and every thread but the first spins.
 */

#include <signal.h>

#include "workload.h"

static pthread_barrier_t ready, go;
static unsigned long turns;
static _Atomic pid_t some_thread;

static void *work(void *early)
{
	if (early) {
		some_thread = gettid();
		pthread_barrier_wait(&ready);
		pthread_barrier_wait(&go);
	}
	spin(turns);
	return NULL;
}

int main(int, char **argv)
{
	unsigned long before = number(argv[1]), count = before + number(argv[2]);
	pthread_t threads[count];
	sigset_t signals;
	int signal;

	turns = number(argv[3]);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	pthread_barrier_init(&ready, NULL, before + 1);
	pthread_barrier_init(&go, NULL, before + 1);
	for (unsigned long i = 0; i < before; i++)
		threads[i] = start_thread(work, &ready);
	pthread_barrier_wait(&ready);
	printf("%d\n", some_thread);
	fclose(stdout);

	sigwait(&signals, &signal);
	pthread_barrier_wait(&go);
	for (unsigned long i = before; i < count; i++)
		threads[i] = start_thread(work, NULL);
	for (unsigned long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
