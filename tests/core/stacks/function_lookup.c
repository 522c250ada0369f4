// SPDX-License-Identifier: BSD-2-Clause
/* A probe that looks up one function's file offset and logs the result. */
#include <inttypes.h>
#include <probed/stacks.h>
#include <string.h>
#include <sys/stat.h>

struct function_lookup {
	uint64_t process, address;
	const char *path, *symbol;
};

static void on_lookup_result(struct probed_instance *self, const struct probed_function *function,
			     void *context)
{
	struct stat status;

	if (function->error)
		probed_log(self, PROBED_INFO, "%s", strerrorname_np(-function->error));
	else if (stat(function->path, &status) == 0)
		probed_log(self, PROBED_INFO, "%s at %" PRIx64 " of inode %ju", function->name,
			   function->offset, (uintmax_t)status.st_ino);
}

static int lookup_start(struct probed_instance *self)
{
	const struct function_lookup *const lookup = probed_state(self);
	const int error = lookup->path
				  ? probed_function_named(self, lookup->path, lookup->symbol,
							  on_lookup_result, NULL)
				  : probed_function_at(self, (pid_t)lookup->process,
						       lookup->address, on_lookup_result, NULL);

	probed_functions_flush();
	return error;
}

#define OPTION(member, option_type)                                           \
	{                                                                     \
#member, "A parameter of the lookup.", option_type,           \
			.field = PROBED_FIELD(struct function_lookup, member) \
	}

static const struct probed_option options[] = {
	OPTION(process, PROBED_OPTION_NUMBER),
	OPTION(address, PROBED_OPTION_NUMBER),
	OPTION(path, PROBED_OPTION_STRING),
	OPTION(symbol, PROBED_OPTION_STRING),
	{ 0 },
};

static const struct probed_metric metrics[] = {
	{ .name = "nothing", .help = "Never counted", .flags = PROBED_METRIC_EMITTED },
	{ 0 },
};

PROBED_PLUGIN(PROBED_KIND_PROBE, "function_lookup",
	      .summary = "Looks up the file offset of a function",
	      .state_size = sizeof(struct function_lookup), .options = options, .metrics = metrics,
	      .start = lookup_start);
