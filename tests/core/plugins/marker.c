// SPDX-License-Identifier: BSD-2-Clause
/* A sink that logs its build edition, and fails in the hook that the `fault` option selects. */
#include <errno.h>
#include <probed/plugin.h>

#ifndef EDITION
#define EDITION "first"
#endif

enum fault {
	NO_FAULT,
	FAULT_OPEN,
	FAULT_WRITE
};

struct marker {
	unsigned int fault;
};

static int marker_open(struct probed_instance *self)
{
	const struct marker *marker = probed_state(self);

	return marker->fault == FAULT_OPEN ? probed_fail(self, -EIO, "injected open failure") : 0;
}

static ssize_t marker_write(struct probed_instance *self, const struct probed_batch *batch)
{
	const struct marker *marker = probed_state(self);

	if (marker->fault == FAULT_WRITE)
		return probed_fail(self, -EIO, "injected write failure");
	probed_log(self, PROBED_INFO, "written by the " EDITION " edition");
	return (ssize_t)batch->count;
}

static void marker_reopen(struct probed_instance *self)
{
	probed_log(self, PROBED_INFO, "reopened");
}

static const struct probed_option options[] = {
	{ "fault", "The hook that fails", PROBED_OPTION_CHOICE, .fallback = "none",
	  .choices = PROBED_NAMES("none", "open", "write"),
	  .field = PROBED_FIELD(struct marker, fault) },
	{ 0 },
};

PROBED_SINK("marker", .summary = "Logs its build edition", .state_size = sizeof(struct marker),
	    .options = options, .open = marker_open, .write = marker_write,
	    .reopen = marker_reopen);
