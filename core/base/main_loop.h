/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lets sequential code on the main thread wait for slow work while the event loop keeps running.
 * Any callback of the loop may run during such a wait, so the caller's data must be consistent.
 */
#ifndef BASE_MAIN_LOOP_H
#define BASE_MAIN_LOOP_H

#include <stdbool.h>
#include <stdint.h>

struct event_base;

/* `after_iteration` runs after each iteration of `loop`. Returns 0 or a negative errno. */
int main_loop_init(struct event_base *loop, void (*after_iteration)(void *context), void *context);
void main_loop_free(void);

/* Waits for events and dispatches them unprivileged. Must not be called from a callback. */
void main_loop_iterate(void);

/* Ends the current or next iteration of the loop. Thread-safe. */
void main_loop_wake(void);

/*
 * Runs `function` on a worker thread, with the daemon's capabilities, and returns its result.
 * It runs on the caller's thread instead if no thread can be started, or if the loop cannot run:
 * inside one of its callbacks, or after main_loop_free().
 */
int main_loop_offload(int (*function)(void *context), void *context);

/*
 * Runs the loop until `is_done` returns true, `timeout_ns` elapses or main_loop_cancel_waits() is
 * called. Must not be called from a callback.
 */
void main_loop_wait_until(bool (*is_done)(const void *context), const void *context,
			  uint64_t timeout_ns);

/* Makes current and future main_loop_wait_until() calls return immediately, for shutdown. */
void main_loop_cancel_waits(void);
bool main_loop_is_cancelled(void);

#endif
