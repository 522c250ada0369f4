// SPDX-License-Identifier: BSD-2-Clause
/* A diagnosis on one screen. */
#include "diagnosis.h"

#include <probed/frames.h>

#define INDENT "                  "
#define FRAMES_SHOWN 6
#define PROCESSES_SHOWN 2
#define LEFT_OUT_SHOWN 4
/* From this percentage, a detail is given as the whole story. */
#define NEARLY_ALL 90

static const struct {
	const char *noun, *verb;
} words[CAUSES] = {
	[DISK] = { "disk", "blocked" },
	[LOCK] = { "locks", "waited for a lock" },
	[CONTENTION] = { "run queue", "waited for a CPU" },
	[QUOTA] = { "CPU quota", "stood throttled" },
	[FAULTS] = { "page faults", "waited for major faults" },
	[SIGNALS] = { "signals", "handled signals" },
	[SOFTIRQ] = { "softirqs", "gave way to softirqs" },
	[CPU] = { "CPU", "computed" },
	[OTHER_WAIT] = { "other waits", "blocked" },
};

static void put_time(struct probed_text *text, const char *before, uint64_t ns)
{
	probed_text_string(text, before);
	probed_text_quantity(text, ns, "ns");
}

static void put_count(struct probed_text *text, const char *before, uint64_t count,
		      const char *noun)
{
	probed_text_string(text, before);
	probed_text_quantity(text, count, "");
	probed_text_printf(text, " %s%s", noun, count == 1 ? "" : "s");
}

/* Nothing at all if the record lacks the label. */
static void put_label(struct probed_text *text, const char *before,
		      const struct probed_record *record, const char *name, const char *after)
{
	if (!*label_of(record, name))
		return;
	probed_text_string(text, before);
	probed_text_printable(text, label_of(record, name));
	probed_text_string(text, after);
}

static void put_heading(struct probed_text *text, const struct diagnosis *diagnosis)
{
	const size_t processes = HASH_COUNT(diagnosis->processes);
	const struct group *group = diagnosis->processes;

	for (size_t i = 0; group && i < PROCESSES_SHOWN; i++, group = group->hh.next) {
		put_label(text, "", group->heaviest, "process", " ");
		put_label(text, "(pid ", group->heaviest, "process_id", "), ");
	}
	if (diagnosis->more_processes)
		probed_text_string(text, "many more, ");
	else if (processes > PROCESSES_SHOWN)
		probed_text_printf(text, "%zu more, ", processes - PROCESSES_SHOWN);
	put_count(text, "", diagnosis->threads, "thread");
	put_time(text, ", ", diagnosis->batch->interval_ns);
	put_count(text, ": ", diagnosis->all.bursts, "burst");
	probed_text_string(text, " of work");
	if (diagnosis->all.bursts) {
		put_time(text, ", p50 ", diagnosis->p50_ns);
		put_time(text, ", p99 ", diagnosis->p99_ns);
	}
	probed_text_string(text, "\n\n");
}

static void put_place(struct probed_text *text, const struct finding *finding)
{
	const bool in_call = *label_of(finding->detail, "syscall");

	put_label(text, " in ", finding->detail, "syscall", "");
	if (finding->device) {
		probed_text_string(text, in_call ? "(" : " in ");
		probed_text_printable(text, finding->file ? label_of(finding->file, "path")
							  : "many files");
		probed_text_string(text, in_call ? ")" : "");
		put_label(text, " on ", finding->device, "device", "");
	} else if (!in_call && finding->cause == OTHER_WAIT) {
		probed_text_string(text, " outside any syscall, as when stopped or frozen");
	}
}

static void put_holder(struct probed_text *text, const struct finding *finding)
{
	const struct probed_record *const detail = finding->detail;

	for (enum cause cause = 0; cause < CAUSES; cause++)
		if (label_is(detail, "holder", cause_names[cause]))
			probed_text_printf(text, ", whose holder %s", words[cause].verb);
	if (!label_is(detail, "holder", cause_names[CPU]))
		put_place(text, finding);
}

static void put_culprit(struct probed_text *text, const struct probed_record *blame)
{
	if (label_is(blame, "cause", "quota")) {
		put_label(text, " by the quota of ", blame, "culprit_cgroup", " or a parent");
	} else if (label_is(blame, "cause", "self")) {
		probed_text_string(text, ", behind its own threads");
	} else if (label_is(blame, "cause", "idle")) {
		probed_text_string(text, ", which was idle and slow to wake");
	} else {
		put_label(text, ", behind ", blame, "culprit", "");
		put_label(text, " in cgroup ", blame, "culprit_cgroup", "");
	}
}

static void put_claim(struct probed_text *text, const struct finding *finding)
{
	if (finding->pattern == SATURATED) {
		probed_text_string(text,
				   "threads computed with hardly a pause, so work waits for them");
		return;
	}
	put_count(text, "", finding->amount.bursts,
		  finding->pattern == IN_SLOW_BURSTS ? "slow burst" : "burst");
	probed_text_printf(text, " %s", words[finding->cause].verb);
	put_time(text, " ", finding->amount.ns / finding->amount.bursts);
	probed_text_string(text, finding->amount.bursts > 1 ? " each" : "");
	if (*label_of(finding->detail, "holder"))
		put_holder(text, finding);
	else
		put_place(text, finding);
	put_label(text, ": ", finding->detail, "signal", "");
	put_label(text, " from ", finding->detail, "sender", "");
	put_culprit(text, finding->blame);
	if ((finding->detail || finding->blame) && detail_percent(finding) < NEARLY_ALL)
		probed_text_printf(text, " (%u%% of it)", detail_percent(finding));
}

/* Innermost first, and without the C library's frames at either end. */
static void put_stack(struct probed_text *text, const char *before,
		      const struct probed_record *record)
{
	const size_t depth = record ? own_frames(record->series) : 0;
	const char *const interpreter = record ? probed_find_interpreter(record->series) : NULL;
	/* Its entry point is linked into the program. */
	size_t root = depth > 1 && !strcmp(record->series->frames[1].name, "__libc_start_main");

	while (root < depth &&
	       (is_system_code(&record->series->frames[root]) ||
		probed_is_interpreter_frame(&record->series->frames[root], interpreter)))
		root++;
	for (size_t i = depth, shown = 0; i > root && shown < FRAMES_SHOWN; i--) {
		const struct probed_frame *const frame = &record->series->frames[i - 1];

		if (probed_is_interpreter_frame(frame, interpreter))
			continue;
		probed_text_string(text, shown++ ? " <- " : before);
		probed_text_printable(text, frame->name);
	}
	if (depth)
		probed_text_char(text, '\n');
}

static void put_finding(struct probed_text *text, size_t rank, const struct finding *finding)
{
	const bool slow = finding->pattern == IN_SLOW_BURSTS;

	probed_text_printf(text, "%zu. %-15s", rank, cause_names[finding->cause]);
	put_claim(text, finding);
	put_time(text, "\n" INDENT, finding->amount.ns);
	probed_text_printf(text, " in all, %.0f%% of the time in ", 100 * finding->share);
	if (slow)
		put_time(text, "bursts over ", finding->from_ns);
	else
		probed_text_string(text, "all bursts");
	if (slow && finding->typical_ns >= PROBED_US)
		put_time(text, "; a typical burst has ", finding->typical_ns);
	else if (slow)
		probed_text_string(text, "; typical bursts have next to none");
	probed_text_char(text, '\n');
	put_stack(text, finding->holder_stack ? INDENT "waiter: " : INDENT, finding->stack);
	put_stack(text, INDENT "holder: ", finding->holder_stack);
}

static void put_cleared(struct probed_text *text, const struct diagnosis *diagnosis)
{
	const struct finding *const lock = finding_for(diagnosis, LOCK);
	const char *separator = diagnosis->finding_count ? "Not the cause: " : "Looked at: ";

	for (enum cause cause = 0; cause < CAUSES; cause++) {
		if (finding_for(diagnosis, cause) ||
		    (lock && label_is(lock->detail, "holder", cause_names[cause])))
			continue;
		probed_text_printf(text, "%s%s", separator, words[cause].noun);
		separator = ", ";
		if (!diagnosis->causes[cause].ns)
			continue;
		if (cause == CPU || cause == CONTENTION)
			put_time(text, " (p99 ", diagnosis->causes[cause].p99_ns);
		else
			put_time(text, " (", diagnosis->causes[cause].ns);
		probed_text_char(text, ')');
	}
	probed_text_string(text, ".\n");
}

/* The groups that have this rule, each named by its label `name`. */
static void put_left_out(struct probed_text *text, const struct group *group, const char *rule,
			 const char *name, const char *before, const char *after)
{
	size_t count = 0;

	for (; group; group = group->hh.next) {
		if (!label_is(group->heaviest, "rule", rule) || count++ >= LEFT_OUT_SHOWN)
			continue;
		put_time(text, count > 1 ? ", " : before, group->value);
		put_label(text, " in ", group->heaviest, name, "");
	}
	if (count > LEFT_OUT_SHOWN)
		probed_text_printf(text, " and %zu more", count - LEFT_OUT_SHOWN);
	if (count)
		probed_text_string(text, after);
}

static void put_small_print(struct probed_text *text, const struct diagnosis *diagnosis)
{
	put_left_out(text, diagnosis->idle, "certain", "syscall", "Left out as idle: ", ".\n");
	put_left_out(text, diagnosis->idle, "chosen", "syscall", "Left out as you chose: ", ".\n");
	put_left_out(text, diagnosis->background, "", "background",
		     "Left out as background work: ", ".\n");
	put_left_out(text, diagnosis->idle, "assumed", "syscall", "Ambiguous, taken as idle: ",
		     ".\n  If requests wait there, add -o busy=SYSCALL.\n");
	put_time(text, "Rule: a burst runs from one idle wait to the next, and is slow from ",
		 diagnosis->slow_from_ns);
	probed_text_string(
		text,
		".\n"
		"  Waits for events, input, timers and condition variables are idle; others are not.\n"
		"Not seen: queueing inside the program, and waits that its runtime handles itself.\n");
	if (diagnosis->lost) {
		put_count(text, "Lost: ", diagnosis->lost, "event");
		put_label(text, ", chiefly by ", diagnosis->losses->heaviest, "source", "");
		put_label(text, " (", diagnosis->losses->heaviest, "reason", ").\n");
	}
}

void report_text(struct probed_text *text, const struct diagnosis *diagnosis)
{
	if (!diagnosis->threads) {
		probed_text_string(text, "No thread of the target was seen.\n");
		return;
	}
	put_heading(text, diagnosis);
	for (size_t i = 0; i < diagnosis->finding_count; i++)
		put_finding(text, i + 1, &diagnosis->findings[i]);
	if (!diagnosis->finding_count)
		probed_text_string(text, diagnosis->all.bursts ? "Nothing wrong.\n"
							       : "Nothing wrong: it was idle.\n");
	probed_text_char(text, '\n');
	put_cleared(text, diagnosis);
	put_small_print(text, diagnosis);
}
