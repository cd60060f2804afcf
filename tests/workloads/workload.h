/* SPDX-License-Identifier: GPL-2.0 */
/* Helpers that the test programs share. */

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

/* Executes exactly 2 * TURNS instructions. TURNS is 1 or more. */
static inline void spin(unsigned long turns)
{
#ifdef __x86_64__
	asm volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
	asm volatile("1: subs %0, %0, #1; bne 1b" : "+r"(turns) : : "cc");
#endif
}

static inline unsigned long number(const char *text)
{
	if (!text)
		errx(2, "too few arguments");
	return strtoul(text, NULL, 0);
}

/* Moves the calling thread to the Nth CPU, modulo the number of CPUs. */
static inline void move_to(unsigned long n)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(n % sysconf(_SC_NPROCESSORS_ONLN), &set);
	MUST(sched_setaffinity(0, sizeof(set), &set) == 0);
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 128 << 10);
	MUST(pthread_create(&thread, &small, function, argument) == 0);
	return thread;
}

static inline void *end_at_once(void *)
{
	return NULL;
}

/* Starts a thread that does nothing, and waits for it to end. */
static inline void start_and_join(void)
{
	MUST(!pthread_join(start_thread(end_at_once, NULL), NULL));
}

/* A thread's function, which starts and joins one thread after another for ever. */
static inline void *hatch(void *)
{
	for (;;)
		start_and_join();
	return NULL;
}
