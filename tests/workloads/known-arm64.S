// SPDX-License-Identifier: GPL-2.0
// `known N` executes exactly 10 * N + 7 * (digits in N) + 9 instructions. N is 1 or more.

	.globl _start
_start:	ldr	x1, [sp, #16]		// 4 to start
	nop
	mov	x0, #0
	mov	x3, #10
1:	ldrb	w2, [x1], #1		// 7 a digit, and 2 for the end of the string
	cbz	w2, 2f
	sub	x2, x2, #'0'
	mul	x0, x0, x3
	add	x0, x0, x2
	nop
	b	1b
2:	.rept	8			// 10 a turn
	nop
	.endr
	subs	x0, x0, #1
	b.ne	2b
	mov	x0, #0			// 3 to exit
	mov	x8, #93
	svc	#0

	.section .note.GNU-stack, "", %progbits
