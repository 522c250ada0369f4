// SPDX-License-Identifier: BSD-2-Clause
/* A probe that acquires memory, a descriptor and a watch, and then fails in the configured hook. */
#include <errno.h>
#include <probed/plugin.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum hook {
	CHECK,
	OPEN,
	START
};

struct failing {
	unsigned int hook;
	void *memory;
	int fd;
};

static int get_hook_result(struct probed_instance *self, enum hook hook)
{
	const struct failing *const failing = probed_state(self);

	return failing->hook == hook ? probed_fail(self, -EIO, "injected failure") : 0;
}

static void abort_on_timer(struct probed_instance *self, void *context)
{
	abort();
}

static int failing_check(struct probed_instance *self)
{
	return get_hook_result(self, CHECK);
}

static int failing_open(struct probed_instance *self)
{
	struct failing *const failing = probed_state(self);

	failing->memory = probed_allocate(1, 4096);
	failing->fd = eventfd(0, EFD_CLOEXEC);
	probed_every(self, 1, abort_on_timer, NULL);
	return get_hook_result(self, OPEN);
}

static int failing_start(struct probed_instance *self)
{
	return get_hook_result(self, START);
}

static void failing_close(struct probed_instance *self)
{
	const struct failing *const failing = probed_state(self);

	free(failing->memory);
	close(failing->fd);
}

static const struct probed_option options[] = {
	{ "hook", "The hook that fails.", PROBED_OPTION_CHOICE,
	  .choices = PROBED_NAMES("check", "open", "start"),
	  .field = PROBED_FIELD(struct failing, hook) },
	{ 0 },
};

PROBED_PLUGIN(PROBED_KIND_PROBE, "failing", .state_size = sizeof(struct failing),
	      .options = options, .check = failing_check, .open = failing_open,
	      .start = failing_start, .close = failing_close);
