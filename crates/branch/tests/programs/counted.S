/* Runs 6 + 2 * 10 + 6 instructions, one of which repeats 4096 times. */
	.globl _start
	.type _start, @function
_start:
	lea -4096(%rsp), %rdi
	mov $4096, %ecx
	rep stosb
	mov $39, %eax /* getpid */
	syscall
	mov $10, %ecx
1:	dec %ecx
	jnz 1b
	call 2f
2:	pop %rax
	jmp 3f
3:	mov $60, %eax /* exit */
	mov $7, %edi
	syscall
	.size _start, . - _start
	.section .note.GNU-stack, "", @progbits
