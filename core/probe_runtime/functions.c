// SPDX-License-Identifier: BSD-2-Clause
/* Resolves addresses and symbol names to file offsets for uprobes, on a dedicated worker thread. */
#include "probe_runtime/functions.h"

#include "base/memory.h"
#include "base/path.h"
#include "base/privilege.h"
#include "base/utf8.h"
#include "base/worker.h"
#include "probe_runtime/probe.h"
#include "symbolize/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <probed/stacks.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <utlist.h>

#define PENDING_LOOKUPS_MAX 1024
#define MAINTENANCE_PERIOD_MS 5000

/* The main thread submits this struct; the worker fills in the fields from `error` on. */
struct lookup_request {
	struct work_item item;
	uint64_t client_id;
	probed_function_callback *callback;
	void *context;
	pid_t pid; /* 0 for a lookup by name */
	uint64_t address;
	char file[PATH_MAX];
	char name[SYMBOL_NAME_MAX + 1];

	int error;
	int fd; /* owned by the request; -1 if not open */
	uint64_t offset;
	struct file_identity identity;
};

struct lookup_client {
	struct probed_instance *instance;
	uint64_t id; /* unique, whereas an instance's address may be reused */
	/*
	 * Results that arrived while the probe was loading, and the timer that delivers the
	 * results.
	 */
	struct work_item *deferred;
	struct probed_watch *deferred_timer;
	struct lookup_client *next;
};

static struct worker *worker;
static struct lookup_client *clients;
static uint64_t last_client_id;
static size_t pending_lookup_count;

static void resolve_function_name(struct binary_cache *cache, const struct file *file,
				  struct lookup_request *lookup)
{
	const struct message request = { REQUEST_GET_NAMES, file->number, sizeof(lookup->offset) };
	AUTO_TEXT struct probed_text fallback_name = { 0 };
	struct cursor reply;
	const int error = binary_cache_send_request(cache, &request, &lookup->offset, &reply);
	const char *const name = error ? NULL : cursor_read_name(&reply);

	format_file_offset(&fallback_name, lookup->file, lookup->offset);
	snprintf(lookup->name, sizeof(lookup->name), "%s",
		 name && *name ? name : fallback_name.data);
}

static int attach_file(struct lookup_request *lookup, const struct file *file)
{
	lookup->identity = file->identity;
	lookup->fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
	return lookup->fd >= 0 ? 0 : -errno;
}

static int look_up_by_address(struct binary_cache *cache, struct lookup_request *lookup)
{
	AUTO(mappings_clear) struct mappings mappings = { 0 };
	const int error = mappings_read(&mappings, lookup->pid);

	for (size_t i = 0; i < mappings.count; i++) {
		const struct mapping *const mapping = &mappings.list[i];

		if (lookup->address < mapping->start || lookup->address >= mapping->end)
			continue;
		mapping_open_file(mapping, cache, lookup->pid, lookup->pid);
		if (mapping_get_file_number(mapping) < FILE_FIRST)
			return mapping_get_file_number(mapping) == FILE_UNREADABLE ? -EACCES
										   : -ENXIO;
		lookup->offset = lookup->address - mapping->start + mapping->offset;
		snprintf(lookup->file, sizeof(lookup->file), "%s", mapping->mapped_file->path);
		resolve_function_name(cache, mapping->mapped_file->file, lookup);
		return attach_file(lookup, mapping->mapped_file->file);
	}
	return error ?: -ENXIO;
}

static int find_function(struct binary_cache *cache, const struct file *file,
			 struct lookup_request *lookup)
{
	const struct message request = { REQUEST_FIND_FUNCTION, file->number,
					 strlen(lookup->name) };
	struct cursor reply;
	const int error = binary_cache_send_request(cache, &request, lookup->name, &reply);

	if (error == -ENOENT || error == -ENOTUNIQ)
		return error == -ENOENT ? -ENXIO : error;
	if (error || !cursor_copy_bytes(&reply, &lookup->offset, sizeof(lookup->offset)) ||
	    lookup->offset >= file->identity.size)
		return -EIO;
	return 0;
}

static int look_up_by_name(struct binary_cache *cache, struct lookup_request *lookup)
{
	AUTO_CLOSE const int handle = open(lookup->file, O_PATH | O_CLOEXEC);
	struct file *const file =
		handle >= 0 ? binary_cache_open_binary(cache, handle, "/", lookup->file) : NULL;
	int error;

	if (!file)
		return -errno;
	error = file->is_not_elf ? -ENOEXEC : find_function(cache, file, lookup);
	error = error ?: attach_file(lookup, file);
	file_release(file);
	return error;
}

static void run_iteration(struct worker *self, void *cache, bool flushing)
{
	struct lookup_request *lookup;

	while ((lookup = (struct lookup_request *)worker_receive_item(self))) {
		if (!lookup->error)
			lookup->error = lookup->pid ? look_up_by_address(cache, lookup)
						    : look_up_by_name(cache, lookup);
		worker_return_item(self, &lookup->item);
	}
	binary_cache_run_maintenance(cache);
}

static void free_cache(void *cache)
{
	binary_cache_close(cache);
	free(cache);
}

static void free_lookup(void *item)
{
	close_pointee(&((struct lookup_request *)item)->fd);
	free(item);
}

static void run_callback(struct probed_instance *instance, const struct lookup_request *lookup)
{
	PRIVILEGED;
	IN_HOOK(instance, "function callback");
	AUTO_FREE char *path = path_format_descriptor(lookup->fd);
	AUTO_TEXT struct probed_text name = { 0 };

	utf8_escape_invalid(&name, lookup->name);
	lookup->callback(instance,
			 &(struct probed_function){ lookup->error, name.data, lookup->file, path,
						    lookup->offset, lookup->identity.device,
						    lookup->identity.inode },
			 lookup->context);
}

static void deliver_deferred_results(struct probed_instance *instance, void *context)
{
	struct lookup_client *const client = context;

	probed_cancel(TAKE(client->deferred_timer, NULL));
	while (client->deferred) {
		struct work_item *const item = TAKE(client->deferred, client->deferred->next);

		run_callback(instance, (struct lookup_request *)item);
		free_lookup(item);
	}
}

/*
 * While the probe is loading, a worker thread may be using its BPF object, and its `start` hook has
 * not run.
 */
static void defer_result(struct lookup_client *client, struct lookup_request *lookup)
{
	struct lookup_request *const copy = allocate(1, sizeof(*copy));

	*copy = *lookup;
	lookup->fd = -1;
	LL_APPEND(client->deferred, &copy->item);
	if (!client->deferred_timer)
		client->deferred_timer =
			probed_every(client->instance, PROBED_MS, deliver_deferred_results, client);
}

static void deliver_result(struct work_item *item)
{
	struct lookup_request *const lookup = (struct lookup_request *)item;
	struct lookup_client *client;

	pending_lookup_count--;
	LL_SEARCH_SCALAR(clients, client, id, lookup->client_id);
	if (client && client->instance->probe && client->instance->probe->state == PROBE_LOADING)
		defer_result(client, lookup);
	else if (client)
		run_callback(client->instance, lookup);
}

static uint64_t register_client(struct probed_instance *instance)
{
	struct lookup_client *client;

	LL_SEARCH_SCALAR(clients, client, instance, instance);
	if (!client) {
		client = allocate(1, sizeof(*client));
		*client = (struct lookup_client){ instance, ++last_client_id };
		LL_PREPEND(clients, client);
	}
	return client->id;
}

static int submit_lookup(struct probed_instance *self, const struct lookup_request *prototype)
{
	PRIVILEGED; /* the worker thread inherits the capabilities */
	const struct worker_job job = { "functions",   self->loop, MAINTENANCE_PERIOD_MS,
					run_iteration, free_cache, deliver_result,
					free_lookup };
	struct lookup_request *lookup;

	if (pending_lookup_count == PENDING_LOOKUPS_MAX)
		return -EAGAIN;
	if (!worker)
		worker = worker_start(job, allocate(1, sizeof(struct binary_cache)),
				      epoll_create1(EPOLL_CLOEXEC));
	if (!worker)
		return -errno;
	lookup = allocate(1, sizeof(*lookup));
	*lookup = *prototype;
	lookup->client_id = register_client(self);
	lookup->fd = -1;
	pending_lookup_count++;
	worker_submit_item(worker, &lookup->item);
	return 0;
}

int probed_function_at(struct probed_instance *self, pid_t pid, uint64_t address,
		       probed_function_callback *callback, void *context)
{
	return submit_lookup(self, &(struct lookup_request){ .callback = callback,
							     .context = context,
							     .pid = pid,
							     .address = address,
							     .error = pid > 0 ? 0 : -ESRCH });
}

int probed_function_named(struct probed_instance *self, const char *path, const char *symbol,
			  probed_function_callback *callback, void *context)
{
	struct lookup_request lookup = { .callback = callback, .context = context };

	if (!memccpy(lookup.file, path, '\0', sizeof(lookup.file)) ||
	    !memccpy(lookup.name, symbol, '\0', sizeof(lookup.name)))
		return -ENAMETOOLONG;
	return submit_lookup(self, &lookup);
}

void probed_functions_flush(void)
{
	const struct hook_call caller = hook_get_current();
	const uint64_t timeout = HELPER_TIMEOUT_SECONDS * PROBED_SECOND;
	OUTSIDE_HOOK;
	struct lookup_client *client;

	LL_SEARCH_SCALAR(clients, client, instance->name, caller.instance);
	if (!client)
		return;
	deliver_deferred_results(client->instance, client);
	if (!strcmp(caller.hook, "start"))
		worker_flush_in_loop(worker, timeout);
	else
		worker_flush(worker, timeout);
}

void function_lookup_remove_client(const struct probed_instance *instance)
{
	struct lookup_client *client;

	LL_SEARCH_SCALAR(clients, client, instance, instance);
	if (!client)
		return;
	LL_DELETE(clients, client);
	while (client->deferred)
		free_lookup(TAKE(client->deferred, client->deferred->next));
	free(client);
	if (!clients) {
		worker_stop(TAKE(worker, NULL));
		pending_lookup_count = 0;
	}
}
