// SPDX-License-Identifier: GPL-2.0
// `known N` executes exactly 10 * N + 7 * (digits in N) + 9 instructions. N is 1 or more.

	.arm
	.globl _start
_start:	ldr	r1, [sp, #8]		// 3 to start
	mov	r0, #0
	mov	r3, #10
1:	ldrb	r2, [r1], #1		// 7 a digit, and 3 for the end of the string
	cmp	r2, #0
	beq	2f
	sub	r2, r2, #'0'
	mla	r0, r3, r0, r2
	nop
	b	1b
2:	.rept	8			// 10 a turn
	nop
	.endr
	subs	r0, r0, #1
	bne	2b
	mov	r0, #0			// 3 to exit
	mov	r7, #1
	svc	#0

	.section .note.GNU-stack, "", %progbits
