// SPDX-License-Identifier: BSD-2-Clause
/* Stacks of Go programs, built by the `go` on $PATH. */
#include "support.h"

#define GO_MAIN "runtime.goexit;runtime.main;main.main;"

static const char *build_go(const char *source, const char *flags)
{
	run_shell(format_text("GOCACHE='%s' CGO_CFLAGS=-O2 go build %s -o program '%s/%s'",
			      get_build_path("tests/go-cache"), flags,
			      get_source_path("tests/core/stacks/programs"), source));
	return get_temp_path("program");
}

ROOT_TEST(test_stripped_binary_names_the_caller_of_a_frameless_leaf)
{
	struct process *probed =
		profile_command(ARGV(build_go("work.go", "-ldflags='-s -w'"), "leaf"));

	assert_stack_fraction(probed, "*", GO_MAIN "main.callLeaf;main.framelessLeaf;*", 95);
}

ROOT_TEST(test_vdso_call_on_system_stack_has_its_go_callers)
{
	struct process *probed =
		profile_command(ARGV(build_go("work.go", "-ldflags='-s -w'"), "clock"));

	assert_stack_fraction(probed, "*", GO_MAIN "main.readClock;*", 95);
	assert_stack_fraction(probed, "*", GO_MAIN "main.readClock;*@(vdso|clock_gettime)*", 20);
}

ROOT_TEST(test_runtime_work_on_system_stack_has_its_go_callers)
{
	struct process *probed = profile_command(ARGV(build_go("work.go", ""), "allocate"));

	assert_stack_fraction(
		probed, "*;runtime.(\\*mheap).alloc.func1;*",
		GO_MAIN "main.allocateLarge;*;runtime.systemstack;runtime.(\\*mheap).alloc.func1;*",
		95);
	assert_stack_fraction(probed, "*", "[!\\[]*", 95);
}

static void assert_c_code_has_go_callers(const char *flags)
{
	struct process *probed = profile_command(ARGV(build_go("cgo.go", flags), "0"));

	assert_stack_fraction(probed, "*",
			      GO_MAIN "main.handleRequest;*;runtime.cgocall;runtime.asmcgocall;*",
			      95);
}

ROOT_TEST(test_c_code_has_its_go_callers)
{
	assert_c_code_has_go_callers("");
}

ROOT_TEST(test_stripped_position_independent_cgo_binary_has_go_callers)
{
	assert_c_code_has_go_callers("-buildmode=pie -ldflags='-s -w'");
}

ROOT_TEST(test_wait_in_progress_in_c_has_its_go_callers)
{
	struct process *work = start_command(build_go("cgo.go", ""), "600000");
	struct process *probed = daemon_start(OFFCPU, work->pid);

	wait_until(get_stack_time(probed, "offcpu_stacks", "*;sleep_in_c;*") > 200 * MS);
	assert_stack_fraction(probed, "*;sleep_in_c;*", GO_MAIN "main.handleRequest;*;sleep_in_c;*",
			      100);
}
