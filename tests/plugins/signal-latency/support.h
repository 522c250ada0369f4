/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PLUGINS_SIGNAL_LATENCY_SUPPORT_H
#define PLUGINS_SIGNAL_LATENCY_SUPPORT_H

#include "../../harness/harness.h"

#define LOG_CAPACITY 1024

/* Observations of a workload's handler, in memory shared with the test. */
struct signal_log {
	_Atomic unsigned int received_count;
	_Atomic unsigned int sends; /* counted by the sender */
	_Atomic unsigned int ready; /* number of signals that a spinning target is ready for */
	_Atomic bool done;	    /* set by the test, to end a workload's loop */
	uint64_t times[LOG_CAPACITY];
};

extern struct signal_log *handler_log;

/* A signal handler that records its entry time. */
void record_signal(int signal);
void install_handler(int signal, void (*handler)(int), int flags);
void change_signal_mask(int how, int signal);

/* Starts a workload with a new log, and runs the workload up to its first barrier. */
struct process *target_start(void (*body)(void *context));
/* Starts a daemon with signal-latency filtered to `work`, plus `options`. */
struct process *start_signal_probe(const struct process *work, const char *options);

/* Returns all losses, except hook skips that unrelated processes or interrupts can cause. */
uint64_t count_losses(struct process *probed);

#endif
