// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/service.h"

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/control_protocol.h"
#include "daemon/control_server.h"
#include "daemon/notify.h"
#include "daemon/overhead_monitor.h"
#include "daemon/status.h"

#include <string.h>
#include <utlist.h>

#define STATUS_SAMPLE_NS (500 * PROBED_MS)

struct pending_call {
	struct control_call *call;
	struct pending_call *next;
};

struct sockets {
	struct control_server *from_command_line, *from_config;
};

struct service {
	struct daemon *daemon;
	const struct config_source *source;
	struct event_base *loop;
	uint64_t started_at;
	struct sockets running, prepared;
	struct overhead_monitor monitor;
	struct event *watchdog;

	/* Status requests that arrive during a sample share that sample. */
	struct pending_call *status_calls;
	struct event *status_timer;

	/*
	 * A request during a reload waits for the next reload, as the file may have changed since.
	 */
	struct pending_call *current_reload_calls, *next_reload_calls;
};

static void add_call(struct pending_call **calls, struct control_call *call)
{
	struct pending_call *const pending = allocate(1, sizeof(*pending));

	pending->call = call;
	LL_PREPEND(*calls, pending);
}

static void respond_to_calls(struct pending_call **calls, bool ok, const char *text)
{
	while (*calls) {
		AUTO_FREE struct pending_call *pending = *calls;

		*calls = pending->next;
		control_respond(pending->call, ok, text);
	}
}

static void on_status_timer(evutil_socket_t fd, short what, void *context)
{
	struct service *const service = context;
	AUTO_TEXT struct probed_text text = { 0 };

	overhead_monitor_end_sample(&service->monitor);
	status_describe(&service->monitor, service->source->name,
			probed_now() - service->started_at, &text);
	respond_to_calls(&service->status_calls, true, text.data);
}

static void serve_status(struct service *service, struct control_call *call)
{
	const struct timeval sample = make_timeval(STATUS_SAMPLE_NS);

	if (!service->status_calls) {
		overhead_monitor_begin_sample(&service->monitor);
		evtimer_add(service->status_timer, &sample);
	}
	add_call(&service->status_calls, call);
}

static void serve_reload(struct service *service, struct control_call *call)
{
	add_call(&service->next_reload_calls, call);
}

bool service_has_reload_request(const struct service *service)
{
	return service->next_reload_calls != NULL;
}

void service_begin_reload(struct service *service)
{
	service->current_reload_calls = TAKE(service->next_reload_calls, NULL);
	service->running.from_command_line = control_reopen(service->running.from_command_line);
	service->running.from_config = control_reopen(service->running.from_config);
}

void service_end_reload(struct service *service, bool accepted, const struct error_list *errors)
{
	AUTO_FREE char *text =
		accepted ? format_string("%s" RELOADED "\n", errors->warnings.data ?: "",
					 service->source->name)
			 : format_string("%s" RELOAD_REFUSED "\n", errors->lines.data);

	respond_to_calls(&service->current_reload_calls, accepted, text);
}

static void on_request(struct control_call *call, const char *request, void *service)
{
	if (!strcmp(request, REQUEST_RELOAD))
		serve_reload(service, call);
	else if (!strcmp(request, REQUEST_STATUS))
		serve_status(service, call);
	else
		control_respond(call, false, "unknown request; expected reload or status\n");
}

static bool open_socket(struct service *service, const char *path, struct control_server **server,
			struct error_list *errors)
{
	if (path)
		*server = control_open(service->loop, path, on_request, service, errors);
	return !path || *server;
}

static void close_sockets(struct sockets sockets)
{
	control_close(sockets.from_command_line);
	control_close(sockets.from_config);
}

bool service_prepare_sockets(struct service *service, const struct config *config,
			     struct error_list *errors)
{
	return open_socket(service, service->source->control_socket,
			   &service->prepared.from_command_line, errors) &&
	       open_socket(service, config->control_socket, &service->prepared.from_config, errors);
}

void service_commit_sockets(struct service *service, bool accepted)
{
	const struct sockets prepared = TAKE(service->prepared, (struct sockets){ 0 });

	close_sockets(accepted ? TAKE(service->running, prepared) : prepared);
}

static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
	notify_send_keepalive();
}

struct service *service_new(struct daemon *daemon, const struct config_source *source)
{
	struct service *const service = allocate(1, sizeof(*service));
	struct pipeline *const pipeline = daemon_get_pipeline(daemon);
	const uint64_t watchdog_ns = notify_get_watchdog_timeout();
	const struct timeval ping_period = make_timeval(watchdog_ns / 2);

	service->daemon = daemon;
	service->source = source;
	service->loop = pipeline->loop;
	service->started_at = probed_now();
	service->status_timer =
		check_allocation(evtimer_new(service->loop, on_status_timer, service));
	service->watchdog =
		check_allocation(event_new(service->loop, -1, EV_PERSIST, on_watchdog, NULL));
	if (watchdog_ns)
		event_add(service->watchdog, &ping_period);
	overhead_monitor_init(&service->monitor, pipeline);
	return service;
}

void service_free(struct service *service)
{
	if (!service)
		return;
	respond_to_calls(&service->status_calls, false, "");
	respond_to_calls(&service->current_reload_calls, false, "");
	respond_to_calls(&service->next_reload_calls, false, "");
	control_close_connections();
	close_sockets(service->running);
	overhead_monitor_free(&service->monitor);
	event_free(service->status_timer);
	event_free(service->watchdog);
	free(service);
}
