// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/daemon.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/main_loop.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "daemon/notify.h"
#include "daemon/reload.h"
#include "daemon/service.h"
#include "daemon/signals.h"
#include "model/self_metrics.h"
#include "plugin/loop.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define MAINTENANCE_PERIOD_NS PROBED_SECOND
#define TRIM_PERIOD_NS (30 * PROBED_SECOND)
#define INFINITE_TIMEOUT_NS INT64_MAX
/* DAEMON_ONCE waits indefinitely for a slow reader, such as a pager, except after SIGTERM. */
#define TERMINATED_SINK_TIMEOUT_NS (5 * PROBED_SECOND)

enum timer_id {
	TIMER_REPORT,
	TIMER_MAINTENANCE,
	TIMER_TRIM,
	TIMER_DEADLINE,
	TIMER_COUNT
};

struct daemon {
	struct config_source source;
	enum daemon_mode mode;
	struct event_base *loop;
	struct event *timers[TIMER_COUNT];
	struct pipeline pipeline;
	struct service *service; /* NULL in DAEMON_ONCE */
	bool has_run, is_stopping;
};

static void set_timer(struct daemon *daemon, enum timer_id timer_id, uint64_t ns)
{
	const struct timeval period = make_timeval(ns);

	event_add(daemon->timers[timer_id], &period);
}

static bool apply_config(struct daemon *daemon, struct config *config, struct error_list *errors)
{
	bool accepted;

	if (!daemon->service)
		return reload_pipeline(&daemon->pipeline, config, errors);
	accepted = service_prepare_sockets(daemon->service, config, errors) &&
		   reload_pipeline(&daemon->pipeline, config, errors);
	service_commit_sockets(daemon->service, accepted);
	return accepted;
}

static bool load_and_apply_config(struct daemon *daemon, struct error_list *errors)
{
	AUTO_CONFIG struct config *config = config_load(&daemon->source, errors);
	const bool accepted = config && apply_config(daemon, config, errors);

	/* Release the megabytes of kernel BTF that libbpf allocated and freed for each probe. */
	malloc_trim(0);
	if (!accepted) {
		error_list_log(errors);
		return false;
	}
	if (!daemon->pipeline.probe_count)
		error_list_warn(errors, NULL, "%s enables no probe, so nothing is measured",
				daemon->source.name);
	if (store_get_interval(daemon->pipeline.store) != config->options.interval) {
		store_set_interval(daemon->pipeline.store, config->options.interval);
		set_timer(daemon, TIMER_REPORT, config->options.interval);
	}
	return true;
}

static void reload_config(struct daemon *daemon)
{
	AUTO(error_list_free) struct error_list errors = { 0 };
	struct pipeline *const pipeline = &daemon->pipeline;
	bool accepted;

	notify_reloading();
	service_begin_reload(daemon->service);
	for (size_t i = 0; i < pipeline->sink_count; i++)
		sink_reopen(pipeline->sinks[i]);
	accepted = load_and_apply_config(daemon, &errors);
	if (!accepted && daemon->is_stopping) {
		log_info("reload cancelled, as the daemon is stopping");
		return;
	}
	if (accepted)
		log_info(RELOADED, daemon->source.name);
	else
		log_error(RELOAD_REFUSED);
	accumulator_record(self_metrics_get_reloads(pipeline->store, accepted), 1);
	service_end_reload(daemon->service, accepted, &errors);
	notify_ready();
}

/* One reload serves all the requests that arrived before it began. */
static bool take_reload_request(struct daemon *daemon)
{
	return daemon->service &&
	       (signals_take_reload_request() || service_has_reload_request(daemon->service));
}

static void on_iteration_end(void *context)
{
	struct daemon *const daemon = context;

	if (signals_get_stop_signal())
		daemon_request_stop(daemon);
	/* Send the events of all probes from this iteration as one batch. */
	pipeline_send_events(&daemon->pipeline);
	pipeline_answer_totals_requests(&daemon->pipeline);
}

static void on_quit(evutil_socket_t fd, short what, void *daemon)
{
	daemon_request_stop(daemon);
}

static void on_report(evutil_socket_t fd, short what, void *daemon)
{
	pipeline_end_interval(daemon_get_pipeline(daemon));
}

static void on_maintenance(evutil_socket_t fd, short what, void *daemon)
{
	pipeline_run_maintenance(daemon_get_pipeline(daemon));
}

/* Several threads allocate and free series and batches of varying size, fragmenting the heap. */
static void on_trim(evutil_socket_t fd, short what, void *daemon)
{
	malloc_trim(0);
}

static void create_timers(struct daemon *daemon)
{
	static const event_callback_fn callbacks[TIMER_COUNT] = {
		[TIMER_REPORT] = on_report,
		[TIMER_MAINTENANCE] = on_maintenance,
		[TIMER_TRIM] = on_trim,
		[TIMER_DEADLINE] = on_quit,
	};

	for (int i = 0; i < TIMER_COUNT; i++)
		daemon->timers[i] = check_allocation(
			event_new(daemon->loop, -1, EV_PERSIST, callbacks[i], daemon));
	set_timer(daemon, TIMER_MAINTENANCE, MAINTENANCE_PERIOD_NS);
	set_timer(daemon, TIMER_TRIM, TRIM_PERIOD_NS);
}

static void prepare_process(enum daemon_mode mode)
{
	struct rlimit files;

	/* malloc_trim() cannot shrink another arena, such as that of the thread that loads BPF. */
	mallopt(M_ARENA_MAX, 1);
	/* A closed pipe or a file size limit must fail a sink's write(), not kill the process. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	/* Each probe uses about 20 descriptors, and twice as many during a reload. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	if (mode == DAEMON_SERVICE) {
		/* Sink output may contain the names and stacks of other users' processes. */
		umask(umask(0) | S_IRWXO);
		privilege_limit();
	}
}

static void stop_event_sources(struct daemon *daemon)
{
	/* DAEMON_ONCE has no shutdown timeout, so a second Ctrl-C must terminate the process. */
	if (daemon->mode == DAEMON_ONCE)
		signals_unblock_stop_signals();
	if (daemon->mode == DAEMON_ONCE && signals_get_stop_signal() == SIGTERM)
		daemon->pipeline.sink_stop_timeout = TERMINATED_SINK_TIMEOUT_NS;
	main_loop_free();
	for (int i = 0; i < TIMER_COUNT; i++)
		event_free(daemon->timers[i]);
}

static bool destroy_daemon(struct daemon *daemon, int status)
{
	bool is_complete;

	stop_event_sources(daemon);
	service_free(daemon->service);
	/* Exit handlers would finalize libraries that the stuck sink thread still uses. */
	if (!pipeline_shut_down(&daemon->pipeline))
		_exit(daemon->pipeline.has_failed_sink ? EXIT_FAILURE : status);
	is_complete = daemon->mode == DAEMON_ONCE ? !daemon->pipeline.dropped
						  : !daemon->pipeline.has_failed_sink;
	if (daemon->mode == DAEMON_ONCE && daemon->has_run && !daemon->pipeline.has_measurements)
		log_warning(
			"nothing was measured: the target was idle, or no task matches the filters");
	event_base_free(daemon->loop);
	free(daemon);
	return is_complete;
}

struct daemon *daemon_start(const struct config_source *source, enum daemon_mode mode)
{
	AUTO(error_list_free) struct error_list errors = { 0 };
	struct event_base *loop;
	struct daemon *daemon;
	int error;

	prepare_process(mode);
	loop = loop_new();
	if (!loop) {
		log_error("cannot start: %s", strerror(errno));
		return NULL;
	}
	daemon = allocate(1, sizeof(*daemon));
	daemon->source = *source;
	daemon->mode = mode;
	daemon->loop = loop;
	create_timers(daemon);
	pipeline_init(&daemon->pipeline, loop);
	if (mode == DAEMON_ONCE)
		daemon->pipeline.sink_stop_timeout = INFINITE_TIMEOUT_NS;
	else
		daemon->service = service_new(daemon, &daemon->source);
	error = main_loop_init(loop, on_iteration_end, daemon)
			?: signals_start(mode == DAEMON_ONCE ? HANGUP_STOPS : HANGUP_RELOADS);
	if (error)
		log_error("cannot start: %s", strerror(-error));
	else if (load_and_apply_config(daemon, &errors) || main_loop_is_cancelled())
		return daemon;
	destroy_daemon(daemon, EXIT_FAILURE);
	return NULL;
}

struct pipeline *daemon_get_pipeline(struct daemon *daemon)
{
	return &daemon->pipeline;
}

void daemon_run(struct daemon *daemon, uint64_t duration_ns)
{
	daemon->has_run = true;
	if (duration_ns)
		set_timer(daemon, TIMER_DEADLINE, duration_ns);
	if (!daemon->is_stopping)
		notify_ready();
	main_loop_wake(); /* for a request that arrived during start-up */
	while (!daemon->is_stopping) {
		main_loop_iterate();
		if (!daemon->is_stopping && take_reload_request(daemon)) {
			reload_config(daemon);
			/* The reload may have consumed the wake-up of the next request. */
			main_loop_wake();
		}
	}
}

void daemon_request_stop(struct daemon *daemon)
{
	daemon->is_stopping = true;
	/* DAEMON_ONCE completes start-up, so that it always produces a report. */
	if (daemon->mode == DAEMON_SERVICE)
		main_loop_cancel_waits();
}

bool daemon_shut_down(struct daemon *daemon, int status)
{
	notify_stopping();
	return destroy_daemon(daemon, status);
}
