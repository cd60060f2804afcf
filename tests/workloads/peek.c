// SPDX-License-Identifier: GPL-2.0
/* `peek`: reads a counter from user mode, and should be killed for it. */

int main(void)
{
#if defined(__x86_64__)
	asm volatile("rdpmc" : : "c"(0) : "rax", "rdx");
#elif defined(__aarch64__)
	asm volatile("mrs x0, pmccntr_el0" : : : "x0");
#else
	asm volatile("mrc p15, 0, r0, c9, c13, 0" : : : "r0");
#endif
}
