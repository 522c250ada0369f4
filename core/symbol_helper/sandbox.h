/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SYMBOL_HELPER_SANDBOX_H
#define SYMBOL_HELPER_SANDBOX_H

/*
 * Drops all privileges and restricts system calls to memory management and I/O on passed
 * descriptors. Returns 0 or a negative errno.
 */
int sandbox_enter(void);

#endif
