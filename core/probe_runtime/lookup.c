// SPDX-License-Identifier: BSD-2-Clause
/* The SDK's look-ups of a probe's programs and maps by name. An unknown name is an error. */
#include "probe_runtime/probe.h"

#include <errno.h>

#define UNKNOWN_NAME_FORMAT \
	"%s is a faulty plugin: its BPF object has no %s \"%s\"; tell its author"

static void report_unknown_name(struct probed_instance *self, const char *kind, const char *name)
{
	if (!self->probe || self->probe->lookup_error)
		return;
	self->probe->lookup_error =
		probed_fail(self, -ENOENT, UNKNOWN_NAME_FORMAT, self->module->path, kind, name);
	if (self->probe->state >= PROBE_RUNNING)
		probed_log(self, PROBED_ERROR, "%s", self->failure.data);
}

struct bpf_program *probed_find_program(struct probed_instance *self, const char *name)
{
	const struct bpf_object *const object = probed_bpf(self);
	struct bpf_program *const program =
		object ? bpf_object__find_program_by_name(object, name) : NULL;

	if (!program)
		report_unknown_name(self, "program", name);
	return program;
}

struct bpf_map *probed_find_map(struct probed_instance *self, const char *name)
{
	const struct bpf_object *const object = probed_bpf(self);
	struct bpf_map *const map = object ? bpf_object__find_map_by_name(object, name) : NULL;

	if (!map)
		report_unknown_name(self, "map", name);
	return map;
}

int probed_find_map_fd(struct probed_instance *self, const char *name)
{
	const struct bpf_map *const map = probed_find_map(self, name);

	return map ? bpf_map__fd(map) : -ENOENT;
}

void probed_skip_program(struct probed_instance *self, const char *name)
{
	struct bpf_program *const program = probed_find_program(self, name);

	if (program)
		bpf_program__set_autoload(program, false);
}

void probed_ignore_skips(struct probed_instance *self, const char *name)
{
	const struct bpf_program *const program = probed_find_program(self, name);

	if (program)
		self->probe->object.skippable_program = program;
}
