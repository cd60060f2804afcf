// SPDX-License-Identifier: GPL-2.0
/*
 * Functions in assembly, whose lengths are known.
 *
 *   functions where NAME     prints the function's offset in this file
 *   functions NAME THREADS ARGUMENT...    each thread calls it once with each argument
 *   functions repeat NAME THREADS ARGUMENT...    the same, over and over until it is killed
 *   functions headless NAME THREADS ARGUMENT...  the same, and the first thread exits
 *
 *   stepped(n), emulated(n)  2 * n + 2 instructions. The kernel emulates the second one's first.
 *   recursive(n)             calls itself n times: 7 * n + 3 instructions in all
 *   sleeper(n)               sleeps for n microseconds
 *   jumper(n)                leaves by longjmp if n is odd
 */

#include <setjmp.h>
#include <string.h>

#include "workload.h"

#define FUNCTION(name) ".p2align 4; .globl " #name "; .type " #name ", %function; " #name ":"

#if defined(__x86_64__)
asm(".text;"
    FUNCTION(stepped) "mov %rdi, %rax; 1: dec %rax; jnz 1b; ret;"
    FUNCTION(emulated) "jmp 1f; 1: dec %rdi; jnz 1b; ret;"
    FUNCTION(recursive) "test %rdi, %rdi; jz 1f; dec %rdi; push %rax; call recursive; pop %rax; 1: ret");
#elif defined(__aarch64__)
asm(".text;"
    FUNCTION(stepped) "mov x1, x0; 1: subs x1, x1, #1; b.ne 1b; ret;"
    FUNCTION(emulated) "b 1f; 1: subs x0, x0, #1; b.ne 1b; ret;"
    FUNCTION(recursive) "cmp x0, #0; b.eq 1f; sub x0, x0, #1; str x30, [sp, #-16]!;"
			"bl recursive; ldr x30, [sp], #16; 1: ret");
#else
asm(".text; .arm;"
    FUNCTION(stepped) "mov r1, r0; 1: subs r1, r1, #1; bne 1b; bx lr;"
    FUNCTION(emulated) "b 1f; 1: subs r0, r0, #1; bne 1b; bx lr;"
    FUNCTION(recursive) "cmp r0, #0; beq 1f; sub r0, r0, #1; push {r4, lr};"
			"bl recursive; pop {r4, lr}; 1: bx lr");
#endif

void stepped(unsigned long), emulated(unsigned long), recursive(unsigned long);

static __thread jmp_buf escape;

static __attribute__((noipa)) void sleeper(unsigned long microseconds)
{
	MUST(usleep(microseconds) == 0);
}

static __attribute__((noipa)) void jumper(unsigned long n)
{
	if (n & 1)
		longjmp(escape, 1);
}

static void (*volatile chosen)(unsigned long);
static int repeat;

static void call(unsigned long argument)
{
	if (!setjmp(escape))
		chosen(argument);
}

static void *work(void *arguments)
{
	do {
		for (char **argument = arguments; *argument; argument++)
			call(number(*argument));
	} while (repeat);
	return NULL;
}

int main(int, char **argv)
{
	static const struct {
		const char *name;
		void (*function)(unsigned long);
	} known[] = {
		{ "stepped", stepped }, { "emulated", emulated }, { "recursive", recursive },
		{ "sleeper", sleeper }, { "jumper", jumper },
	};
	extern char __executable_start[];
	int where = !strcmp(argv[1], "where");
	int is_headless = !strcmp(argv[1], "headless");

	repeat = is_headless || !strcmp(argv[1], "repeat");
	argv += repeat;
	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (!strcmp(argv[1 + where], known[i].name))
			chosen = known[i].function;
	MUST(chosen);
	if (where)
		return printf("%#tx\n", (char *)chosen - __executable_start) < 0;

	unsigned long count = number(argv[2]);
	pthread_t threads[count];

	for (unsigned long i = 0; i < count; i++)
		threads[i] = start_thread(work, argv + 3);
	if (is_headless)
		pthread_exit(NULL);
	for (unsigned long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
