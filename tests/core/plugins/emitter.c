// SPDX-License-Identifier: BSD-2-Clause
/* In each interval, emits 7 bytes read and 3 written for each of 100 process names, as a counter
 * and as stacks. */
#include <probed/plugin.h>
#include <stdio.h>

enum metric {
	BYTES,
	STACKS,
};

static void emit_bytes(struct probed_instance *self, const char *op, const char *comm,
		       uint64_t bytes)
{
	const struct probed_label labels[] = { { "op", op }, { "comm", comm } };
	const struct probed_frame frame = { comm, "", PROBED_FRAME_MARK };

	probed_emit(self, &(struct probed_sample){ BYTES, bytes, 2, labels });
	probed_emit(self, &(struct probed_sample){ STACKS, bytes, 2, labels, 1, &frame });
}

static void emitter_collect(struct probed_instance *self)
{
	for (unsigned int i = 0; i < 100; i++) {
		char comm[16];

		snprintf(comm, sizeof(comm), "name%u", i);
		emit_bytes(self, "read", comm, 7);
		emit_bytes(self, "write", comm, 3);
	}
}

static const struct probed_metric metrics[] = {
	[BYTES] = {
		.name = "emitted_bytes",
		.help = "Bytes by operation.",
		.type = PROBED_COUNTER,
		.flags = PROBED_METRIC_EMITTED,
		.labels = PROBED_LABELS({ "op", PROBED_LABEL_TEXT, .size = 8 }),
	},
	[STACKS] = {
		.name = "emitted_stacks",
		.help = "Bytes by operation and stack.",
		.type = PROBED_STACK,
		.flags = PROBED_METRIC_EMITTED,
		.labels = PROBED_LABELS({ "op", PROBED_LABEL_TEXT, .size = 8 }),
	},
	{ 0 },
};

PROBED_PLUGIN(PROBED_KIND_PROBE, "emitter", .summary = "Emits 200 series and 200 stacks",
	      .flags = PROBED_PER_TASK, .metrics = metrics, .collect = emitter_collect);
