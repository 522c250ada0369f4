// SPDX-License-Identifier: BSD-2-Clause
/* Opening files in a target's file system: under the unit's seccomp filter, and on hung mounts. */
#include "fuse.h"
#include "support.h"

#include <linux/fuse.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define CHAIN "_start;*;main;run_chain;link00;*;link94;spin_cpu;*"
#define DENYLIST_PREFIX "SystemCallFilter=~"

static void run_script(const char *script)
{
	struct process *shell =
		run_command("sh", "-ec", format_text("cd %s; %s", get_temp_path("."), script));

	if (shell->status)
		fail_test("%s: %s", script, get_stderr(shell));
}

/* Returns the system calls that the shipped unit denies by name. */
static char *read_unit_denylist(void)
{
	const char *const line =
		strstr(read_file(get_build_path("etc/probed.service")), DENYLIST_PREFIX);

	assert_non_null(line);
	return format_text("%.*s", (int)strcspn(line + strlen(DENYLIST_PREFIX), "\n"),
			   line + strlen(DENYLIST_PREFIX));
}

/*
 * A `prepare` hook that applies the unit's denylist and blocks openat2(), as RestrictSUIDSGID does.
 */
static void apply_unit_filter(void *unused)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	char *names = read_unit_denylist();

	MUST(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0));
	for (const char *name; (name = strsep(&names, " "));)
		MUST(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
				      seccomp_syscall_resolve_name(name), 0));
	MUST(seccomp_load(filter));
}

static struct process *profile_under_unit_filter(struct process *work)
{
	struct process *const probed =
		daemon_launch((struct launch){ .prepare = apply_unit_filter },
			      write_config_file(PROFILE, work->pid));

	workload_finish(work);
	daemon_stop(probed);
	return probed;
}

TEST(test_unit_denies_writes_to_other_processes)
{
	const char *const denylist = format_text(" %s ", read_unit_denylist());

	assert_contains(denylist, " process_vm_writev ");
	assert_contains(denylist, " ptrace ");
	assert_contains(denylist, " pidfd_getfd ");
}

static void remove_file(void *path)
{
	unlink(path);
}

ROOT_TEST(test_jit_names_under_the_unit_filter)
{
	struct process *const work =
		prepare_command(ARGV(TARGET_PROGRAM, "run_jit_code", "200", "compiled"));

	defer_cleanup(remove_file, format_text("/tmp/perf-%d.map", work->pid));
	assert_stack_fraction(profile_under_unit_filter(work), "*;spin_cpu;*",
			      "*;run_jit_code;compiled;spin_cpu;*", 100);
}

/* The new root contains the host's /usr and /proc, and none of the other host paths under test. */
static void run_in_new_root(void *unused)
{
	MUST(unshare(CLONE_NEWNS));
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	MUST(mount(get_temp_path("root"), get_temp_path("root"), NULL, MS_BIND, NULL));
	MUST(mount("/usr", get_temp_path("root/usr"), NULL, MS_BIND | MS_REC, NULL));
	MUST(mount("/proc", get_temp_path("root/proc"), NULL, MS_BIND | MS_REC, NULL));
	MUST(chdir(get_temp_path("root")));
	MUST(syscall(SYS_pivot_root, ".", "."));
	MUST(umount2(".", MNT_DETACH));
	MUST(execv("/probed-test/program", (char **)ARGV("program", "run_chain", "200")));
}

/* Returns the time symbolized from the debug file when the debug link is a symlink to `target`. */
static uint64_t get_named_time(const char *target)
{
	struct process *probed;

	run_script(format_text("ln -sfn %s root/probed-test/symbols", target));
	probed = profile_under_unit_filter(workload_start(run_in_new_root, NULL));
	assert_true(get_stack_time(probed, "cpu_stacks", "*") > 100 * MS);
	return get_stack_time(probed, "cpu_stacks", CHAIN);
}

ROOT_TEST(test_debug_links_resolve_within_the_target_root_under_the_unit_filter)
{
	run_script(format_text("mkdir -p root/usr root/proc root/probed-test root/store/v1;"
			       "ln -s usr/lib usr/lib64 root; ln -s /store/v1 root/current;"
			       "objcopy --only-keep-debug %s symbols; cp symbols root/store/inside;"
			       "objcopy -S --add-gnu-debuglink=symbols %s root/probed-test/program",
			       TARGET_PROGRAM, TARGET_PROGRAM));
	assert_true(get_named_time("/store/inside") > 0);
	assert_true(get_named_time("../../../current/./../inside") > 0);

	assert_int_equal(get_named_time(get_temp_path("symbols")), 0);
	assert_int_equal(get_named_time("../../symbols"), 0);
	assert_int_equal(
		get_named_time(format_text("/proc/%d/root%s", getpid(), get_temp_path("symbols"))),
		0);
	assert_int_equal(get_named_time("symbols"), 0);
}

static void run_from_mount(void *context)
{
	const struct fuse_server *const server = context;
	const char *const path = format_text("%s/%s", server->directory, "program");

	fuse_enter_namespace(server);
	MUST(execv(path, (char **)ARGV(path, "run_split", "6000000")));
}

static void run_beside_mount(void *server)
{
	fuse_enter_namespace(server);
	MUST(execv(get_temp_path("program"), (char **)ARGV("program", "run_split", "6000000")));
}

/* Checks that a second target is symbolized while the first target's mount ignores `opcodes`. */
static struct process *profile_beside_hung_mount(void (*run_target)(void *), uint64_t opcodes)
{
	struct fuse_server *const server = fuse_start(TARGET_PROGRAM);
	struct process *const hung = workload_start(run_target, server);
	struct process *const healthy =
		prepare_command(ARGV(TARGET_PROGRAM, "run_chain", "600000"));
	struct process *probed;

	fuse_defer_stop(server);
	workload_release(hung);
	wait_until(get_cpu_time(hung->pid) > 100 * MS);
	server->ignored_opcodes = opcodes;
	probed = daemon_start(WITH_PROBES("hung = { plugin = 'profile'; pid = %d; };"
					  "healthy = { plugin = 'profile'; pid = %d; };"),
			      hung->pid, healthy->pid);
	fuse_defer_stop(server);
	wait_until(server->ignored_count);
	workload_release(healthy);
	wait_until(get_stack_time(probed, "cpu_stacks probe=healthy", CHAIN) > 200 * MS);
	/* The report may have been read only up to the records of "healthy". */
	wait_until(get_total(probed, "cpu_stacks probe=hung") > 0);
	return probed;
}

ROOT_TEST(test_hung_mount_does_not_stop_other_stacks)
{
	struct process *const probed = profile_beside_hung_mount(run_from_mount, FUSE_ALL_OPCODES);

	assert_int_equal(count_occurrences(get_stderr(probed), "timed out"), 1);
}

/* The daemon opens the binary, and then the daemon and the helper both block in close(). */
ROOT_TEST(test_mount_that_hangs_in_the_helper_does_not_stop_other_stacks)
{
	profile_beside_hung_mount(run_from_mount, 1ULL << FUSE_FLUSH);
}

ROOT_TEST(test_debug_file_on_a_hung_mount_does_not_stop_other_stacks)
{
	run_script(format_text("touch symbols; objcopy -S --add-gnu-debuglink=symbols %s program;"
			       "ln -sf mount/symbols symbols",
			       TARGET_PROGRAM));
	assert_contains(get_stderr(profile_beside_hung_mount(run_beside_mount, FUSE_ALL_OPCODES)),
			"access to debug files");
}
