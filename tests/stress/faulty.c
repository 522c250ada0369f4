// SPDX-License-Identifier: BSD-2-Clause
/* A probe, or with SINK a sink, that crashes, exits or hangs in the hook that its options name. */
#include <probed/plugin.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum action {
	CRASH,
	OVERFLOW_STACK,
	ABORT,
	EXIT,
	HANG,
};

struct faulty {
	const char *hook;
	unsigned int action;
};

/* NOLINTNEXTLINE(misc-no-recursion): the overflow is the purpose. */
static int overflow_stack(volatile const char *outer)
{
	volatile char frame[1024] = { *outer };

	return *outer ? 0 : overflow_stack(frame) + frame[1];
}

static _Noreturn void hang_forever(void)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;)
		pause();
}

static void inject_fault(struct probed_instance *self, const char *hook)
{
	const struct faulty *const faulty = probed_state(self);

	if (strcmp(faulty->hook, hook) != 0)
		return;
	probed_log(self, PROBED_INFO, "injecting the fault");
	if (faulty->action == CRASH)
		*(volatile char *)"read-only" = 0;
	if (faulty->action == OVERFLOW_STACK)
		overflow_stack("");
	if (faulty->action == ABORT)
		abort();
	if (faulty->action == EXIT)
		exit(EXIT_SUCCESS);
	hang_forever();
}

static void on_timer(struct probed_instance *self, void *context)
{
	inject_fault(self, "watch");
}

static void *run_thread(void *self)
{
	inject_fault(self, "thread");
	return NULL;
}

static int faulty_check(struct probed_instance *self)
{
	inject_fault(self, "check");
	return 0;
}

static int faulty_open(struct probed_instance *self)
{
	pthread_t thread;

	inject_fault(self, "open");
	probed_every(self, PROBED_MS, on_timer, NULL);
	return -(pthread_create(&thread, NULL, run_thread, self) ?: pthread_join(thread, NULL));
}

static void faulty_close(struct probed_instance *self)
{
	inject_fault(self, "close");
}

static const struct probed_option options[] = {
	{ "hook", "Where the fault happens.", PROBED_OPTION_STRING, .fallback = "none",
	  .field = PROBED_FIELD(struct faulty, hook) },
	{ "action", "The fault.", PROBED_OPTION_CHOICE,
	  .choices = PROBED_NAMES("crash", "overflow", "abort", "exit", "hang"),
	  .field = PROBED_FIELD(struct faulty, action) },
	{ 0 },
};

#define COMMON_FIELDS                                                                   \
	.state_size = sizeof(struct faulty), .options = options, .check = faulty_check, \
	.open = faulty_open, .close = faulty_close

#ifdef SINK
static ssize_t faulty_write(struct probed_instance *self, const struct probed_batch *batch)
{
	inject_fault(self, "write");
	return (ssize_t)batch->count;
}

static void faulty_finish(struct probed_instance *self)
{
	inject_fault(self, "finish");
}

PROBED_SINK("faulty_sink", COMMON_FIELDS, .write = faulty_write, .finish = faulty_finish);
#else
static int faulty_start(struct probed_instance *self)
{
	inject_fault(self, "start");
	return 0;
}

static void faulty_collect(struct probed_instance *self)
{
	inject_fault(self, "collect");
}

PROBED_PLUGIN(PROBED_KIND_PROBE, "faulty_probe", COMMON_FIELDS, .start = faulty_start,
	      .collect = faulty_collect);
#endif
