// SPDX-License-Identifier: BSD-2-Clause
/* Tests of syscall-count and syscall-latency. */
#include "../../harness/harness.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define BOTH(options) \
	WITH_PROBES("syscall-count = { " options " };\nsyscall-latency = { " options " };")

static struct process *start_syscall_probes(const struct process *work)
{
	return daemon_start(BOTH("pid = %1$d;"), work->pid);
}

/* Runs a workload to completion under both probes, and returns the stopped daemon. */
static struct process *trace_workload(void (*body)(void *), void *context)
{
	struct process *work = workload_start(body, context);
	struct process *probed = start_syscall_probes(work);

	workload_finish(work);
	daemon_stop(probed);
	return probed;
}

#define assert_counted_and_timed(probed, labels, calls)                                \
	do {                                                                           \
		assert_int_equal(get_total(probed, "syscall_calls " labels), calls);   \
		assert_int_equal(get_total(probed, "syscall_latency " labels), calls); \
	} while (0)

static void call_million_times(void *unused)
{
	call_getppid(1000000);
}

ROOT_TEST(test_million_calls_are_counted_exactly)
{
	struct process *probed = trace_workload(call_million_times, NULL);

	assert_counted_and_timed(probed, "syscall=getppid abi=", 1000000);
	assert_int_equal(get_total(probed, "syscall_errors"), 0);
	assert_int_equal(get_total(probed, "lost"), 0);
}

static void *call_on_cpu(void *nth)
{
	pin_to_cpu(*(unsigned int *)nth);
	call_getppid(50000);
	return NULL;
}

static void call_from_threads(void *unused)
{
	static unsigned int cpus[] = { 0, 0, 1, 1 };
	const struct sched_param priority = { .sched_priority = 1 };
	pthread_t threads[COUNT_OF(cpus)];

	pin_to_cpu(0);
	for (size_t i = 0; i < COUNT_OF(cpus); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, call_on_cpu, &cpus[i]), 0);
	/* The main thread preempts the threads on its CPU, sometimes inside a BPF program. */
	MUST(sched_setscheduler(0, SCHED_FIFO, &priority));
	for (size_t i = 0; i < COUNT_OF(cpus); i++)
		while (pthread_tryjoin_np(threads[i], NULL) != 0)
			sleep_for_ns(scale_timeout(100 * US));
}

ROOT_TEST(test_concurrent_preempted_threads_are_counted_exactly)
{
	struct process *probed = trace_workload(call_from_threads, NULL);
	const uint64_t calls = 4 * 50000;

	assert_in_range(get_total(probed, "syscall_calls syscall=getppid"),
			calls - get_total(probed, "lost source=syscall-count"), calls);
	assert_in_range(get_total(probed, "syscall_latency syscall=getppid"),
			calls - get_total(probed, "lost source=syscall-latency"), calls);
}

struct sleeps {
	uint64_t length;
	unsigned int count;
	uint64_t longest, sum; /* as measured by the workload */
};

static void run_sleeps(void *context)
{
	struct sleeps *sleeps = context;

	for (unsigned int i = 0; i < sleeps->count; i++) {
		uint64_t elapsed_ns = get_time_ns();

		sleep_for_ns(sleeps->length);
		elapsed_ns = get_time_ns() - elapsed_ns;
		sleeps->sum += elapsed_ns;
		if (elapsed_ns > sleeps->longest)
			sleeps->longest = elapsed_ns;
	}
}

static void check_sleep_latency(unsigned int count, uint64_t length)
{
	struct sleeps *sleeps = allocate_shared(sizeof(*sleeps));
	struct process *probed;

	*sleeps = (struct sleeps){ .length = length, .count = count };
	probed = trace_workload(run_sleeps, sleeps);
	assert_int_equal(count_samples_within(probed, length, sleeps->longest,
					      "syscall_latency syscall=clock_nanosleep"),
			 count);
	assert_in_range(get_total_ns(probed, "syscall_latency syscall=clock_nanosleep"),
			count * length, sleeps->sum);
}

ROOT_TEST(test_20_ms_sleep_is_in_20_ms_bucket)
{
	check_sleep_latency(10, 20 * MS);
}

ROOT_TEST(test_sleep_over_32_bits_of_nanoseconds_is_timed)
{
	check_sleep_latency(1, UINT32_MAX + 10 * MS);
}

#ifdef __x86_64__
#define I386_GETPID 20 /* the number of writev on x86-64 */
#define I386_MMAP2 192

static int call_i386(long number, long a, long b, long c, long d)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(a), "c"(b), "d"(c), "S"(d), "D"(-1L)
			 : "r8", "r9", "r10", "r11", "memory");
	return (int)number;
}

static void call_other_abis(void *unused)
{
	const int high = (int)0xa0000000;

	for (int i = 0; i < 100; i++) {
		assert_true(call_i386(I386_GETPID, 0, 0, 0, 0) > 0);
		syscall(__X32_SYSCALL_BIT | SYS_getppid);
	}
	/* The address is negative as a 32-bit number, but is not an error code. */
	assert_int_equal(call_i386(I386_MMAP2, high, 4096, PROT_READ,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED),
			 high);
	assert_int_equal(call_i386(I386_MMAP2, 0, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS),
			 -EINVAL);
}

ROOT_TEST(test_32_bit_calls_use_their_abi_names)
{
	struct process *probed = trace_workload(call_other_abis, NULL);

	assert_counted_and_timed(probed, "syscall=getpid abi=i386", 100);
	assert_counted_and_timed(probed, "syscall=getppid abi=x32", 100);
	assert_counted_and_timed(probed, "syscall=writev", 0);
	assert_counted_and_timed(probed, "syscall=getppid abi=", 0);
	assert_counted_and_timed(probed, "syscall=mmap2 abi=i386", 2);
	assert_int_equal(get_total(probed, "syscall_errors abi=i386"), 1);
	assert_int_equal(get_total(probed, "syscall_errors syscall=mmap2 errno=EINVAL"), 1);
}

ROOT_TEST(test_syscalls_filter_matches_names_in_every_abi)
{
	struct process *work = workload_start(call_other_abis, NULL);
	struct process *probed =
		daemon_start(BOTH("pid = %1$d; syscalls = [ 'getpid', 'writev' ];"), work->pid);

	workload_finish(work);
	daemon_stop(probed);
	assert_counted_and_timed(probed, "syscall=getpid abi=i386", 100);
	assert_counted_and_timed(probed, "syscall=*", 100);
}
#endif

static void call_bad_numbers(void *unused)
{
	static const long numbers[] = { -2, 99999, INT32_MAX, 511 };

	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		assert_int_equal(syscall(numbers[i]), -1);
}

ROOT_TEST(test_invalid_syscall_numbers_share_one_series)
{
	struct process *probed = trace_workload(call_bad_numbers, NULL);

	assert_counted_and_timed(probed, "syscall=invalid", 3);
	assert_counted_and_timed(probed, "syscall=syscall_511", 1);
	assert_int_equal(get_total(probed, "syscall_errors errno=ENOSYS"), 4);
}

static void fail_in_two_ways(void *unused)
{
	for (int i = 0; i < 30; i++)
		close(-1);
	for (int i = 0; i < 20; i++)
		assert_int_equal(chdir("/proc/self/absent"), -1);
	MUST(chdir("/"));
	call_getppid(10);
}

ROOT_TEST(test_errors_are_counted_by_errno)
{
	struct process *probed = trace_workload(fail_in_two_ways, NULL);

	assert_int_equal(get_total(probed, "syscall_errors syscall=close errno=EBADF"), 30);
	assert_int_equal(get_total(probed, "syscall_errors syscall=chdir errno=ENOENT"), 20);
	assert_int_equal(get_total(probed, "syscall_errors"), 50);
	assert_counted_and_timed(probed, "syscall=chdir", 21);
}

ROOT_TEST(test_syscalls_filter_excludes_other_calls)
{
	struct process *work = workload_start(fail_in_two_ways, NULL);
	struct process *probed =
		daemon_start(BOTH("pid = %1$d; syscalls = [ 'chdir', 'getppid' ];"), work->pid);

	workload_finish(work);
	daemon_stop(probed);
	assert_counted_and_timed(probed, "syscall=chdir", 21);
	assert_counted_and_timed(probed, "syscall=*", 31);
	assert_int_equal(get_total(probed, "syscall_errors"), 20);
	assert_int_equal(get_total(probed, "lost"), 0);
}

static void do_nothing(int signal)
{
}

static void return_from_handlers(void *unused)
{
	sigset_t set;

	signal(SIGUSR1, do_nothing);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigprocmask(SIG_BLOCK, &set, NULL);
	sigemptyset(&set);
	/*
	 * Each sigreturn restores -EINTR as its return value, which resembles an error from
	 * sigreturn.
	 */
	for (int i = 0; i < 100; i++) {
		kill(getpid(), SIGUSR1);
		sigsuspend(&set);
	}
}

ROOT_TEST(test_sigreturn_and_exit_are_counted)
{
	struct process *probed = trace_workload(return_from_handlers, NULL);

	assert_counted_and_timed(probed, "syscall=rt_sigreturn", 100);
	assert_int_equal(get_total(probed, "syscall_errors syscall=rt_sigreturn"), 0);
	assert_int_equal(get_total(probed, "syscall_calls syscall=exit_group"), 1);
	assert_int_equal(get_total(probed, "syscall_calls syscall=invalid"), 0);
}

ROOT_TEST(test_restart_codes_are_reported_as_interrupted)
{
	struct process *probed = trace_workload(return_from_handlers, NULL);

	assert_int_equal(
		get_total(probed, "syscall_errors syscall=rt_sigsuspend errno=interrupted"), 100);
	assert_int_equal(get_total(probed, "syscall_errors"), 100);
}

static void deny_getppid(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { COUNT_OF(rules), rules };

	MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static void call_before_and_after_seccomp(void *unused)
{
	call_getppid(7);
	deny_getppid();
	call_getppid(5);
}

/* A denied call reaches the exit hook without having passed the entry hook. */
ROOT_TEST(test_seccomp_denied_call_records_no_latency)
{
	struct process *probed = trace_workload(call_before_and_after_seccomp, NULL);

	assert_int_equal(get_total(probed, "syscall_latency syscall=getppid"), 7);
	assert_int_equal(get_total(probed, "syscall_latency syscall=prctl"), 1);
	assert_int_equal(get_total(probed, "lost source=syscall-latency reason=unmatched"), 5);
}

static void fork_children(void *unused)
{
	for (int i = 0; i < 100; i++) {
		const pid_t child = MUST(fork());

		if (child == 0)
			_exit(0);
		MUST(waitpid(child, NULL, 0));
	}
}

/* A child passes the exit hook of clone without having passed the entry hook. */
ROOT_TEST(test_fork_counts_once_without_loss)
{
	struct process *work = workload_start(fork_children, NULL);
	struct process *probed = daemon_start(BOTH("pid = %1$d; children = true;"), work->pid);

	workload_finish(work);
	daemon_stop(probed);
	assert_counted_and_timed(probed, "syscall=clone", 100);
	assert_int_equal(get_total(probed, "syscall_calls syscall=exit_group"), 101);
	assert_int_equal(get_total(probed, "lost"), 0);
}

static void *call_getppid_once(void *unused)
{
	call_getppid(1);
	return NULL;
}

static void churn_threads(void *count)
{
	for (unsigned int i = 0; i < *(unsigned int *)count; i++) {
		pthread_t thread;

		assert_int_equal(pthread_create(&thread, NULL, call_getppid_once, NULL), 0);
		pthread_join(thread, NULL);
	}
}

/* Each thread leaves the start timestamp of an exit() call that never returns. */
ROOT_TEST(test_short_lived_threads_are_all_timed)
{
	unsigned int count = 10000 / scale_timeout(1);
	struct process *probed = trace_workload(churn_threads, &count);

	assert_counted_and_timed(probed, "syscall=getppid", count);
	assert_in_range(get_total(probed, "lost"), 0, get_skip_loss_limit(probed));
}

static void *exec_probed(void *path)
{
	execl(path, "probed", "--version", NULL);
	abort();
}

static void exec_from_thread(void *path)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, exec_probed, path), 0);
	pause();
}

/* The thread enters execve with its own tid and returns with the group leader's tid. */
ROOT_TEST(test_exec_from_non_leader_thread_is_timed)
{
	const uint64_t start_ns = get_time_ns();
	struct process *probed = trace_workload(exec_from_thread, (void *)PROBED);

	assert_counted_and_timed(probed, "syscall=execve", 1);
	assert_in_range(get_total_ns(probed, "syscall_latency syscall=execve"), 1,
			get_time_ns() - start_ns);
	assert_int_equal(get_total(probed, "syscall_calls syscall=exit_group"), 1);
	assert_int_equal(get_total(probed, "lost"), 0);
}

/* At its barrier, the workload is blocked in read(). */
ROOT_TEST(test_call_in_progress_at_attach_is_excluded)
{
	struct process *work = caller_start(1), *probed;

	wait_until(strstr(read_file(format_text("/proc/%d/stat", work->pid)), ") S "));
	probed = start_syscall_probes(work);
	workload_step(work);
	daemon_stop(probed);
	assert_counted_and_timed(probed, "syscall=getppid", 1);
	assert_int_equal(get_total(probed, "syscall_latency syscall=read"), 0);
}
