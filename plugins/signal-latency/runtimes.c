// SPDX-License-Identifier: BSD-2-Clause
/* The purposes for which language runtimes use signals. */
#include "state.h"

#include <fnmatch.h>
#include <signal.h>
#include <string.h>

#define STANDARD_SIGNALS 32

/* A runtime is identified by a shell pattern for its handler's function name or file name. */
struct runtime {
	const char *name;
	const char *function, *file;
	const char *purposes[STANDARD_SIGNALS];
};

static const struct runtime runtimes[] = {
	{ "go", .function = "runtime.*[sS]igtramp*",
	  .purposes = { [SIGURG] = "preemption",
			[SIGPROF] = "profiling",
			[SIGSEGV] = "nil dereference" } },
	{ "jvm", .file = "libjvm.so*",
	  .purposes = { [SIGSEGV] = "null checks and safepoints",
			[SIGFPE] = "division by zero",
			[SIGQUIT] = "thread dump",
			[SIGUSR2] = "suspending threads to sample them" } },
	{ "node", "*@(v8|node)::*", "@(node|nodejs|libnode.so*)",
	  .purposes = { [SIGPROF] = "profiling",
			[SIGUSR1] = "starting the inspector",
			[SIGSEGV] = "WebAssembly bounds checks" } },
	{ "boehm-gc", "GC_*_handler", "libgc.so*",
	  .purposes = { [SIGPWR] = "stopping the world",
			[SIGXCPU] = "restarting the world",
			[SIGSEGV] = "write barrier" } },
};

static bool matches_pattern(const char *pattern, const char *text)
{
	return pattern && !fnmatch(pattern, text, FNM_EXTMATCH);
}

const struct runtime *runtime_find(const struct probed_function *handler)
{
	for (size_t i = 0; !handler->error && i < sizeof(runtimes) / sizeof(runtimes[0]); i++)
		if (matches_pattern(runtimes[i].function, handler->name) ||
		    matches_pattern(runtimes[i].file, basename(handler->file)))
			return &runtimes[i];
	return NULL;
}

const char *runtime_get_name(const struct runtime *runtime)
{
	return runtime ? runtime->name : "";
}

const char *runtime_get_purpose(const struct runtime *runtime, unsigned int signal)
{
	return runtime && signal < STANDARD_SIGNALS ? runtime->purposes[signal] ?: "" : "";
}
