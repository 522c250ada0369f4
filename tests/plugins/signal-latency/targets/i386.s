# SPDX-License-Identifier: BSD-2-Clause
# Signals itself until the file in its argument exists. The handlers return through sigreturn and,
# with SA_SIGINFO, through rt_sigreturn.
	.macro	invoke number, first=%ebx, second=%ecx, third=%edx
	mov	\first, %ebx
	mov	\second, %ecx
	mov	\third, %edx
	mov	$\number, %eax
	int	$0x80
	.endm

	.globl	_start
_start:	mov	$8, %esi
	invoke	174, $10, $plain, $0	# rt_sigaction
	invoke	174, $12, $with_info, $0
	invoke	20			# getpid
	mov	%eax, %edi
again:	invoke	37, %edi, $10		# kill
	invoke	37, %edi, $12
	invoke	162, $moment, $0	# nanosleep
	invoke	33, 8(%esp), $0		# access
	test	%eax, %eax
	jnz	again
	invoke	1, $0			# exit

handler:
	nop
	ret

	.data
plain:	.long	handler, 0, 0, 0, 0
with_info:
	.long	handler, 4, 0, 0, 0
moment:	.long	0, 1000000
