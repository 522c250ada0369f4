// SPDX-License-Identifier: BSD-2-Clause
/* `probed why` runs an ordinary configuration, embedded from etc/ at build time. */
#include "base/log.h"
#include "base/memory.h"
#include "cli/adhoc.h"
#include "config/config.h"

#include <probed/plugin.h>
#include <string.h>

#define DEFAULT_DURATION (10 * PROBED_SECOND)

__asm__(".pushsection .rodata\n"
	"why_preset: .incbin \"why.conf\"\n.byte 0\n"
	"why_flamegraph_preset: .incbin \"why-flamegraph.conf\"\n.byte 0\n"
	".popsection");
extern const char why_preset[] __attribute__((visibility("hidden")));
extern const char why_flamegraph_preset[] __attribute__((visibility("hidden")));

int command_run_why(const struct arguments *arguments)
{
	AUTO_FREE struct setting *settings =
		allocate(arguments->setting_count + 1, sizeof(*settings));
	AUTO_CONFIG struct config *global_options = NULL;
	struct arguments run = *arguments;

	if (!run.pid && !run.cgroup && !run.command) {
		log_error("why needs a target: -p PID, --cgroup PATH or -- COMMAND");
		return EXIT_USAGE;
	}
	global_options = command_load_global_options(arguments);
	if (!global_options)
		return EXIT_FAILURE;
	if (!run.duration && !run.command)
		run.duration = DEFAULT_DURATION;
	for (size_t i = 0; i < run.setting_count; i++)
		settings[i] = run.settings[i];
	if (run.flamegraph)
		settings[run.setting_count++] = (struct setting){ "path", run.flamegraph };
	run.settings = settings;
	return adhoc_run(&run, global_options, run.flamegraph ? why_flamegraph_preset : why_preset);
}
