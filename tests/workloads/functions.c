// SPDX-License-Identifier: GPL-2.0
/*
 * Functions in assembly, whose lengths are known.
 *
 *   functions sites NAME     prints its return and its entry, as the module's `probe` takes them
 *   functions NAME THREADS ARGUMENT...    each thread calls it once with each argument
 *   functions repeat NAME THREADS ARGUMENT...    the same, over and over until it is killed
 *   functions headless NAME THREADS ARGUMENT...  the same, and the first thread exits
 *
 *   stepped(n), emulated(n)  2 * n + 2 instructions. The kernel emulates the second one's first.
 *   recursive(n)             calls itself n times: 7 * n + 3 instructions in all
 *   sleeper(n)               sleeps for n microseconds
 *   jumper(n)                leaves by longjmp if n is odd. It is in C, and has no `sites`.
 */

#include <setjmp.h>
#include <stddef.h>
#include <string.h>

#include "workload.h"

#define FUNCTION(name) ".p2align 4; .globl " #name "; .type " #name ", %function; " #name ":"
/* A function's only return. return_of_NAME holds its distance from the entry. */
#define RETURN(name, instruction) \
	"9: " instruction "; .pushsection .rodata; .p2align 2; .globl return_of_" #name ";" \
	"return_of_" #name ": .long 9b - " #name "; .popsection;"

#if defined(__x86_64__)
asm(".text;"
    FUNCTION(stepped) "mov %rdi, %rax; 1: dec %rax; jnz 1b;" RETURN(stepped, "ret")
    FUNCTION(emulated) "jmp 1f; 1: dec %rdi; jnz 1b;" RETURN(emulated, "ret")
    FUNCTION(sleeper) "push %rax; call doze; pop %rax;" RETURN(sleeper, "ret")
    FUNCTION(recursive) "test %rdi, %rdi; jz 1f; dec %rdi; push %rax; call recursive; pop %rax;"
			"1:" RETURN(recursive, "ret"));
#elif defined(__aarch64__)
asm(".text;"
    FUNCTION(stepped) "mov x1, x0; 1: subs x1, x1, #1; b.ne 1b;" RETURN(stepped, "ret")
    FUNCTION(emulated) "b 1f; 1: subs x0, x0, #1; b.ne 1b;" RETURN(emulated, "ret")
    FUNCTION(sleeper) "str x30, [sp, #-16]!; bl doze; ldr x30, [sp], #16;" RETURN(sleeper, "ret")
    FUNCTION(recursive) "cmp x0, #0; b.eq 1f; sub x0, x0, #1; str x30, [sp, #-16]!;"
			"bl recursive; ldr x30, [sp], #16; 1:" RETURN(recursive, "ret"));
#else
asm(".text; .arm;"
    FUNCTION(stepped) "mov r1, r0; 1: subs r1, r1, #1; bne 1b;" RETURN(stepped, "bx lr")
    FUNCTION(emulated) "b 1f; 1: subs r0, r0, #1; bne 1b;" RETURN(emulated, "bx lr")
    FUNCTION(sleeper) "push {r4, lr}; bl doze; pop {r4, lr};" RETURN(sleeper, "bx lr")
    FUNCTION(recursive) "cmp r0, #0; beq 1f; sub r0, r0, #1; push {r4, lr};"
			"bl recursive; pop {r4, lr}; 1:" RETURN(recursive, "bx lr"));
#endif

void stepped(unsigned long), emulated(unsigned long), sleeper(unsigned long), recursive(unsigned long);
extern const int return_of_stepped, return_of_emulated, return_of_sleeper, return_of_recursive;

static __thread jmp_buf escape;

static __attribute__((used)) void doze(unsigned long microseconds)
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
		const int *to_return;
	} known[] = {
		{ "stepped", stepped, &return_of_stepped }, { "emulated", emulated, &return_of_emulated },
		{ "sleeper", sleeper, &return_of_sleeper }, { "recursive", recursive, &return_of_recursive },
		{ "jumper", jumper, NULL },
	};
	extern char __executable_start[];
	const int *to_return = NULL;
	int wants_sites = !strcmp(argv[1], "sites");
	int is_headless = !strcmp(argv[1], "headless");

	repeat = is_headless || !strcmp(argv[1], "repeat");
	argv += repeat;
	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++) {
		if (!strcmp(argv[1 + wants_sites], known[i].name)) {
			chosen = known[i].function;
			to_return = known[i].to_return;
		}
	}
	MUST(chosen);
	if (wants_sites) {
		ptrdiff_t entry = (char *)chosen - __executable_start;

		MUST(to_return);
		return printf("r:%#tx,e:%#tx\n", entry + *to_return, entry) < 0;
	}

	unsigned long count = number(argv[2]);
	pthread_t threads[count];

	for (unsigned long i = 0; i < count; i++)
		threads[i] = start_thread(work, argv + 3);
	if (is_headless)
		pthread_exit(NULL);
	for (unsigned long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
