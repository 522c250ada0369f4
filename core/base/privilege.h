/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Manages the daemon's capabilities, which are per thread. The main thread keeps the capabilities
 * that probes need in its permitted set, and makes them effective only inside a PRIVILEGED block.
 */
#ifndef BASE_PRIVILEGE_H
#define BASE_PRIVILEGE_H

#include <stdbool.h>
#include <sys/capability.h>

/*
 * Permanently drops the capabilities that no probe needs. Until this call, the other functions here
 * do not change capabilities.
 */
void privilege_limit(void);

/* Permanently drops the calling thread's capabilities, except root's file access. */
void privilege_drop(void);

/* Returns whether `capability`, or CAP_SYS_ADMIN where that implies it, is permitted. */
bool privilege_is_permitted(cap_value_t capability);

/* Makes the capabilities effective until the enclosing block ends. Nests, and preserves errno. */
#define PRIVILEGED \
	__attribute__((cleanup(privilege_lower), unused)) const int privileged = privilege_raise()
int privilege_raise(void);
void privilege_lower(const int *outer_depth);

/* Suspends all enclosing PRIVILEGED blocks until the current block ends. */
#define UNPRIVILEGED \
	__attribute__((cleanup(privilege_resume), unused)) const int suspended = privilege_suspend()
int privilege_suspend(void);
void privilege_resume(const int *outer_depth);

#endif
