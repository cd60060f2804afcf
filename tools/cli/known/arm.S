// SPDX-License-Identifier: GPL-2.0

// For each byte that it reads, this program runs a loop and writes the byte back. The comments
// count its instructions, and selftest/known.rs adds them up.

	.arm
	.globl _start
_start:	mov	r7, #3			// 7 to read
	mov	r0, #0
	mov	r1, sp
	mov	r2, #1
	svc	#0
	cmp	r0, #0
	ble	2f
	ldr	r3, =1000000		// loop: 1, then 2 for each iteration
1:	subs	r3, r3, #1
	bne	1b
	mov	r7, #4			// 4 to write
	mov	r0, #1
	svc	#0
	b	_start
2:	mov	r0, #0			// 3 to exit
	mov	r7, #1
	svc	#0

	.section .note.GNU-stack, "", %progbits
