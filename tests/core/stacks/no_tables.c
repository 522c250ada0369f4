// SPDX-License-Identifier: BSD-2-Clause
/* Tests of unwinding without .eh_frame, and of symbolizing code that was remapped from its file. */
#include "support.h"

#define COMPLETE "!(*\\[@(truncated|unknown|gap)]*)"
#define EVERY_WAIT WITH_PROBES("offcpu = { pid = %d; max_stacks = 5000; };")

static const char *compile_program(const char *compiler, const char *source)
{
	run_shell(format_text("%s -O2 -pthread -o program '%s/%s'", compiler,
			      get_source_path("tests/core/stacks/programs"), source));
	return get_temp_path("program");
}

static void assert_musl_is_unwound(const char *compiler)
{
	const char *program = compile_program(compiler, "libc_calls.c");
	struct process *waits =
		trace_to_completion(OFFCPU, prepare_command(ARGV(program, "sleep")));
	struct process *samples = profile_command(ARGV(program, "sort"));

	assert_stack_fraction(waits, "*;hrtimer_nanosleep;*",
			      "*;sleep_briefly;usleep;*;hrtimer_nanosleep;*", 100);
	assert_stack_fraction(waits, "*futex*", "*;main;sleep_in_thread;*futex*", 100);
	assert_stack_fraction(waits, "*", COMPLETE, 95);
	assert_stack_fraction(samples, "*", "*;main;format_and_sort;*", 95);
	assert_stack_fraction(samples, "*", COMPLETE, 95);
}

ROOT_TEST(test_static_musl_program_is_unwound)
{
	assert_musl_is_unwound("musl-gcc -static");
}

/* As on Alpine, the musl shared library has neither unwind tables nor local symbols. */
ROOT_TEST(test_dynamic_musl_program_is_unwound)
{
	assert_musl_is_unwound("musl-gcc");
}

ROOT_TEST(test_wait_in_posix_spawn_has_its_callers)
{
	struct process *probed = trace_to_completion(
		EVERY_WAIT,
		prepare_command(ARGV(compile_program("cc", "libc_calls.c"), "processes")));

	assert_stack_fraction(probed, "*;kernel_clone;*",
			      "_start;*;main;spawn_processes;*;kernel_clone;*", 95);
}

ROOT_TEST(test_thread_creation_has_its_callers)
{
	struct process *probed =
		profile_command(ARGV(compile_program("cc", "libc_calls.c"), "threads"));

	assert_stack_fraction(probed, "*;kernel_clone;*",
			      "_start;*;main;spawn_threads;*;kernel_clone;*", 95);
	assert_stack_fraction(probed, "*", COMPLETE, 95);
}

/* spin() never returns, so only its .debug_frame entry can identify the caller. */
ROOT_TEST(test_debug_frame_is_used_where_eh_frame_is_missing)
{
	struct process *probed;

	write_file(
		get_temp_path("loop.c"),
		"__attribute__((noipa)) void spin(void) { for (volatile char pad[400];;) pad[0]++; }"
		"__attribute__((noipa)) int call_spin(void) { spin(); return 1; }"
		"int main(void) { return call_spin() + 1; }");
	run_shell("cc -O2 -g -fno-asynchronous-unwind-tables loop.c -o loop");
	probed = daemon_start(PROFILE, start_command(get_temp_path("loop"))->pid);
	wait_until(get_stack_time(probed, "cpu_stacks", "*spin;*") > 100 * MS);
	assert_stack_fraction(probed, "*spin;*", "_start;*;main;call_spin;spin;*", 100);
}

/* The leaf can be unwound only by the frame pointer, which belongs to the leaf's caller. */
ROOT_TEST(test_skipped_caller_is_marked)
{
	struct process *probed;

	write_file(get_temp_path("leaf.c"), "void spin(void) { for (;;) __asm__(\"\"); }");
	write_file(get_temp_path("main.c"), "void spin(void); void call_spin(void) { spin(); }"
					    "int main(void) { call_spin(); }");
	run_shell("cc -O2 -fno-asynchronous-unwind-tables -c leaf.c; cc -O0 main.c leaf.o -o loop");
	probed = daemon_start(PROFILE, start_command(get_temp_path("loop"))->pid);
	wait_until(get_stack_time(probed, "cpu_stacks", "*spin;*") > 100 * MS);
	assert_stack_fraction(probed, "*spin;*", "_start;*;main;\\[gap];spin;*", 100);
}

ROOT_TEST(test_text_moved_while_watched_keeps_its_names)
{
	assert_stack_fraction(profile_command(ARGV(compile_program("cc", "moved_text.c"), "600")),
			      "*", "_start;*;main;compute_in_moved_text;*", 95);
}

ROOT_TEST(test_text_moved_before_the_probe_started_keeps_its_names)
{
	struct process *work = start_command(compile_program("cc", "moved_text.c"), "600000"),
		       *probed;

	wait_until(get_cpu_time(work->pid) > 20 * MS);
	probed = daemon_start(PROFILE, work->pid);
	wait_until(get_stack_time(probed, "cpu_stacks", "*") > 300 * MS);
	assert_stack_fraction(probed, "*", "_start;*;main;compute_in_moved_text;*", 95);
}
