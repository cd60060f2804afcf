// SPDX-License-Identifier: GPL-2.0

// For each byte that it reads, it runs a lap and writes the byte. selftest/known.rs has the sums.

	.globl _start
_start:	xor	%eax, %eax		// 7 to read
	xor	%edi, %edi
	mov	%rsp, %rsi
	mov	$1, %edx
	syscall
	test	%eax, %eax
	jle	2f
	mov	$1000000, %ecx		// 1, and 2 a turn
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
