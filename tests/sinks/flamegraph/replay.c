// SPDX-License-Identifier: BSD-2-Clause
/*
 * A probe that reports, in every interval, the stacks in a file:
 * "cpu|offcpu|allocated VALUE root|...|leaf".
 */
#include <probed/plugin.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FRAMES 64

struct replay {
	const char *path;
};

static const struct probed_option options[] = {
	{ "path", .type = PROBED_OPTION_STRING, .field = PROBED_FIELD(struct replay, path) },
	{ 0 },
};

static const struct probed_metric metrics[] = {
	{ "cpu_stacks", .type = PROBED_STACK, .unit = "ns" },
	{ "offcpu_stacks", .type = PROBED_STACK, .unit = "ns" },
	{ "allocated_stacks", .type = PROBED_STACK, .unit = "bytes" },
	{ 0 },
};

/* The prefix "k:" marks a kernel frame. */
static void emit_line(struct probed_instance *self, char *line)
{
	static const struct probed_label state = { "state", "sleep" };
	const char *const prefix = strsep(&line, " ");
	struct probed_frame frames[MAX_FRAMES];
	struct probed_sample sample = { .labels = &state, .frames = frames };

	while (strncmp(metrics[sample.metric].name, prefix, strlen(prefix)) != 0)
		sample.metric++;
	sample.label_count = !strcmp(prefix, "offcpu");
	sample.value = strtoull(strsep(&line, " "), NULL, 10);
	for (char *name;
	     sample.frame_count < MAX_FRAMES && (name = strsep(&line, "|\n")) && *name;) {
		const bool kernel = !strncmp(name, "k:", 2);

		frames[sample.frame_count++] =
			kernel ? (struct probed_frame){ name + 2, "", PROBED_FRAME_KERNEL }
			       : (struct probed_frame){ name, "/bin/app" };
	}
	probed_emit(self, &sample);
}

static void replay_collect(struct probed_instance *self)
{
	const struct replay *const replay = probed_state(self);
	FILE *const file = fopen(replay->path, "re");
	char line[1024];

	if (!file)
		return;
	while (fgets(line, sizeof(line), file))
		emit_line(self, line);
	fclose(file);
}

PROBED_PLUGIN(PROBED_KIND_PROBE, "replay", .flags = PROBED_PER_TASK,
	      .state_size = sizeof(struct replay), .options = options, .metrics = metrics,
	      .collect = replay_collect);
