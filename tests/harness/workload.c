// SPDX-License-Identifier: BSD-2-Clause
/* Forked workloads. A barrier is one write and one read on a socket pair. */
#include "harness.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static int barrier_fd = -1;

void wait_at_barrier(void)
{
	char token = 0;

	MUST(TEMP_FAILURE_RETRY(write(barrier_fd, &token, 1)));
	if (TEMP_FAILURE_RETRY(read(barrier_fd, &token, 1)) != 1)
		_exit(EXIT_FAILURE);
}

struct process *workload_start(void (*body)(void *context), void *context)
{
	struct process *work;
	int pair[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair));
	work = process_fork("a workload", false);
	if (!work) {
		close(pair[0]);
		barrier_fd = pair[1];
		wait_at_barrier();
		body(context);
		fflush(stdout);
		_exit(EXIT_SUCCESS);
	}
	close(pair[1]);
	work->channel = defer_close(pair[0]);
	workload_wait_for_barrier(work);
	return work;
}

static bool is_at_barrier(struct process *work)
{
	char token;

	if (process_has_exited(work))
		fail_test("a workload ended with status %d before its barrier", work->status);
	return recv(work->channel, &token, 1, MSG_DONTWAIT) == 1;
}

void workload_wait_for_barrier(struct process *work)
{
	wait_until(is_at_barrier(work));
}

void workload_release(struct process *work)
{
	MUST(send(work->channel, "", 1, MSG_NOSIGNAL));
}

void workload_step(struct process *work)
{
	workload_release(work);
	workload_wait_for_barrier(work);
}

void workload_finish(struct process *work)
{
	workload_release(work);
	if (process_wait(work)->status != 0)
		fail_test("a workload ended with status %d", work->status);
}

void call_getppid(unsigned int calls)
{
	while (calls--)
		syscall(SYS_getppid);
}

static void call_at_each_step(void *calls)
{
	for (;;) {
		call_getppid(*(unsigned int *)calls);
		wait_at_barrier();
	}
}

struct process *caller_start(unsigned int calls)
{
	return workload_start(call_at_each_step, &calls);
}

int pin_to_cpu(unsigned int index)
{
	static cpu_set_t allowed;
	cpu_set_t only;
	int cpu = -1;

	if (CPU_COUNT(&allowed) == 0)
		MUST(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (unsigned int remaining = index % CPU_COUNT(&allowed) + 1; remaining > 0;) {
		cpu++;
		remaining -= CPU_ISSET(cpu, &allowed);
	}
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	MUST(sched_setaffinity(0, sizeof(only), &only));
	return cpu;
}

void set_realtime_priority(void *unused)
{
	MUST(sched_setscheduler(0, SCHED_RR, &(struct sched_param){ .sched_priority = 1 }));
}

void set_comm(const char *name)
{
	MUST(prctl(PR_SET_NAME, name));
}

const char *make_unique_comm(const char *suffix)
{
	return format_text("t%d%s", getpid(), suffix);
}
