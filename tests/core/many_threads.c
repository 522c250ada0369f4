// SPDX-License-Identifier: BSD-2-Clause
/* Tests of the timer table near its capacity. */
#include "../harness/footprint.h"

#include <bpf/bpf.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define THREAD_COUNT 30000
#define STACK_SIZE 1024
#define THREAD_LIMIT 50000

static atomic_uint started_count;

/* The thread shares its parent's thread-local storage, so syscall() is the only safe libc call. */
static int sleep_forever(void *unused)
{
	static int futex_word;

	started_count++;
	while (!futex_word)
		syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
	return 0;
}

static void start_threads(void *unused)
{
	const int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
	char *const stacks = allocate_zeroed((size_t)THREAD_COUNT * STACK_SIZE);

	/* Resolve syscall() now, because lazy binding needs more than STACK_SIZE bytes of stack. */
	syscall(SYS_getpid);
	for (size_t i = 1; i <= THREAD_COUNT; i++)
		MUST(clone(sleep_forever, stacks + i * STACK_SIZE, flags, NULL));
	wait_until(started_count == THREAD_COUNT);
	wait_at_barrier();
}

static void raise_thread_limits(void)
{
	require_vm();
	write_file("/proc/sys/kernel/pid_max", "%d", THREAD_LIMIT);
	write_file("/proc/sys/kernel/threads-max", "%d", THREAD_LIMIT);
	MUST(setrlimit(RLIMIT_NPROC, &(struct rlimit){ THREAD_LIMIT, THREAD_LIMIT }));
}

static bool has_task_storage(const struct process *probed)
{
	struct bpf_object_set *const objects = allocate_zeroed(sizeof(*objects));

	object_set_add_process(objects, probed);
	for (size_t i = 0; i < objects->count; i++) {
		struct bpf_map_info info = { 0 };

		if (!objects->all[i].is_map)
			continue;
		MUST(bpf_obj_get_info_by_fd(defer_close(bpf_map_get_fd_by_id(objects->all[i].id)),
					    &info, &(uint32_t){ sizeof(info) }));
		if (info.type == BPF_MAP_TYPE_TASK_STORAGE)
			return true;
	}
	return false;
}

/* Creating task storage allocates memory, which is unsafe under the run-queue lock. */
ROOT_TEST(test_scheduler_probes_have_no_task_storage)
{
	struct process *const work = caller_start(1);
	struct process *const probed = daemon_start(
		WITH_PROBES("runq = { blame = true; }; offcpu = { pid = %d; };"), work->pid);

	assert_false(has_task_storage(probed));
	daemon_stop(probed);
}

ROOT_TEST(test_30000_threads_all_get_a_timer)
{
	struct process *work, *probed;

	raise_thread_limits();
	work = workload_start(start_threads, NULL);
	probed = daemon_start(WITH_PROBES("runq = { pid = %d; };"), work->pid);
	workload_step(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "lost reason=map_full"), 0);
	assert_true(get_total(probed, "runq_wait") + get_total(probed, "lost") >= THREAD_COUNT);
	assert_true(get_total(probed, "lost") < THREAD_COUNT / 100);
}
