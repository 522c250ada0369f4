// SPDX-License-Identifier: BSD-2-Clause
#include "base/timed_call.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <utlist.h>

#define TIMEOUT_NS PROBED_SECOND
/* Without this delay, a slow mount would cost one timeout per stack. */
#define RETRY_DELAY_NS (5 * PROBED_SECOND)
#define MAX_ABANDONED 256

struct job {
	struct timed_call call;
	atomic_int tid; /* 0 until the thread runs */
	/* `lock` guards the next three fields. */
	bool is_abandoned;
	uint64_t finished_at;
	struct job *next;
	_Alignas(max_align_t) char context[]; /* followed by the text of call.resource */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job *abandoned_jobs;

static bool is_resource_blocked(const char *resource)
{
	struct job *job, *next;
	bool is_blocked = false;
	size_t count = 0;

	pthread_mutex_lock(&lock);
	LL_FOREACH_SAFE(abandoned_jobs, job, next) {
		if (job->finished_at && probed_now() - job->finished_at > RETRY_DELAY_NS) {
			LL_DELETE(abandoned_jobs, job);
			free(job);
		} else {
			is_blocked |=
				++count == MAX_ABANDONED || !strcmp(job->call.resource, resource);
		}
	}
	pthread_mutex_unlock(&lock);
	return is_blocked;
}

static void *run_job(void *argument)
{
	struct job *const job = argument;

	job->tid = gettid();
	job->call.run(job->context);
	pthread_mutex_lock(&lock);
	if (job->is_abandoned && job->call.discard) {
		pthread_mutex_unlock(&lock); /* discard() may also block */
		job->call.discard(job->context);
		pthread_mutex_lock(&lock);
	}
	job->finished_at = probed_now();
	pthread_mutex_unlock(&lock);
	return NULL;
}

/* A thread that is waiting for a CPU is not considered timed out. */
static bool is_runnable(pid_t tid)
{
	AUTO_FREE char *path = format_string("/proc/self/task/%d/stat", tid);
	AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char line[64] = "";

	return !tid || (fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 && strstr(line, ") R "));
}

/* Returns false if `job` was abandoned; `abandoned_jobs` then owns `job`. */
static bool join_job(struct job *job, pthread_t thread)
{
	bool is_finished;

	do {
		const struct timespec deadline = make_timespec(probed_now() + TIMEOUT_NS);

		if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
			return true;
	} while (is_runnable(job->tid));

	pthread_mutex_lock(&lock);
	is_finished = job->finished_at;
	job->is_abandoned = !is_finished;
	if (!is_finished)
		LL_PREPEND(abandoned_jobs, job);
	pthread_mutex_unlock(&lock);
	if (is_finished)
		pthread_join(thread, NULL);
	else
		pthread_detach(thread);
	return is_finished;
}

int timed_call_run(const struct timed_call *call, void *context, size_t context_size)
{
	const size_t resource_size = strlen(call->resource) + 1;
	AUTO_FREE struct job *job = NULL;
	pthread_t thread;
	int error;

	if (!call->is_cleanup && is_resource_blocked(call->resource))
		return -ETIMEDOUT;
	job = allocate(1, sizeof(*job) + context_size + resource_size);
	job->call = *call;
	job->call.resource =
		memcpy(mempcpy(job->context, context, context_size), call->resource, resource_size);
	error = pthread_create(&thread, NULL, run_job, job);
	if (error)
		return -error;
	if (!join_job(job, thread)) {
		job = NULL;
		log_warning("access to %s timed out; some frames have no names until it completes",
			    call->resource);
		return -ETIMEDOUT;
	}
	memcpy(context, job->context, context_size);
	return 0;
}
