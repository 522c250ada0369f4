/* SPDX-License-Identifier: BSD-2-Clause */
/* What one interval's records say. It points into their batch, and lives no longer. */
#ifndef WHY_DIAGNOSIS_H
#define WHY_DIAGNOSIS_H

#include "ranking.h"

enum cause {
	DISK,
	LOCK,
	CONTENTION,
	QUOTA,
	FAULTS,
	SIGNALS,
	SOFTIRQ,
	CPU,
	OTHER_WAIT,
	CAUSES
};

/* As records and JSON spell them. */
extern const char *const cause_names[CAUSES];

struct amount {
	uint64_t bursts, ns;
};

enum pattern {
	IN_SLOW_BURSTS,
	THROUGHOUT,
	SATURATED
};

struct finding {
	enum cause cause;
	enum pattern pattern;
	uint64_t from_ns; /* the least length of the bursts that it is about */
	struct amount amount;
	double share;	     /* of the time of all such bursts */
	uint64_t typical_ns; /* the cause's mean part of the other bursts */

	/* Where they apply and are known; otherwise NULL. */
	const struct probed_record *detail, *blame, *stack, *holder_stack;
	const struct probed_record *device; /* that most of the detail's files are on */
	const struct probed_record *file;   /* only if one stands out among them */
	double detail_share; /* of the cause's time, for the detail and file or the blame */
};

struct diagnosis {
	const struct probed_batch *batch;
	struct group *processes;  /* with their numbers of threads */
	struct group *idle;	  /* by syscall and rule */
	struct group *background; /* by thread name */
	struct group *losses;	  /* by probe and reason */
	uint64_t threads, lost;
	bool more_processes; /* than the probe had series for */

	struct amount all, slow;
	uint64_t p50_ns, p99_ns;
	uint64_t slow_from_ns;
	struct {
		uint64_t ns, p99_ns;
	} causes[CAUSES];

	size_t finding_count;
	struct finding findings[CAUSES]; /* ranked */
};

void diagnose(struct diagnosis *diagnosis, const struct probed_batch *batch);
void diagnosis_free(struct diagnosis *diagnosis);
const struct finding *finding_for(const struct diagnosis *diagnosis, enum cause cause);

/* Follows a finding to its end: the call and file, the culprit, the stacks. */
void follow_up(const struct diagnosis *diagnosis, struct finding *finding);
bool is_system_code(const struct probed_frame *frame);
/* How many frames, from the root, lead to the program's own innermost function. */
size_t own_frames(const struct probed_series *stack);

void report_text(struct probed_text *text, const struct diagnosis *diagnosis);
void report_json(struct probed_text *text, const struct diagnosis *diagnosis);

static inline double ratio(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static inline unsigned int detail_percent(const struct finding *finding)
{
	return (unsigned int)(100 * finding->detail_share);
}

/* The metric's first record from `*place` on, which it then moves past; NULL at the end. */
static inline const struct probed_record *next_record(const struct probed_batch *batch,
						      const char *metric, size_t *place)
{
	while (*place < batch->count) {
		const struct probed_record *const record = batch->records[(*place)++];

		if (!strcmp(record->series->name, metric))
			return record;
	}
	return NULL;
}

static inline bool label_is(const struct probed_record *record, const char *name, const char *value)
{
	return !strcmp(label_of(record, name), value);
}

/* Whether a record is about this cause, in bursts of at least this length. */
static inline bool is_about(const struct probed_record *record, enum cause cause, uint64_t from_ns)
{
	return label_is(record, "cause", cause_names[cause]) &&
	       strtoull(label_of(record, "burst_at_least"), NULL, 10) >= from_ns;
}

#endif
