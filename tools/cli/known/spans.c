// SPDX-License-Identifier: GPL-2.0

// A region and a function of known length, for selftest/spans.rs. LOOP takes 2,001 instructions.

#include "../../../include/pmccount/region.h"

#if defined(__x86_64__)
#define LOOP "mov $1000, %%ecx\n 1: dec %%ecx\n jnz 1b"
#define COUNTER "rcx"
#define FUNCTION "mov $1000, %ecx\n 1: dec %ecx\n jnz 1b\n ret"
#define EXIT "xor %edi, %edi\n mov $60, %eax\n syscall"
#elif defined(__aarch64__)
#define LOOP "mov x3, #1000\n 1: subs x3, x3, #1\n b.ne 1b"
#define COUNTER "x3"
#define FUNCTION LOOP "\n ret"
#define EXIT "mov x0, #0\n mov x8, #93\n svc #0"
#else
#define LOOP "mov r3, #1000\n 1: subs r3, r3, #1\n bne 1b"
#define COUNTER "r3"
#define FUNCTION LOOP "\n bx lr"
#define EXIT "mov r0, #0\n mov r7, #1\n svc #0"
#endif

void looping(void);
__asm__(".text\n .balign 4\n .type looping, %function\n looping: " FUNCTION "\n .size looping, . - looping");

static void __attribute__((noinline)) marked(void)
{
	pmccount_begin("looping");
	__asm__ volatile(LOOP ::: COUNTER, "cc");
	pmccount_end("looping");
}

void _start(void)
{
	static int word;

	for (int call = 0; call < 100; call++) {
		marked();
		looping();
	}
#ifdef __x86_64__
	// 300,001 instructions, of which a third are locked.
	pmccount_begin("locked");
	__asm__ volatile("mov $100000, %%ecx\n 1: lock incl %0\n dec %%ecx\n jnz 1b" : "+m"(word)::"rcx", "cc");
	pmccount_end("locked");
#endif
	(void)word;
	__asm__ volatile(EXIT);
}
