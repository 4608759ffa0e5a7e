/* Labels that end in _at, or say where a call comes back, are for traces that tests write. */
#define FUNCTION(name) .type name, @function; name:
#define END(name) .size name, . - name

	.globl _start
FUNCTION(_start)
	call outer
start_back:
	lea leaf(%rip), %rax
	call __x86_indirect_thunk_rax
	mov $60, %eax
	xor %edi, %edi
exit_at:
	syscall
END(_start)

FUNCTION(outer)
	call leaf
outer_back:
	jmp tail
END(outer)

FUNCTION(tail)
	call leaf
tail_back:
	ret
END(tail)

FUNCTION(leaf)
	nop
return_at:
	ret
END(leaf)

FUNCTION(__x86_indirect_thunk_rax)
	call 1f
	int3
1:	mov %rax, (%rsp)
	ret
END(__x86_indirect_thunk_rax)

FUNCTION(spin)
	dec %ecx
again_at:
	jnz spin
END(spin)
