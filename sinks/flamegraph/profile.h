/* SPDX-License-Identifier: BSD-2-Clause */
/* The aggregated stacks of one time window. */
#ifndef PROFILE_H
#define PROFILE_H

#include <probed/heavy_hitters.h>
#include <probed/plugin.h>
#include <uthash.h>

/* Above either limit, the stacks with the lowest values are merged into "[other]". */
#define PROFILE_MAX_STACKS 50000
#define PROFILE_MAX_SYMBOLS 200000

enum source_kind {
	SOURCE_CPU,
	SOURCE_OFFCPU,
	SOURCE_CUSTOM, /* any other stack metric */
};

/* One metric of one probe instance. */
struct source {
	uint32_t id; /* index in profile->sources */
	enum source_kind kind;
	char *probe, *metric, *unit;
	char *filter; /* NULL if a reload changed the filter during the window */
	/* Each source has its own set, because values of different sources are not comparable. */
	struct probed_heavy_hitters heavy_hitters;
	struct source *next;
};

/* A frame or a label. For a label, `name` holds the label's value and `file` holds its name. */
struct symbol {
	uint32_t id; /* index assigned by profile_number_symbols() */
	uint32_t reference_count;
	enum probed_frame_kind kind;
	bool is_label;
	const char *name, *file;
	UT_hash_handle hh;
	char key[];
};

struct stack {
	uint64_t value;
	size_t depth;
	struct probed_heavy_hitter heavy_hitter;
	UT_hash_handle hh;
	/* The hash key is `source` and `symbols`. */
	struct source *source;
	/* The probe's name, the other labels, and then the frames, root first. */
	struct symbol *symbols[];
};

/* Zero-initialize this struct before use. */
struct profile {
	uint64_t start_ns, end_ns; /* since the epoch */
	struct source *sources;
	struct symbol *symbols;
	struct stack *stacks;
	struct probed_text key;
};

void profile_add(struct profile *profile, const struct probed_record *record);

/*
 * Assigns consecutive symbol IDs. Call before rendering, because evictions leave gaps in the IDs.
 */
void profile_number_symbols(struct profile *profile);

void profile_clear(struct profile *profile);

#endif
