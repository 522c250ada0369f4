// SPDX-License-Identifier: BSD-2-Clause
/* A sink whose write hook blocks. */
#include <errno.h>
#include <probed/plugin.h>
#include <unistd.h>

struct hanging {
	bool for_ever;
};

static ssize_t hanging_write(struct probed_instance *self, const struct probed_batch *batch)
{
	const struct hanging *const hanging = probed_state(self);

	do
		pause();
	while (hanging->for_ever);
	return -EINTR;
}

static const struct probed_option options[] = {
	{ "for_ever", "Keep blocking after a signal interrupts the write.", PROBED_OPTION_BOOL,
	  .field = PROBED_FIELD(struct hanging, for_ever) },
	{ 0 },
};

PROBED_SINK("hanging", .state_size = sizeof(struct hanging), .options = options,
	    .write = hanging_write);
