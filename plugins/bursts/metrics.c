// SPDX-License-Identifier: BSD-2-Clause
/* The metrics, and how a reason reads as labels. */
#include "metrics.h"

#include "bursts/layout.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>

static const char *const causes[CAUSES] = {
	[CAUSE_NONE] = "",
	[CAUSE_CPU] = "cpu",
	[CAUSE_DISK] = "disk",
	[CAUSE_LOCK] = "lock",
	[CAUSE_CONTENTION] = "cpu_contention",
	[CAUSE_QUOTA] = "cpu_quota",
	[CAUSE_FAULTS] = "page_faults",
	[CAUSE_SIGNALS] = "signals",
	[CAUSE_SOFTIRQ] = "softirq",
	[CAUSE_OTHER] = "other_wait",
};

static union reason reason_of(const uint64_t *words)
{
	return (union reason){ .words = { words[0] } };
}

static void spell_cause(struct probed_instance *self, const uint64_t *words,
			struct probed_text *text)
{
	probed_text_string(text, causes[reason_of(words).cause % CAUSES]);
}

static void spell_holder(struct probed_instance *self, const uint64_t *words,
			 struct probed_text *text)
{
	probed_text_string(text, causes[reason_of(words).holder % CAUSES]);
}

static void spell_syscall(struct probed_instance *self, const uint64_t *words,
			  struct probed_text *text)
{
	if (reason_of(words).syscall)
		probed_text_syscall(text, reason_of(words).syscall - 1);
}

static void spell_signal(struct probed_instance *self, const uint64_t *words,
			 struct probed_text *text)
{
	if (reason_of(words).signal)
		probed_text_signal(text, reason_of(words).signal);
}

static void spell_length(struct probed_instance *self, const uint64_t *words,
			 struct probed_text *text)
{
	const unsigned int magnitude = reason_of(words).magnitude;

	probed_text_number(text, magnitude ? 1ULL << magnitude : 0);
}

static void spell_role(struct probed_instance *self, const uint64_t *words,
		       struct probed_text *text)
{
	if (reason_of(words).is_holder)
		probed_text_string(text, "holder");
}

static bool look_up_file(struct probed_instance *self, const uint64_t *key, struct file_name *name)
{
	return *key && !bpf_map_lookup_elem(probed_find_map_fd(self, "files"), key, name);
}

static void spell_path(struct probed_instance *self, const uint64_t *words,
		       struct probed_text *text)
{
	struct file_name name;

	if (!look_up_file(self, words, &name))
		return;
	if (!name.rooted)
		probed_text_string(text, "...");
	else if (!name.length)
		probed_text_char(text, '/');
	for (size_t end = name.length; end > 0;) {
		const char *const before = memrchr(name.names, '\0', end - 1);
		const char *const start = before ? before + 1 : name.names;

		probed_text_printf(text, "/%s", start);
		end = start - name.names;
	}
}

static void spell_device(struct probed_instance *self, const uint64_t *words,
			 struct probed_text *text)
{
	struct file_name name;

	if (look_up_file(self, words, &name))
		probed_text_string(text, name.device);
}

#define WORD(member) (offsetof(union reason, member) / sizeof(uint64_t))
#define SPELLED(name, function)                                 \
	{                                                       \
		name, PROBED_LABEL_CUSTOM, .format = (function) \
	}
#define LENGTH_LABEL SPELLED("burst_at_least", spell_length)
#define FILE_LABELS                                                               \
	{ "path", PROBED_LABEL_CUSTOM, WORD(file), .format = spell_path },        \
	{                                                                         \
		"device", PROBED_LABEL_CUSTOM, WORD(file), .format = spell_device \
	}
#define REASON_LABELS                                                               \
	SPELLED("cause", spell_cause), SPELLED("syscall", spell_syscall),           \
		SPELLED("holder", spell_holder), SPELLED("signal", spell_signal),   \
	{                                                                           \
		"sender", PROBED_LABEL_TEXT, WORD(sender), .size = PROBED_COMM_SIZE \
	}

const struct probed_metric burst_metrics[] = {
	[BURST_LENGTH] = {
		.name = "burst_length",
		.help = "Time from a thread's waking until it is idle again.",
		.type = PROBED_HISTOGRAM,
	},
	[BURST_TIME] = {
		.name = "burst_time",
		.help = "Each cause's part of a burst, by the burst's length. Every burst has a part \"cpu\".",
		.type = PROBED_HISTOGRAM,
		.flags = PROBED_METRIC_NO_OUTLIERS,
		.labels = PROBED_LABELS(SPELLED("cause", spell_cause), LENGTH_LABEL),
		.series = CAUSES * 12,
	},
	[BURST_DETAIL] = {
		.name = "burst_detail",
		.help = "The time in burst_time that went to a call, lock or signal.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_PRIVATE | PROBED_METRIC_TRANSIENT,
		.unit = "ns",
		.labels = PROBED_LABELS(REASON_LABELS, LENGTH_LABEL),
	},
	[BURST_FILES] = {
		.name = "burst_files",
		.help = "The time in burst_detail that went to a file.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_PRIVATE | PROBED_METRIC_TRANSIENT,
		.unit = "ns",
		.labels = PROBED_LABELS(REASON_LABELS, FILE_LABELS, LENGTH_LABEL),
	},
	[BURST_STACKS] = {
		.name = "burst_stacks",
		.help = "A sample of the stacks that waited, ran long or held a lock.",
		.type = PROBED_STACK,
		.flags = PROBED_METRIC_PRIVATE,
		.unit = "ns",
		.labels = PROBED_LABELS(REASON_LABELS, FILE_LABELS, SPELLED("role", spell_role)),
	},
	[BURST_IDLE] = {
		.name = "burst_idle",
		.help = "Time between bursts, by the call that waited and why that counts as idle.",
		.type = PROBED_COUNTER,
		.unit = "ns",
		.labels = PROBED_LABELS(SPELLED("syscall", spell_syscall),
					{ "rule", PROBED_LABEL_NAME, 1,
					  .names = PROBED_NAMES("certain", "assumed", "chosen") }),
	},
	[BURST_BACKGROUND] = {
		.name = "burst_background",
		.help = "Time in the bursts of background threads, which the other metrics leave out.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_PRIVATE | PROBED_METRIC_TRANSIENT,
		.unit = "ns",
		.labels = PROBED_LABELS({ "background", PROBED_LABEL_TEXT, .size = PROBED_COMM_SIZE }),
	},
	[BURST_SAMPLED] = {
		.name = "burst_sampled",
		.help = "CPU time in long bursts as a timer found it, which a stalled virtual CPU hardly adds to.",
		.type = PROBED_COUNTER,
		.unit = "ns",
	},
	[BURST_SATURATED] = {
		.name = "burst_saturated",
		.help = "CPU time of threads while they ran more than four fifths of the time.",
		.type = PROBED_COUNTER,
		.unit = "ns",
	},
	[BURST_THREADS] = {
		.name = "burst_threads",
		.help = "One in each interval for each thread that lived in it.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_PRIVATE | PROBED_METRIC_TRANSIENT,
		.labels = PROBED_LABELS({ "process_id", PROBED_LABEL_NUMBER },
					{ "process", PROBED_LABEL_TEXT, 1, .size = PROBED_COMM_SIZE }),
	},
	{ 0 },
};
