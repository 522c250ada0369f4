// SPDX-License-Identifier: BSD-2-Clause
#include "state.h"

static const struct probed_option options[] = {
	{
		.name = "handlers",
		.help = "Also time the handlers, with uprobes. Needs a pid, comm or cgroup filter.",
		.type = PROBED_OPTION_BOOL,
		.field = PROBED_FIELD(struct signal_latency, handlers),
	},
	{
		.name = "handler",
		.help = "Handlers to probe in advance, each as /path/to/binary:symbol.",
		.type = PROBED_OPTION_STRINGS,
		.field = PROBED_FIELD(struct signal_latency, named_handlers),
	},
	{
		.name = "burst_rate",
		.help = "Report a process that takes more signals than this in a second; 0 for never.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "1000",
		.max = MAX_BURST_RATE,
		.constant = "burst_rate",
	},
	{ 0 },
};

static const char *const results[RESULTS] = {
	[RESULT_QUEUED] = "queued",
	[RESULT_IGNORED] = "ignored",
	[RESULT_COALESCED] = "coalesced",
	[RESULT_OVERFLOW] = "overflow",
};

static const char *const targets[TARGETS] = {
	[TARGET_RUNNING] = "running",	[TARGET_RUNNABLE] = "runnable",
	[TARGET_SLEEPING] = "sleeping", [TARGET_MASKED] = "masked",
	[TARGET_STOPPED] = "stopped",
};

static const char *const sources[] = {
	[SOURCE_PROCESS] = "process",
	[SOURCE_CHILD] = "child",
	[SOURCE_TIMER] = "timer",
	[SOURCE_FAULT] = "fault",
	[SOURCE_IO] = "io",
	[SOURCE_KERNEL] = "kernel",
	NULL,
};

static void format_signal(struct probed_instance *self, const uint64_t *word,
			  struct probed_text *text)
{
	(void)self;
	probed_text_signal(text, SERIES_SIGNAL(*word));
}

static void format_result(struct probed_instance *self, const uint64_t *word,
			  struct probed_text *text)
{
	(void)self;
	probed_text_string(text,
			   SERIES_KIND(*word) < RESULTS ? results[SERIES_KIND(*word)] : "other");
}

static void format_target(struct probed_instance *self, const uint64_t *word,
			  struct probed_text *text)
{
	(void)self;
	probed_text_string(text, targets[SERIES_KIND(*word)]);
}

static void format_handler(struct probed_instance *self, const uint64_t *word,
			   struct probed_text *text)
{
	const struct signal_latency *const state = probed_state(self);

	probed_text_string(text, uprobes_get_name(state->uprobes, SERIES_HANDLER(*word)));
}

static void format_sender(struct probed_instance *self, const uint64_t *pid,
			  struct probed_text *text)
{
	(void)self;
	if (*pid)
		probed_text_number(text, *pid);
}

/* clang-format off */
#define LABEL(name) { #name, PROBED_LABEL_CUSTOM, .format = format_##name }
#define ORIGIN_LABELS \
	{ "source", PROBED_LABEL_NAME, WORD_SOURCE, .names = sources, .events_only = true }, \
	{ "sender_pid", PROBED_LABEL_CUSTOM, WORD_SENDER_PID, .format = format_sender, .events_only = true }, \
	{ "sender_comm", PROBED_LABEL_TEXT, WORD_SENDER_COMM, 2 * sizeof(uint64_t), .events_only = true }
/* clang-format on */

static const struct probed_metric metrics[] = {
	[SIGNAL_SENT] = {
		.name = "signal_sent",
		.help = "Signals sent to the selected tasks, by what became of them.",
		.type = PROBED_COUNTER,
		.labels = PROBED_LABELS(LABEL(signal), LABEL(result)),
		.series = SIGNALS * RESULTS,
	},
	[SIGNAL_DELIVERY] = {
		.name = "signal_delivery",
		.help = "Time from a signal's sending until a thread took it.",
		.type = PROBED_HISTOGRAM,
		.labels = PROBED_LABELS(LABEL(signal), LABEL(target), ORIGIN_LABELS),
		.series = SIGNALS * TARGETS,
	},
	[SIGNAL_MASK_DELAY] = {
		.name = "signal_mask_delay",
		.help = "The part of a delivery spent behind the signal mask, if any.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_NO_OUTLIERS,
		.labels = PROBED_LABELS(LABEL(signal), LABEL(target)),
		.series = SIGNALS * TARGETS,
	},
	[SIGNAL_SCHED_DELAY] = {
		.name = "signal_sched_delay",
		.help = "The part of a delivery spent waiting for a CPU, if any.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_NO_OUTLIERS,
		.labels = PROBED_LABELS(LABEL(signal), LABEL(target)),
		.series = SIGNALS * TARGETS,
	},
	[SIGNAL_HANDLER_ENTRY] = {
		.name = "signal_handler_entry",
		.help = "Time from a signal's sending until its handler's first instruction.",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS(LABEL(signal), LABEL(handler), LABEL(target), ORIGIN_LABELS),
		.when = "handlers",
	},
	[SIGNAL_HANDLER_RUN] = {
		.name = "signal_handler_run",
		.help = "Time from a handler's first instruction until its sigreturn.",
		.type = PROBED_HISTOGRAM,
		.labels = PROBED_LABELS(LABEL(signal), ORIGIN_LABELS),
		.series = SIGNALS,
		.when = "handlers",
	},
	[SIGNAL_BURST] = {
		.name = "signal_burst",
		.help = "A process took more signals than burst_rate. The value is this signal's rate a second.",
		.type = PROBED_EVENT,
		.flags = PROBED_METRIC_EMITTED | PROBED_METRIC_PRIVATE,
		.labels = PROBED_LABELS({ "signal" }, { "pid" }, { "comm" }, { "runtime" },
					{ "purpose" }, { "handler_share" }),
	},
	{ 0 },
};

static int signals_open(struct probed_instance *self)
{
	const struct signal_latency *const state = probed_state(self);

	dequeue_hook_select(self);
	if (state->handlers)
		return uprobes_open(self);
	probed_skip_program(self, "signal_enter");
	probed_skip_program(self, "signal_return");
	return 0;
}

static void on_message(struct probed_instance *self, const void *data, size_t size)
{
	if (size == sizeof(struct burst))
		bursts_report(self, data);
	else if (size == sizeof(struct unprobed_handler) && !probed_is_ending(self))
		uprobes_add_handler(self, data);
}

static void signals_collect(struct probed_instance *self)
{
	const struct signal_latency *const state = probed_state(self);

	if (state->bursts && probed_is_ending(self))
		probed_functions_flush();
}

static void signals_close(struct probed_instance *self)
{
	const struct signal_latency *const state = probed_state(self);

	bursts_close(self);
	uprobes_close(state->uprobes);
}

PROBED_PROBE("signal-latency", .summary = "How long signals take to reach their handlers, and why",
	     .flags = PROBED_PER_TASK, .state_size = sizeof(struct signal_latency),
	     .options = options, .metrics = metrics, .check = uprobes_check, .open = signals_open,
	     .start = uprobes_start, .message = on_message, .collect = signals_collect,
	     .close = signals_close);
