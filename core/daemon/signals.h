/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Receives signals on a dedicated thread, so that they are handled while the main thread hangs in a
 * plugin hook. If the hook still hangs 5 s after a stop signal, the process exits with status 1.
 */
#ifndef DAEMON_SIGNALS_H
#define DAEMON_SIGNALS_H

#include <stdbool.h>

enum hangup_action {
	HANGUP_RELOADS,
	HANGUP_STOPS, /* unless SIGHUP is ignored, as under nohup */
};

/* Call on the main thread, after main_loop_init(). Each signal wakes the main loop. */
int signals_start(enum hangup_action hangup_action);

/* Returns the signal that requested a stop, or 0. */
int signals_get_stop_signal(void);

/* Returns whether SIGHUP has requested a reload since the last call. */
bool signals_take_reload_request(void);

/* Restores the default action of the stop signals. Call on the main thread. */
void signals_unblock_stop_signals(void);

#endif
