/* SPDX-License-Identifier: BSD-2-Clause */
/* Converts between names and the label words of probed_syscall() and probed_syscall_errno(). */
#ifndef OPTIONS_SYSCALLS_H
#define OPTIONS_SYSCALLS_H

#include <probed/internal/layout.h>
#include <probed/text.h>

void syscall_format_abi(uint64_t word, struct probed_text *text);
void syscall_format_errno(uint64_t word, struct probed_text *text);

/* Adds `name` for every ABI that defines it. If no ABI does, sets `*nearest` and returns false. */
bool syscall_set_add(struct probed_syscall_set *set, const char *name, const char **nearest);

#endif
