// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/stacks.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "probe_runtime/functions.h"
#include "probe_runtime/labels.h"
#include "probe_runtime/load_error.h"
#include "symbolize/resolver.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <probed/stacks.h>
#include <utlist.h>

/*
 * A stack that misses an interval's report appears in the next report. The final report has no
 * successor, so its timeout is longer.
 */
#define FLUSH_TIMEOUT_NS (50 * PROBED_MS)
#define FINAL_FLUSH_TIMEOUT_NS (600 * PROBED_MS)
/* Covers reading /proc/kallsyms; without this wait, a short run would report no stacks. */
#define START_TIMEOUT_NS (5 * PROBED_SECOND)

struct client {
	struct probe *probe;
	uint32_t id;
	uint64_t delivered;
	struct client *next;
};

static struct client *clients;
static uint32_t last_client_id;
static struct worker *worker;
static int ring = -1;
/* Probes that stop together share this flush deadline. */
static uint64_t final_deadline;

static struct client *find_client(const struct probe *probe)
{
	struct client *client;

	LL_SEARCH_SCALAR(clients, client, probe, probe);
	return client;
}

static void deliver_to_plugin(struct probed_instance *instance, const struct trace *trace,
			      const struct probed_frame *frames, size_t count)
{
	PRIVILEGED;
	uint64_t words[PROBED_LABEL_WORDS];

	memcpy(words, trace->event.key.labels, sizeof(words));
	if (instance->plugin->stack)
		CALL_HOOK(instance, stack,
			  &(struct probed_stack){ trace->task.time, trace->event.value, words,
						  (pid_t)trace->task.pid, (pid_t)trace->task.tid,
						  count, frames });
}

static void deliver_to_store(struct probe *probe, const struct trace *trace,
			     const struct probed_frame *frames, size_t count)
{
	const struct probed_event *const event = &trace->event;
	AUTO(series_builder_free) struct series_builder builder = { 0 };

	series_builder_init_event(&builder, probe, &probe->instance->plugin->metrics[event->metric],
				  event);
	builder.series.frames = frames;
	builder.series.frame_count = count;
	if (trace->flags & PROBED_STACK_EVENT)
		store_add_event(probe->store, &builder.series,
				clock_convert_to_realtime(event->time), event->value);
	else
		probed_emit(probe->instance,
			    &(struct probed_sample){ event->metric, event->value,
						     builder.series.label_count, builder.labels,
						     count, frames });
}

/* Logs each hint once per run of the daemon. */
static void log_naming_hints(const struct probed_instance *instance, const struct trace *trace)
{
	static bool is_jit_hint_logged, is_python_hint_logged;

	if (trace->unnamed_count && !TAKE(is_jit_hint_logged, true))
		probed_log(
			instance, PROBED_WARNING,
			"process %u has [jit] frames; to name them, run Node with --perf-basic-prof, or a JVM with -XX:+PreserveFramePointer and then `jcmd %u Compiler.perfmap`",
			trace->task.pid, trace->task.pid);
	if (trace->has_unsupported_python && !TAKE(is_python_hint_logged, true))
		probed_log(
			instance, PROBED_WARNING,
			"process %u has native frames only; Python frames need CPython 3.11 to 3.14 with the GIL, on x86-64",
			trace->task.pid);
}

static void deliver_trace(struct work_item *item)
{
	const struct trace *const trace = (struct trace *)item;
	struct probed_frame buffer[TRACE_DEPTH_MAX];
	const struct probed_frame *frames;
	struct client *client;
	size_t count;

	LL_SEARCH_SCALAR(clients, client, id, trace->client);
	if (!client)
		return;
	client->delivered++;
	log_naming_hints(client->probe->instance, trace);
	frames = trace_get_frames(trace, buffer, &count);
	if (trace->status != TRACE_COMPLETE)
		probed_lose(client->probe->instance,
			    trace->status == TRACE_TRUNCATED ? "truncated_stack" : "unknown_stack",
			    1);
	if (trace->event.metric == PROBED_TO_PLUGIN)
		deliver_to_plugin(client->probe->instance, trace, frames, count);
	else if (trace->event.metric < client->probe->metric_count)
		deliver_to_store(client->probe, trace, frames, count);
}

static void warn_of_missing_capabilities(const struct probed_instance *instance)
{
	if (!privilege_is_permitted(CAP_SYS_PTRACE))
		probed_log(instance, PROBED_WARNING, "other users' stacks need CAP_SYS_PTRACE");
	if (!privilege_is_permitted(CAP_DAC_READ_SEARCH))
		probed_log(instance, PROBED_WARNING,
			   "other users' binaries may need CAP_DAC_READ_SEARCH");
}

static int start_service(struct probed_instance *instance, struct event_base *loop)
{
	AUTO_CLOSE int fd = -1;

	load_error_reset();
	fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "probed_stacks", 0, 0, PROBED_STACK_RING_SIZE,
			    NULL);
	if (fd < 0)
		return load_error_report(instance, fd, "create the stack ring buffer");
	worker = resolver_start(loop, fd, deliver_trace);
	if (!worker)
		return probed_fail(instance, -errno,
				   "cannot open perf events for mmap tracking: %s",
				   probed_cpu_events_error(-errno));
	ring = TAKE(fd, -1);
	warn_of_missing_capabilities(instance);
	worker_flush_in_loop(worker, START_TIMEOUT_NS);
	return 0;
}

int stacks_open(struct probe *probe, struct event_base *loop)
{
	struct probed_instance *const instance = probe->instance;
	struct bpf_map *const map = object_find_map(&probe->object, "probed_stacks");
	struct bpf_map *const constants = object_find_map(&probe->object, ".rodata.stacks");
	struct probed_stack_settings settings = { .with_events = instance->common.stacks };
	struct client *client;
	int error;

	if (!map || !constants)
		return 0;
	if (!(instance->plugin->flags & PROBED_TAKES_STACKS) && !settings.with_events)
		return bpf_map__set_autocreate(map, false);
	error = worker ? 0 : start_service(instance, loop);
	if (error)
		return error;
	client = allocate(1, sizeof(*client));
	*client = (struct client){ probe, settings.client = ++last_client_id };
	LL_PREPEND(clients, client);
	return bpf_map__reuse_fd(map, ring)
		       ?: bpf_map__set_initial_value(constants, &settings, sizeof(settings));
}

void probed_stacks_flush(struct probed_instance *self)
{
	const uint64_t now = probed_now();

	if (!find_client(self->probe))
		return;
	if (!probed_is_ending(self)) {
		worker_flush(worker, FLUSH_TIMEOUT_NS);
		return;
	}
	final_deadline = final_deadline ?: now + FINAL_FLUSH_TIMEOUT_NS;
	if (now < final_deadline)
		worker_flush(worker, final_deadline - now);
}

void stacks_finish(struct probe *probe)
{
	struct client *const client = find_client(probe);

	if (!client)
		return;
	probed_lose(probe->instance, "unfinished_stack",
		    probe->shared->stacks_sent - client->delivered);
	/* No stack has client ID 0, so stacks that were counted as lost are not delivered later. */
	client->id = 0;
}

void stacks_close(struct probe *probe)
{
	struct client *const client = find_client(probe);

	function_lookup_remove_client(probe->instance);
	if (!client)
		return;
	LL_DELETE(clients, client);
	free(client);
	final_deadline = 0;
	if (!clients) {
		worker_stop(TAKE(worker, NULL));
		close(TAKE(ring, -1));
	}
}

int stacks_count_clients(void)
{
	const struct client *client;
	int count;

	LL_COUNT(clients, client, count);
	return count;
}
