// SPDX-License-Identifier: BSD-2-Clause
/* Emits the events of a signal burst after the symbol helper has resolved its handler. */
#include "state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

/* A signal gets an event if its count is at least 1/MINOR_SIGNAL of the highest count. */
#define MINOR_SIGNAL 4

struct waiting_burst {
	struct burst burst;
	struct waiting_burst *prev, *next;
};

static void emit_signal(struct probed_instance *self, const struct burst *burst,
			unsigned int signal, const struct runtime *runtime)
{
	const struct signal_latency *const state = probed_state(self);
	const uint64_t elapsed = MAX(burst->elapsed_ns, 1);
	char pid[24] = "", comm[sizeof(burst->comm) + 1] = "", share[32] = "";
	struct probed_text name = { 0 };

	probed_text_signal(&name, signal);
	if (burst->pid)
		snprintf(pid, sizeof(pid), "%llu", burst->pid);
	memcpy(comm, burst->comm, sizeof(burst->comm));
	if (state->handlers)
		snprintf(share, sizeof(share), "%.3f",
			 (double)burst->handling_ns / (double)elapsed);

	const struct probed_label labels[] = {
		{ "signal", name.data },
		{ "pid", pid },
		{ "comm", comm },
		{ "runtime", runtime_get_name(runtime) },
		{ "purpose", runtime_get_purpose(runtime, signal) },
		{ "handler_share", share },
	};

	probed_emit(self, &(struct probed_sample){
				  .metric = SIGNAL_BURST,
				  .value = burst->taken[signal - 1] * PROBED_SECOND / elapsed,
				  .label_count = sizeof(labels) / sizeof(labels[0]),
				  .labels = labels,
			  });
	probed_text_free(&name);
}

static void emit_burst_events(struct probed_instance *self, const struct burst *burst,
			      const struct runtime *runtime)
{
	unsigned int highest_count = 1;

	for (unsigned int i = 0; i < SIGNALS; i++)
		highest_count = MAX(highest_count, burst->taken[i]);
	for (unsigned int i = 0; i < SIGNALS; i++)
		if (burst->taken[i] * (unsigned int)MINOR_SIGNAL >= highest_count)
			emit_signal(self, burst, i + 1, runtime);
}

static void on_handler(struct probed_instance *self, const struct probed_function *handler,
		       void *context)
{
	struct signal_latency *const state = probed_state(self);
	struct waiting_burst *const waiting = context;

	emit_burst_events(self, &waiting->burst, runtime_find(handler));
	DL_DELETE(state->bursts, waiting);
	free(waiting);
}

void bursts_report(struct probed_instance *self, const struct burst *burst)
{
	struct signal_latency *const state = probed_state(self);
	struct waiting_burst *const waiting = probed_allocate(1, sizeof(*waiting));

	waiting->burst = *burst;
	DL_APPEND(state->bursts, waiting);
	if (probed_function_at(self, (pid_t)burst->pid, burst->handler, on_handler, waiting))
		on_handler(self, &(struct probed_function){ .error = -EAGAIN }, waiting);
}

void bursts_close(struct probed_instance *self)
{
	struct signal_latency *const state = probed_state(self);
	struct waiting_burst *waiting, *next;

	DL_FOREACH_SAFE(state->bursts, waiting, next)
		free(waiting);
}
