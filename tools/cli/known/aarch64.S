// SPDX-License-Identifier: GPL-2.0

// For each byte that it reads, this program runs a loop and writes the byte back. The comments
// count its instructions, and selftest/known.rs adds them up.

	.globl _start
_start:	mov	x8, #63			// 7 to read
	mov	x0, #0
	mov	x1, sp
	mov	x2, #1
	svc	#0
	cmp	x0, #0
	b.le	2f
	ldr	x3, =1000000		// loop: 1, then 2 for each iteration
1:	subs	x3, x3, #1
	b.ne	1b
	mov	x8, #64			// 4 to write
	mov	x0, #1
	svc	#0
	b	_start
2:	mov	x0, #0			// 3 to exit
	mov	x8, #93
	svc	#0

	.section .note.GNU-stack, "", %progbits
