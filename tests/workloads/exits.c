// SPDX-License-Identifier: GPL-2.0
/*
 * Functions that are entered and left in awkward ways.
 *
 *   exits NAME ARGUMENT...   calls the function once with each argument, in a region named "call"
 *
 *   looping(n)    2 * n + 2 instructions
 *   tail(n)       2 instructions, the second of which jumps to looping
 *   maybe(n)      3 instructions if n is 0, and otherwise 2 that end in looping
 *   split(n)      3 instructions if n is 0, and otherwise 5, of which 3 are in its cold part
 *   through(n)    2 instructions, the second of which jumps to looping through a pointer
 *   choose(n)     a switch with a jump table
 *   signalled(n)  unless n is 0, has a handler call it again, on a stack above its own
 *   turning       has a loop that starts at its first instruction, and is never called
 *   atomic, privileged   start with an instruction that cannot be probed, and are never called
 */

#include <pmccount/region.h>
#include <signal.h>
#include <string.h>

#include "workload.h"

#define FUNCTION(name, code) \
	".p2align 4; .globl " name "; .type " name ", %function; " name ":" code "; .size " name ", . - " name ";"

#if defined(__x86_64__)
asm(".text;"
    FUNCTION("looping", "nop; 1: dec %rdi; jnz 1b; ret")
    FUNCTION("turning", "dec %rdi; jnz turning; ret")
    FUNCTION("tail", "mov %rdi, %rax; jmp looping")
    FUNCTION("maybe", "test %rdi, %rdi; jnz looping; ret")
    FUNCTION("split", "test %rdi, %rdi; jnz split.cold; ret")
    FUNCTION("split.cold", "nop; nop; ret")
    FUNCTION("through", "nop; jmp *%rsi")
    FUNCTION("atomic", "lock incl (%rdi); ret")
    FUNCTION("privileged", "hlt; ret"));
#elif defined(__aarch64__)
asm(".text;"
    FUNCTION("looping", "nop; 1: subs x0, x0, #1; b.ne 1b; ret")
    FUNCTION("turning", "subs x0, x0, #1; b.ne turning; ret")
    FUNCTION("tail", "mov x2, x0; b looping")
    FUNCTION("maybe", "cmp x0, #0; b.ne looping; ret")
    FUNCTION("split", "cmp x0, #0; b.ne split.cold; ret")
    FUNCTION("split.cold", "nop; nop; ret")
    FUNCTION("through", "nop; br x1")
    FUNCTION("atomic", "prfm pstl1strm, [x0]; ldxr w1, [x0]; cbz w1, looping; stxr w2, w1, [x0]; ret")
    FUNCTION("privileged", "wfi; ret"));
#else
asm(".text; .arm; .syntax unified;"
    FUNCTION("looping", "nop; 1: subs r0, r0, #1; bne 1b; bx lr")
    FUNCTION("turning", "subs r0, r0, #1; bne turning; bx lr")
    FUNCTION("tail", "mov r2, r0; b looping")
    FUNCTION("maybe", "cmp r0, #0; bne looping; bx lr")
    FUNCTION("split", "cmp r0, #0; bne split.cold; bx lr")
    FUNCTION("split.cold", "push {r4, lr}; nop; pop {r4, pc}")
    FUNCTION("through", "nop; bx r1")
    FUNCTION("atomic", "nop; ldrex r1, [r0]; cmp r1, #0; beq looping; strex r2, r1, [r0]; bx lr")
    FUNCTION("privileged", "mrs r0, spsr; bx lr"));
#endif

typedef void function(unsigned long, void *);
function looping, tail, maybe, split, through;

static volatile unsigned long sink;

__attribute__((noipa)) void choose(unsigned long n, void *)
{
	switch (n) {
	case 0: sink += 3; break;
	case 1: sink *= 5; break;
	case 2: sink ^= 7; break;
	case 3: sink >>= 1; break;
	case 4: sink -= 11; break;
	case 5: sink |= 13; break;
	case 6: sink &= 17; break;
	case 7: sink <<= 2; break;
	case 8: sink = ~sink; break;
	case 9: sink = -sink; break;
	case 10: sink *= sink; break;
	case 11: sink %= 19; break;
	}
}

__attribute__((noipa)) void signalled(unsigned long n, void *)
{
	MUST(n == 0 || raise(SIGUSR1) == 0);
}

static void handle(int)
{
	signalled(0, NULL);
	sink++;
}

int main(int, char **argv)
{
	static const struct {
		const char *name;
		function *call;
	} known[] = {
		{ "looping", looping }, { "tail", tail }, { "maybe", maybe }, { "split", split },
		{ "through", through }, { "choose", choose }, { "signalled", signalled },
	};
	char above[1 << 16];
	function *chosen = NULL;

	MUST(sigaltstack(&(stack_t){ .ss_sp = above, .ss_size = sizeof(above) }, NULL) == 0);
	MUST(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handle, .sa_flags = SA_ONSTACK }, NULL) == 0);
	for (size_t i = 0; i < sizeof(known) / sizeof(*known); i++)
		if (!strcmp(argv[1], known[i].name))
			chosen = known[i].call;
	MUST(chosen);
	for (argv += 2; *argv; argv++) {
		unsigned long n = number(*argv);

		pmccount_begin("call");
		chosen(n, looping);
		pmccount_end("call");
	}
}
