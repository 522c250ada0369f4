// SPDX-License-Identifier: BSD-2-Clause
#include "sink_runtime/sink.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "base/thread.h"
#include "model/batch.h"
#include "plugin/loop.h"
#include "sink_runtime/queue.h"
#include "sink_runtime/snapshot.h"

#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#define SIGNAL_ABORT SIGRTMIN
#define STUCK_TIMEOUT_NS (5 * PROBED_SECOND)

/* The main thread advances the state in this order. After a rejected reload it stays SINK_OPEN. */
enum sink_state {
	SINK_OPEN,     /* the thread waits for `start_semaphore` */
	SINK_RUNNING,  /* the sink owns the instance */
	SINK_STOPPING, /* the thread writes the queue and exits */
	SINK_ABORTED,  /* the thread drops the queue and exits */
	SINK_JOINED,
};

struct sink {
	struct probed_instance *instance;
	struct queue queue;
	int wake_fd;
	_Atomic enum sink_state state;
	atomic_bool is_reopen_requested;
	struct hook_monitor monitor;
	atomic_uint_least64_t errors, records_written;
	pthread_mutex_t outage_lock;
	char *outage; /* the last error message, until a write succeeds */

	/* Owned by the main thread. */
	pthread_t thread;
	uint64_t started_at;
	bool is_stuck; /* at the last sink_check_progress() */
	sem_t start_semaphore, exit_semaphore;

	/* Owned by the sink thread. */
	struct event_base *loop;
	struct event *wake;
	const struct probed_batch *unwritten; /* an interval written up to index `written` */
	size_t written;
};

static uint64_t count_updated_records(const struct probed_batch *batch, size_t first)
{
	uint64_t count = 0;

	for (size_t i = first; batch && i < batch->count; i++)
		count += record_is_updated(batch->records[i]);
	return count;
}

/* Takes ownership of `outage`. Returns whether an outage was already set. */
static bool set_outage(struct sink *sink, char *outage)
{
	AUTO_FREE char *previous = NULL;

	pthread_mutex_lock(&sink->outage_lock);
	previous = TAKE(sink->outage, outage);
	pthread_mutex_unlock(&sink->outage_lock);
	return previous != NULL;
}

/* Counts every failure, and logs the start and end of an outage. */
static void record_hook_result(struct sink *sink, int error, bool wrote)
{
	struct probed_instance *const instance = sink->instance;

	if (error || instance->failure.data) {
		char *const failure = instance_take_failure(instance, error);

		sink->errors++;
		if (!set_outage(sink, failure) && sink->state != SINK_ABORTED)
			probed_log(instance, PROBED_ERROR, "%s", failure);
	} else if (wrote && set_outage(sink, NULL)) {
		probed_log(instance, PROBED_INFO, "writing again");
	}
}

/* Returns the number of records that the `write` hook consumed. */
static size_t write_batch(struct sink *sink, const struct probed_batch *batch)
{
	ssize_t result;
	size_t done;

	if (sink->state == SINK_ABORTED)
		return 0;
	record_hook_result(sink, 0, false);
	result = CALL_HOOK(sink->instance, write, batch);
	record_hook_result(sink, result < 0 ? (int)result : 0, result > 0);
	done = result < 0 ? 0 : MIN((size_t)result, batch->count);
	sink->records_written += done;
	return done;
}

static void write_interval(struct sink *sink, const struct probed_batch *batch)
{
	const struct probed_batch *const older = sink->unwritten;
	uint64_t dropped = 0;

	sink->unwritten = older ? batch_merge(older, sink->written, batch, &dropped)
				: probed_batch_hold(batch);
	probed_batch_release(older);
	probed_drop(sink->instance, dropped);
	sink->written = write_batch(sink, sink->unwritten);
	if (sink->written == sink->unwritten->count)
		probed_batch_release(TAKE(sink->unwritten, NULL));
}

static void reopen_if_requested(struct sink *sink)
{
	if (atomic_exchange(&sink->is_reopen_requested, false) && sink->instance->plugin->reopen) {
		CALL_HOOK(sink->instance, reopen);
		record_hook_result(sink, 0, false);
	}
}

/* Writes one batch per loop iteration, so that a backlog does not starve the sink's watches. */
static void on_wake(evutil_socket_t fd, short what, void *context)
{
	struct sink *const sink = context;
	const struct probed_batch *batch;
	eventfd_t ignored;
	bool stopping;

	eventfd_read(fd, &ignored);
	stopping = sink->state >= SINK_STOPPING;
	batch = queue_pop(&sink->queue);
	reopen_if_requested(sink);
	if (!batch) {
		if (stopping)
			event_base_loopbreak(sink->loop);
		return;
	}
	if (batch->interval_ns)
		write_interval(sink, batch);
	else
		probed_drop(sink->instance, batch->count - write_batch(sink, batch));
	probed_batch_release(batch);
	eventfd_write(fd, 1);
}

static void on_abort_signal(int signal)
{
}

static void unblock_abort_signal(void)
{
	const struct sigaction interrupt = { .sa_handler = on_abort_signal };
	sigset_t signals;

	sigaction(SIGNAL_ABORT, &interrupt, NULL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGNAL_ABORT);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void *run_sink(void *context)
{
	struct sink *const sink = context;

	privilege_drop();
	unblock_abort_signal();
	hook_set_monitor(&sink->monitor);
	while (sem_wait(&sink->start_semaphore))
		;
	if (sink_is_started(sink))
		event_base_dispatch(sink->loop);
	if (sink_is_started(sink) && sink->instance->plugin->finish)
		CALL_HOOK(sink->instance, finish);
	probed_drop(sink->instance, count_updated_records(sink->unwritten, sink->written));
	sem_post(&sink->exit_semaphore);
	return NULL;
}

static void destroy_sink(struct sink *sink)
{
	instance_close(sink->instance);
	snapshot_channel_free(TAKE(sink->instance->snapshots, NULL));
	if (sink_is_started(sink))
		instance_free(sink->instance);
	probed_batch_release(sink->unwritten);
	if (sink->wake)
		event_free(sink->wake);
	if (sink->loop)
		event_base_free(sink->loop);
	close_pointee(&sink->wake_fd);
	sem_destroy(&sink->start_semaphore);
	sem_destroy(&sink->exit_semaphore);
	free(sink->outage);
	free(sink);
}

/* Thread creation can fail, so it happens before the reload is committed. */
static int init_sink(struct sink *sink)
{
	sink->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sink->loop = sink->wake_fd < 0 ? NULL : loop_new();
	if (!sink->loop)
		return -errno;
	sink->wake = check_allocation(
		event_new(sink->loop, sink->wake_fd, EV_READ | EV_PERSIST, on_wake, sink));
	if (event_add(sink->wake, NULL))
		return -errno;
	return instance_open(sink->instance, sink->loop)
		       ?: thread_start(&sink->thread, "probed-sink", run_sink, sink);
}

int sink_open(struct probed_instance *instance, struct sink **opened)
{
	struct sink *const sink = allocate(1, sizeof(*sink));
	int error;

	sink->instance = instance;
	instance->snapshots = snapshot_channel_new();
	sink->queue = QUEUE_INIT;
	pthread_mutex_init(&sink->outage_lock, NULL);
	sem_init(&sink->start_semaphore, 0, 0);
	sem_init(&sink->exit_semaphore, 0, 0);
	error = init_sink(sink);
	if (error)
		destroy_sink(sink);
	else
		*opened = sink;
	return error;
}

void sink_start(struct sink *sink)
{
	sink->started_at = probed_now();
	sink->state = SINK_RUNNING;
	loop_start_watches(sink->instance);
	sem_post(&sink->start_semaphore);
}

bool sink_is_started(const struct sink *sink)
{
	return sink->state != SINK_OPEN;
}

struct probed_instance *sink_get_instance(const struct sink *sink)
{
	return sink->instance;
}

static bool is_selected(const struct probed_record *record, const void *context)
{
	const struct probed_instance *const instance = context;
	const char *const *probe = instance->common.probes;

	if (instance->common.types && !(instance->common.types >> record->series->type & 1))
		return false;
	if (record->series->is_private && instance->uses_network &&
	    !instance->common.private_metrics)
		return false;
	if (!record_is_updated(record) && !(instance->plugin->flags & PROBED_WANTS_IDLE))
		return false;
	while (probe && *probe && strcmp(*probe, record->series->probe) != 0)
		probe++;
	return !probe || *probe;
}

void sink_send(struct sink *sink, const struct probed_batch *batch)
{
	const struct probed_batch *const selected =
		batch_select(batch, is_selected, sink->instance);

	if (!selected->count && !selected->interval_ns) {
		probed_batch_release(selected);
		return;
	}
	probed_drop(sink->instance, queue_push(&sink->queue, selected));
	eventfd_write(sink->wake_fd, 1);
}

bool sink_needs_totals(const struct sink *sink)
{
	return snapshot_is_requested(sink->instance->snapshots);
}

void sink_publish_totals(struct sink *sink, const struct probed_batch *totals, uint64_t valid_until)
{
	snapshot_publish(sink->instance->snapshots,
			 batch_select(totals, is_selected, sink->instance), valid_until);
}

void sink_reopen(struct sink *sink)
{
	sink->is_reopen_requested = true;
	eventfd_write(sink->wake_fd, 1);
}

void sink_take_counts(struct sink *sink, uint64_t *dropped, uint64_t *errors)
{
	*dropped = atomic_exchange(&sink->instance->dropped, 0);
	*errors = atomic_exchange(&sink->errors, 0);
}

bool sink_is_in_hook(const struct sink *sink)
{
	return sink->monitor.hook != NULL;
}

/* Returns NULL if no hook call has timed out. The caller frees the description. */
static char *describe_stuck_call(const struct sink *sink)
{
	const struct hook_call call = hook_read_monitor(&sink->monitor);
	const uint64_t timeout = sink->instance->plugin->flags & PROBED_BUFFERS_RECORDS
					 ? BUFFERING_SINK_TIMEOUT_NS
					 : STUCK_TIMEOUT_NS;

	if (!call.hook || !call.started_at || probed_now() - call.started_at < timeout)
		return NULL;
	return format_string(
		"is stuck: the %s hook of plugin %s has not returned for over %" PRIu64 " s",
		call.hook, sink->instance->plugin->name, (uint64_t)(timeout / PROBED_SECOND));
}

void sink_check_progress(struct sink *sink)
{
	AUTO_FREE char *description = describe_stuck_call(sink);
	const bool was_stuck = TAKE(sink->is_stuck, description != NULL);

	if (!description)
		return;
	sink->errors++;
	if (was_stuck)
		return;
	set_outage(sink, copy_string(description));
	probed_log(sink->instance, PROBED_ERROR, "%s", description);
}

struct sink_health sink_get_health(struct sink *sink)
{
	struct sink_health health = {
		.is_stuck = sink->is_stuck,
		.age_ns = MAX(probed_now() - sink->started_at, 1),
		.written = sink->records_written,
		.queued = queue_count_records(&sink->queue),
	};
	clockid_t clock;

	if (!pthread_getcpuclockid(sink->thread, &clock))
		health.cpu_ns = clock_read_ns(clock);
	pthread_mutex_lock(&sink->outage_lock);
	health.outage = sink->outage ? copy_string(sink->outage) : NULL;
	pthread_mutex_unlock(&sink->outage_lock);
	return health;
}

void sink_stop(struct sink *sink)
{
	sink->instance->lifecycle = INSTANCE_STOPPED;
	sink->state = SINK_STOPPING;
	eventfd_write(sink->wake_fd, 1);
}

void sink_abort(struct sink *sink)
{
	sink->state = SINK_ABORTED;
	pthread_kill(sink->thread, SIGNAL_ABORT);
}

bool sink_join(struct sink *sink, uint64_t deadline)
{
	const struct timespec until = make_timespec(deadline);

	while (sem_clockwait(&sink->exit_semaphore, CLOCK_MONOTONIC, &until))
		if (errno != EINTR)
			return false;
	pthread_join(sink->thread, NULL);
	sink->state = SINK_JOINED;
	return true;
}

void sink_free(struct sink *sink)
{
	if (!sink)
		return;
	if (sink->state == SINK_OPEN) {
		sem_post(&sink->start_semaphore);
		pthread_join(sink->thread, NULL);
	}
	destroy_sink(sink);
}
