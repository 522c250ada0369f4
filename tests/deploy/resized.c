// SPDX-License-Identifier: BSD-2-Clause
/* A probe with the descriptor layout of an older SDK (SHORTER) or a newer SDK. */
#include <probed/plugin.h>
#include <stdlib.h>

#ifdef SHORTER
/* The daemon must not read fields past the end of an older descriptor. */
static void abort_if_called(struct probed_instance *self)
{
	abort();
}

#define SIZE offsetof(struct probed_plugin, collect)
#define COLLECT abort_if_called
#define ROW(...) __VA_ARGS__

struct option_row {
	const char *name, *help;
	enum probed_option_type type;
	uint32_t flags;
	const char *fallback;
	uint64_t min, max;
	const char *const *choices;
	size_t field;
};

struct metric_row {
	const char *name, *help;
	enum probed_type type;
	uint32_t flags;
	const char *unit;
	const struct probed_label_spec *labels;
};

struct label_row {
	const char *name;
	enum probed_label_type type;
};
#else
#define SIZE sizeof(struct descriptor)
#define COLLECT NULL
#define ROW(...)            \
	{                   \
		__VA_ARGS__ \
	}
#define LONGER(row, of)         \
	struct row {            \
		struct of base; \
		uint64_t added; \
	}

LONGER(option_row, probed_option);
LONGER(metric_row, probed_metric);
LONGER(label_row, probed_label_spec);
#endif

#ifndef ADDED
#define ADDED 0
#endif

struct descriptor {
	struct probed_plugin base;
	uint64_t added;
};

struct state {
	uint64_t first, second;
};

static int resized_start(struct probed_instance *self)
{
	const struct state *const state = probed_state(self);

	probed_emit(self, &(struct probed_sample){ .metric = 0, .value = state->first });
	probed_emit(self, &(struct probed_sample){ .metric = 1, .value = state->second });
	return 0;
}

static const struct option_row options[3] = {
	{ ROW("first", "", PROBED_OPTION_NUMBER, .field = PROBED_FIELD(struct state, first)) },
	{ ROW("second", "", PROBED_OPTION_NUMBER, .fallback = "7",
	      .field = PROBED_FIELD(struct state, second)) },
};

static const struct label_row labels[3] = { { ROW("left") }, { ROW("right") } };

static const struct metric_row metrics[3] = {
	{ ROW("first", "", PROBED_COUNTER) },
	{ ROW("second", "", PROBED_COUNTER, .labels = (const void *)labels) },
};

PROBED_API const struct descriptor probed_plugin = {
	.base = {
		.abi_major = PROBED_ABI_MAJOR,
		.abi_minor = PROBED_ABI_MINOR,
		.size = SIZE,
		.option_size = sizeof(struct option_row),
		.metric_size = sizeof(struct metric_row),
		.label_size = sizeof(struct label_row),
		.kind = PROBED_KIND_PROBE,
		.name = "resized",
		.state_size = sizeof(struct state),
		.options = (const void *)options,
		.metrics = (const void *)metrics,
		.start = resized_start,
		.collect = COLLECT,
	},
	.added = ADDED,
};
