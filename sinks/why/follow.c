// SPDX-License-Identifier: BSD-2-Clause
/* Finds the call, file, culprit and stacks that account for most of a finding. */
#include "diagnosis.h"

#include <probed/frames.h>

#define REASON_LABELS "syscall", "holder", "signal", "sender"

/* Of its call's time. A file with less is just one of many, as in a mail spool. */
#define LEAST_FILE_SHARE 0.2

/* A ranking's first group. All zero if there is none. */
struct winner {
	const struct probed_record *record;
	uint64_t value;
	double share;
};

/* Frees the ranking. */
static struct winner winner_of(struct group *ranking)
{
	struct winner winner;
	uint64_t total = 0;

	ranking_sort(&ranking);
	if (!ranking)
		return (struct winner){ 0 };
	for (const struct group *group = ranking; group; group = group->hh.next)
		total += group->value;
	winner = (struct winner){ ranking->heaviest, ranking->value, ratio(ranking->value, total) };
	ranking_free(&ranking);
	return winner;
}

bool is_system_code(const struct probed_frame *frame)
{
	static const char *const libraries[] = { "libc.so", "libc-", "libpthread", "ld-",
						 "[vdso]" };

	for (size_t i = 0; i < sizeof(libraries) / sizeof(libraries[0]); i++)
		if (!strncmp(basename(frame->file), libraries[i], strlen(libraries[i])))
			return true;
	return frame->kind == PROBED_FRAME_KERNEL || frame->kind == PROBED_FRAME_MARK;
}

size_t own_frames(const struct probed_series *stack)
{
	const char *const interpreter = probed_find_interpreter(stack);
	size_t count = stack->frame_count;

	while (count && (is_system_code(&stack->frames[count - 1]) ||
			 probed_is_interpreter_frame(&stack->frames[count - 1], interpreter)))
		count--;
	return count;
}

/* The sum of the stacks that the daemon evicted. It has their labels, but none of their frames. */
static bool is_overflow_stack(const struct probed_series *stack)
{
	return stack->frame_count == 1 && stack->frames[0].kind == PROBED_FRAME_MARK &&
	       !strcmp(stack->frames[0].name, "[other]");
}

static bool agrees(const struct probed_record *a, const struct probed_record *b,
		   const char *const *labels)
{
	for (; *labels; labels++)
		if (!label_is(a, *labels, label_of(b, *labels)))
			return false;
	return true;
}

/* The heaviest stack of the heaviest function, of those with the finding's file and `labels`. */
static const struct probed_record *stack_for(const struct probed_batch *batch, const char *cause,
					     const char *role, const struct finding *finding,
					     const char *const *labels)
{
	const struct probed_record *record;
	struct group *functions = NULL;

	for (size_t at = 0; (record = next_record(batch, "burst_stacks", &at));) {
		const size_t depth = own_frames(record->series);

		if (!is_overflow_stack(record->series) && label_is(record, "cause", cause) &&
		    label_is(record, "role", role) && agrees(record, finding->detail, labels) &&
		    (!finding->file || agrees(record, finding->file, PROBED_NAMES("path"))))
			ranking_add(&functions, depth ? record->series->frames[depth - 1].name : "",
				    record);
	}
	return winner_of(functions).record;
}

/* Where the holder was blocked if that is known, and otherwise where it let go. */
static const struct probed_record *holder_stack(const struct probed_batch *batch,
						const struct finding *finding)
{
	const char *const holder = label_of(finding->detail, "holder");
	const struct probed_record *blocked = NULL;

	if (strcmp(holder, cause_names[CPU]) != 0)
		blocked = stack_for(batch, holder, "", finding, PROBED_NAMES("syscall"));
	return blocked
		       ?: stack_for(batch, cause_names[LOCK], "holder", finding,
				    PROBED_NAMES(REASON_LABELS));
}

/* What runq's `blame` says of the same threads: first own threads or neighbours, then which. */
static void find_culprit(const struct probed_batch *batch, struct finding *finding)
{
	const struct probed_record *record;
	struct group *kinds = NULL, *culprits = NULL;
	struct winner kind, culprit;

	for (size_t at = 0; (record = next_record(batch, "runq_blame", &at));)
		if (finding->cause == QUOTA ? label_is(record, "cause", "quota")
					    : !label_is(record, "cause", "quota"))
			ranking_add(&kinds, label_of(record, "cause"), record);
	kind = winner_of(kinds);
	for (size_t at = 0; (record = next_record(batch, "runq_blame", &at));)
		if (agrees(record, kind.record, PROBED_NAMES("cause")))
			ranking_add_by(&culprits, PROBED_NAMES("culprit", "culprit_cgroup"),
				       record);
	culprit = winner_of(culprits);
	finding->blame = culprit.record;
	finding->detail_share = kind.share * culprit.share;
}

/* The value of a file's `label` that has most of the detail's time. */
static struct winner heaviest_of_files(const struct probed_batch *batch,
				       const struct finding *finding, const char *label)
{
	const struct probed_record *record;
	struct group *ranking = NULL;

	for (size_t at = 0; (record = next_record(batch, "burst_files", &at));)
		if (is_about(record, finding->cause, finding->from_ns) &&
		    agrees(record, finding->detail, PROBED_NAMES(REASON_LABELS)) &&
		    *label_of(record, label))
			ranking_add(&ranking, label_of(record, label), record);
	return winner_of(ranking);
}

/* First the call and then its file, lest a call that is spread over many files lose to a lesser. */
static void find_detail(const struct probed_batch *batch, struct finding *finding)
{
	const struct probed_record *record;
	struct group *details = NULL;
	struct winner detail, file;

	for (size_t at = 0; (record = next_record(batch, "burst_detail", &at));)
		if (is_about(record, finding->cause, finding->from_ns))
			ranking_add_by(&details, PROBED_NAMES(REASON_LABELS), record);
	detail = winner_of(details);
	finding->detail = detail.record;
	finding->detail_share = detail.share;
	file = heaviest_of_files(batch, finding, "path");
	if (ratio(file.value, detail.value) >= LEAST_FILE_SHARE) {
		finding->file = finding->device = file.record;
		finding->detail_share *= ratio(file.value, detail.value);
	} else {
		finding->device = heaviest_of_files(batch, finding, "device").record;
	}
}

void follow_up(const struct diagnosis *diagnosis, struct finding *finding)
{
	const struct probed_batch *const batch = diagnosis->batch;
	enum cause shown = finding->cause;

	find_detail(batch, finding);
	if (finding->cause == CONTENTION || finding->cause == QUOTA)
		find_culprit(batch, finding);
	/* The program itself used up the CPU, so show on what. */
	if (finding->cause == QUOTA || label_is(finding->blame, "cause", "self"))
		shown = CPU;
	finding->stack =
		stack_for(batch, cause_names[shown], "", finding, PROBED_NAMES(REASON_LABELS));
	if (*label_of(finding->detail, "holder"))
		finding->holder_stack = holder_stack(batch, finding);
}
