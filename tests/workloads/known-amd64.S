// SPDX-License-Identifier: GPL-2.0
// `known N` executes exactly 10 * N + 7 * (digits in N) + 9 instructions. N is 1 or more.

	.globl _start
_start:	mov	16(%rsp), %rsi		// 3 to start
	xor	%eax, %eax
	nop
1:	movzbl	(%rsi), %edx		// 7 a digit, and 3 for the end of the string
	test	%edx, %edx
	jz	2f
	imul	$10, %rax
	lea	-48(%rax, %rdx), %rax
	inc	%rsi
	jmp	1b
2:	.rept	8			// 10 a turn
	nop
	.endr
	dec	%rax
	jnz	2b
	xor	%edi, %edi		// 3 to exit
	mov	$60, %eax
	syscall

	.section .note.GNU-stack, "", %progbits
