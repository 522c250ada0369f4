// SPDX-License-Identifier: BSD-2-Clause
/* Attaches uprobes to signal handlers, and detaches them when their process exits. */
#include "state.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <utlist.h>

#define MAX_UPROBES 256
#define MAX_NAMES 4096
#define MAX_UPROBE_REQUESTS 4096
#define EVERY_PROCESS (-1)

struct uprobe {
	pid_t pid;
	int pidfd;	    /* -1 for EVERY_PROCESS */
	uint32_t named_bit; /* 0 for a handler that the BPF program reported */
	uint64_t device, inode, offset;
	struct bpf_link *link; /* NULL until the symbol helper has resolved the offset */
	pthread_t remover;
	struct uprobe *prev, *next;
};

struct uprobes {
	struct uprobe *all;
	size_t count;
	struct uprobe *detaching; /* uprobes whose `remover` thread is not joined yet */
	int exits;		  /* an epoll set of the uprobes' pidfds */
	struct probed_watch *watch;
	int named_error;
	bool warned;
	uint32_t name_count;
	char *names[MAX_NAMES]; /* indexed by the cookie; series outlive their uprobes */
};

static struct uprobes *get_uprobes(struct probed_instance *self)
{
	return ((struct signal_latency *)probed_state(self))->uprobes;
}

static uint32_t intern_name(struct uprobes *uprobes, const char *name)
{
	uint32_t number = 0;

	while (number < uprobes->name_count && strcmp(uprobes->names[number], name) != 0)
		number++;
	if (number == uprobes->name_count && number < MAX_NAMES)
		uprobes->names[uprobes->name_count++] =
			memcpy(probed_allocate(1, strlen(name) + 1), name, strlen(name));
	return number;
}

const char *uprobes_get_name(const struct uprobes *uprobes, uint32_t handler)
{
	return handler < uprobes->name_count ? uprobes->names[handler] : "other";
}

/* Returns NULL, with errno set, if `pid` does not exist or MAX_UPROBES is reached. */
static struct uprobe *uprobe_new(struct uprobes *uprobes, pid_t pid, uint32_t named_bit)
{
	struct uprobe *uprobe;
	int pidfd = -1;

	errno = ENOSPC;
	if (uprobes->count == MAX_UPROBES ||
	    (pid != EVERY_PROCESS && (pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0))
		return NULL;
	uprobe = probed_allocate(1, sizeof(*uprobe));
	*uprobe = (struct uprobe){ .pid = pid, .pidfd = pidfd, .named_bit = named_bit };
	DL_APPEND(uprobes->all, uprobe);
	uprobes->count++;
	return uprobe;
}

static void *remove_link(void *link)
{
	bpf_link__destroy(link);
	return NULL;
}

/* Each detach blocks for about 70 ms in the kernel, so detaches run on parallel threads. */
static bool start_remover(struct uprobe *uprobe)
{
	pthread_attr_t attributes;
	sigset_t all;
	int error;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	error = pthread_attr_setsigmask_np(&attributes, &all)
			?: pthread_create(&uprobe->remover, &attributes, remove_link, uprobe->link);
	pthread_attr_destroy(&attributes);
	return !error;
}

static void join_removers(struct uprobes *uprobes, int (*join)(pthread_t, void **))
{
	struct uprobe *uprobe, *next;

	DL_FOREACH_SAFE(uprobes->detaching, uprobe, next) {
		if (!join(uprobe->remover, NULL)) {
			DL_DELETE(uprobes->detaching, uprobe);
			free(uprobe);
		}
	}
}

static void uprobe_free(struct uprobes *uprobes, struct uprobe *uprobe)
{
	DL_DELETE(uprobes->all, uprobe);
	uprobes->count--;
	if (uprobe->pidfd >= 0) {
		epoll_ctl(uprobes->exits, EPOLL_CTL_DEL, uprobe->pidfd, NULL);
		close(uprobe->pidfd);
	}
	if (uprobe->link && start_remover(uprobe)) {
		DL_APPEND(uprobes->detaching, uprobe);
	} else {
		remove_link(uprobe->link);
		free(uprobe);
	}
}

static void on_process_exit(struct probed_instance *self, void *context)
{
	struct uprobes *const uprobes = context;
	struct epoll_event event;

	(void)self;
	join_removers(uprobes, pthread_tryjoin_np);
	while (epoll_wait(uprobes->exits, &event, 1, 0) == 1)
		uprobe_free(uprobes, event.data.ptr);
}

static bool is_probed(const struct uprobes *uprobes, pid_t pid,
		      const struct probed_function *function)
{
	const struct uprobe *uprobe;

	DL_FOREACH(uprobes->all, uprobe)
		if (uprobe->link && (uprobe->pid == pid || uprobe->pid == EVERY_PROCESS) &&
		    uprobe->device == function->device && uprobe->inode == function->inode &&
		    uprobe->offset == function->offset)
			return true;
	return false;
}

static int attach_uprobe(struct probed_instance *self, struct uprobe *uprobe,
			 const struct probed_function *function)
{
	struct uprobes *const uprobes = get_uprobes(self);
	struct epoll_event ended = { .events = EPOLLIN, .data.ptr = uprobe };
	LIBBPF_OPTS(bpf_uprobe_opts, options,
		    .bpf_cookie = COOKIE(intern_name(uprobes, function->name), uprobe->named_bit));

	uprobe->device = function->device;
	uprobe->inode = function->inode;
	uprobe->offset = function->offset;
	uprobe->link = bpf_program__attach_uprobe_opts(probed_find_program(self, "signal_enter"),
						       uprobe->pid, function->path,
						       function->offset, &options);
	if (!uprobe->link ||
	    (uprobe->pidfd >= 0 && epoll_ctl(uprobes->exits, EPOLL_CTL_ADD, uprobe->pidfd, &ended)))
		return -errno;
	return 0;
}

/* Attaches `uprobe`, or frees it if it is a duplicate or cannot be attached. */
static int attach_or_free(struct probed_instance *self, struct uprobe *uprobe,
			  const struct probed_function *function)
{
	struct uprobes *const uprobes = get_uprobes(self);
	const bool needed = !function->error && !is_probed(uprobes, uprobe->pid, function);
	const int error = needed ? attach_uprobe(self, uprobe, function) : function->error;

	if (error || !needed)
		uprobe_free(uprobes, uprobe);
	return error;
}

static const char *describe_error(int error)
{
	switch (error) {
	case -ENXIO:
		return "no such function in a binary";
	case -ENOTUNIQ:
		return "several functions have that name";
	case -ENOSPC:
		return "too many handlers have uprobes already";
	case -EPERM:
	case -EACCES:
		return "not permitted; uprobes need CAP_SYS_ADMIN and CAP_SYS_PTRACE";
	default:
		return strerror(-error);
	}
}

/* Logs only the first failure. Each untimed signal is still counted as lost. */
static void warn_once(struct probed_instance *self, pid_t pid, int error)
{
	struct uprobes *const uprobes = get_uprobes(self);

	if (!error || error == -ESRCH || uprobes->warned)
		return;
	uprobes->warned = true;
	probed_log(self, PROBED_WARNING, "cannot time a signal handler of process %d: %s", pid,
		   describe_error(error));
}

static void on_address_resolved(struct probed_instance *self,
				const struct probed_function *function, void *uprobe)
{
	const pid_t pid = ((struct uprobe *)uprobe)->pid;

	warn_once(self, pid, attach_or_free(self, uprobe, function));
}

void uprobes_add_handler(struct probed_instance *self, const struct unprobed_handler *handler)
{
	const pid_t pid = (pid_t)handler->pid;
	struct uprobe *uprobe;
	int error;

	/* A `pid` of 0 means that the process is outside the daemon's PID namespace. */
	if (!pid)
		return;
	uprobe = uprobe_new(get_uprobes(self), pid, 0);
	error = uprobe ? probed_function_at(self, pid, handler->address, on_address_resolved,
					    uprobe)
		       : -errno;
	if (uprobe && error)
		uprobe_free(get_uprobes(self), uprobe);
	warn_once(self, pid, error);
}

static void on_symbol_resolved(struct probed_instance *self, const struct probed_function *function,
			       void *uprobe)
{
	get_uprobes(self)->named_error = attach_or_free(self, uprobe, function);
}

/* Returns the colon in a `handler` of the form PATH:SYMBOL, or NULL for any other form. */
static const char *find_path_end(const char *handler)
{
	const char *const colon = handler[0] == '/' ? strchr(strrchr(handler, '/'), ':') : NULL;

	return colon && colon[1] ? colon : NULL;
}

static int attach_named_handler(struct probed_instance *self, const char *handler, uint32_t bit)
{
	const struct probed_filter filter = probed_filter(self);
	struct uprobes *const uprobes = get_uprobes(self);
	struct uprobe *const uprobe = uprobe_new(
		uprobes, filter.pid && !filter.children ? filter.pid : EVERY_PROCESS, bit);
	struct probed_text path = { 0 };
	int error;

	/* The core has already logged a missing process. */
	if (!uprobe)
		return errno == ESRCH ? 0 : -errno;
	probed_text_bytes(&path, handler, find_path_end(handler) - handler);
	uprobes->named_error = -ETIMEDOUT;
	error = probed_function_named(self, path.data, find_path_end(handler) + 1,
				      on_symbol_resolved, uprobe);
	probed_text_free(&path);
	probed_functions_flush();
	return error ?: uprobes->named_error;
}

int uprobes_check(struct probed_instance *self)
{
	const struct signal_latency *const state = probed_state(self);
	const struct probed_filter filter = probed_filter(self);

	if (state->handlers && !filter.pid && !filter.comm && !filter.cgroup)
		return probed_fail(self, -EINVAL, "handlers needs a pid, comm or cgroup filter");
	if (state->named_handlers && !state->handlers)
		return probed_fail(self, -EINVAL, "handler needs handlers = true");
	for (size_t i = 0; state->named_handlers && state->named_handlers[i]; i++) {
		if (i == NAMED_HANDLERS)
			return probed_fail(self, -E2BIG, "handler takes at most %d functions",
					   NAMED_HANDLERS);
		if (!find_path_end(state->named_handlers[i]))
			return probed_fail(
				self, -EINVAL,
				"handler \"%s\" is not of the form /path/to/binary:symbol",
				state->named_handlers[i]);
	}
	return 0;
}

int uprobes_open(struct probed_instance *self)
{
	struct signal_latency *const state = probed_state(self);
	struct uprobes *const uprobes = probed_allocate(1, sizeof(*uprobes));
	struct bpf_map *const handlers = probed_find_map(self, "uprobe_requests");

	state->uprobes = uprobes;
	uprobes->exits = epoll_create1(EPOLL_CLOEXEC);
	if (uprobes->exits >= 0)
		uprobes->watch = probed_watch(self, uprobes->exits, PROBED_READABLE,
					      on_process_exit, uprobes);
	if (!uprobes->watch)
		return probed_fail(self, -errno, "cannot watch processes: %s", strerror(errno));
	if (!handlers || !probed_find_program(self, "signal_enter"))
		return -ENOENT;
	return bpf_map__set_max_entries(handlers, MAX_UPROBE_REQUESTS);
}

int uprobes_start(struct probed_instance *self)
{
	const char *const *named = ((struct signal_latency *)probed_state(self))->named_handlers;

	for (size_t i = 0; named && named[i]; i++) {
		const int error = attach_named_handler(self, named[i], 1U << i);

		if (error)
			return probed_fail(self, error, "cannot probe the handler %s: %s", named[i],
					   describe_error(error));
	}
	return 0;
}

void uprobes_close(struct uprobes *uprobes)
{
	if (!uprobes)
		return;
	while (uprobes->all)
		uprobe_free(uprobes, uprobes->all);
	join_removers(uprobes, pthread_join);
	while (uprobes->name_count)
		free(uprobes->names[--uprobes->name_count]);
	probed_cancel(uprobes->watch);
	if (uprobes->exits >= 0)
		close(uprobes->exits);
	free(uprobes);
}
