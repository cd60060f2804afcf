// SPDX-License-Identifier: GPL-2.0

// For each byte that it reads, this program runs a loop and writes the byte back. The comments
// count its instructions, and selftest/known.rs adds them up.

	.globl _start
_start:	xor	%eax, %eax		// 7 to read
	xor	%edi, %edi
	mov	%rsp, %rsi
	mov	$1, %edx
	syscall
	test	%eax, %eax
	jle	2f
	mov	$1000000, %ecx		// loop: 1, then 2 for each iteration
1:	dec	%ecx
	jnz	1b
	mov	$1, %eax		// 4 to write
	mov	$1, %edi
	syscall
	jmp	_start
2:	xor	%edi, %edi		// 3 to exit
	mov	$60, %eax
	syscall

	.section .note.GNU-stack, "", %progbits
