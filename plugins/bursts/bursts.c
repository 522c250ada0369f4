// SPDX-License-Identifier: BSD-2-Clause
#include "bursts/layout.h"
#include "metrics.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <probed/stacks.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

/* Not round, so that it does not keep step with the program's own timers. */
#define TICKS_PER_SECOND 199

struct bursts {
	struct probed_syscall_set idle, busy;
	const char *const *background;
	struct probed_cpu_events *ticks, *faults;
};

static const struct {
	uint8_t traits;
	const char *const *syscalls;
} known_syscalls[] = {
	{ AWAITS_WORK, PROBED_NAMES("epoll_wait", "epoll_pwait", "epoll_pwait2", "accept",
				    "accept4", "pause", "rt_sigsuspend", "rt_sigtimedwait") },
	{ AWAITS_WORK | MAY_AWAIT_REPLY,
	  PROBED_NAMES("poll", "ppoll", "select", "_newselect", "pselect6", "io_uring_enter") },
	{ TAKES_FD | SYNCS, PROBED_NAMES("fsync", "fdatasync", "sync_file_range", "syncfs") },
	{ SYNCS, PROBED_NAMES("sync", "msync") },
	{ TAKES_FD | HOLDS_UP,
	  PROBED_NAMES("write", "writev", "pwrite64", "pwritev", "pwritev2", "sendto", "sendmsg",
		       "sendmmsg", "connect", "fallocate", "ftruncate") },
	{ HOLDS_UP, PROBED_NAMES("sendfile", "copy_file_range", "mq_timedsend", "msgsnd") },
	{ TAKES_FD, PROBED_NAMES("read", "readv", "pread64", "preadv", "preadv2", "readahead",
				 "getdents64", "fstat", "ioctl") },
	{ TAKES_FD | LOCKS_FILE, PROBED_NAMES("flock", "fcntl", "fcntl64") },
	{ IS_FUTEX, PROBED_NAMES("futex", "futex_time64") },
};

/* Made so that no request waits for them: the JVM's compilers and concurrent marking, and so on. */
static const char *const known_background[] = {
	"C1 CompilerThre",
	"C2 CompilerThre",
	"G1 Conc#",
	"G1 Refine#",
	"jemalloc_bg_thd",
	"bio_",
	NULL,
};

static uint8_t known_traits(const char *syscall)
{
	for (size_t i = 0; i < sizeof(known_syscalls) / sizeof(known_syscalls[0]); i++)
		for (const char *const *name = known_syscalls[i].syscalls; *name; name++)
			if (!strcmp(*name, syscall))
				return known_syscalls[i].traits;
	return 0;
}

static bool has(const struct probed_syscall_set *set, uint32_t word)
{
	return set->members[word / 64] >> word % 64 & 1;
}

static void describe_syscalls(const struct bursts *bursts, uint8_t *traits)
{
	struct probed_text name = { 0 };

	for (uint32_t word = 0; word < SYSCALL_WORDS; word++) {
		probed_text_truncate(&name, 0);
		probed_text_syscall(&name, word);
		traits[word] = known_traits(name.data);
		if (has(&bursts->idle, word))
			traits[word] |= CHOSEN_IDLE;
		if (has(&bursts->busy, word))
			traits[word] = (traits[word] & ~AWAITS_WORK) | HOLDS_UP;
	}
	probed_text_free(&name);
}

static void describe_threads(const char *const *names, struct prefix *prefix)
{
	for (; *names; names++, prefix++) {
		const size_t length = strnlen(*names, PROBED_COMM_SIZE - 1);

		memcpy(prefix->name, *names, length);
		memset(prefix->mask, 0xff, length);
	}
}

static int set_rules(struct probed_instance *self)
{
	const struct bursts *const bursts = probed_state(self);
	struct bpf_map *const map = probed_find_map(self, ".rodata.rules");
	struct rules rules = { 0 };

	describe_syscalls(bursts, rules.traits);
	describe_threads(bursts->background ?: known_background, rules.background);
	return map ? bpf_map__set_initial_value(map, &rules, sizeof(rules)) : -ENOENT;
}

static int bursts_check(struct probed_instance *self)
{
	const struct bursts *const bursts = probed_state(self);

	for (uint32_t word = 0; word < SYSCALL_WORDS; word++)
		if (has(&bursts->idle, word) && has(&bursts->busy, word))
			return probed_fail(self, -EINVAL, "a syscall cannot be both idle and busy");
	for (size_t i = 0; bursts->background && bursts->background[i]; i++)
		if (i == BACKGROUND_NAMES)
			return probed_fail(self, -EINVAL, "background takes at most %d names",
					   BACKGROUND_NAMES);
	return 0;
}

static int bursts_open(struct probed_instance *self)
{
	if (!probed_find_program(self, "on_tick") || !probed_find_program(self, "on_major_fault"))
		return -ENOENT;
	return set_rules(self);
}

static int attach_program(void *context, int cpu, int fd)
{
	return ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(context)) == 0 ? 0 : -errno;
}

static struct probed_cpu_events *software_events(struct bpf_program *handler, uint64_t event,
						 uint64_t period)
{
	const struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = event,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_ADDR,
	};

	return probed_cpu_events_new(&attributes, attach_program, handler);
}

static int mend_events(const struct bursts *bursts)
{
	const int result = probed_cpu_events_mend(bursts->ticks);

	return result < 0 ? result : probed_cpu_events_mend(bursts->faults);
}

static void follow_cpus(struct probed_instance *self, void *context)
{
	if (mend_events(context) < 0)
		probed_lose(self, "cpu_unsampled", 1);
}

static void scan_threads(struct probed_instance *self, bool first)
{
	probed_scan(self, "on_scan", "scan", &(struct scan){ first, probed_stopped_at(self) });
}

static void bursts_activate(struct probed_instance *self)
{
	scan_threads(self, true);
}

static int bursts_start(struct probed_instance *self)
{
	struct bursts *const bursts = probed_state(self);
	int result;

	bursts->ticks = software_events(probed_find_program(self, "on_tick"),
					PERF_COUNT_SW_CPU_CLOCK, PROBED_SECOND / TICKS_PER_SECOND);
	bursts->faults = software_events(probed_find_program(self, "on_major_fault"),
					 PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1);
	result = mend_events(bursts);
	if (result < 0)
		return probed_fail(self, result, "cannot sample: %s",
				   probed_cpu_events_error(result));
	probed_every(self, PROBED_SECOND, follow_cpus, bursts);
	return 0;
}

static void bursts_collect(struct probed_instance *self)
{
	scan_threads(self, false);
	probed_stacks_flush(self);
}

static void bursts_close(struct probed_instance *self)
{
	const struct bursts *const bursts = probed_state(self);

	probed_cpu_events_free(bursts->ticks);
	probed_cpu_events_free(bursts->faults);
}

static const struct probed_option options[] = {
	{
		.name = "idle",
		.help = "Syscalls in which any wait is idle, and so ends a burst.",
		.type = PROBED_OPTION_SYSCALLS,
		.field = PROBED_FIELD(struct bursts, idle),
	},
	{
		.name = "busy",
		.help = "Syscalls in which any wait holds work up, and so is part of a burst.",
		.type = PROBED_OPTION_SYSCALLS,
		.field = PROBED_FIELD(struct bursts, busy),
	},
	{
		.name = "background",
		.help = "How the names of threads begin that no request waits for, in place of the well-known ones.",
		.type = PROBED_OPTION_STRINGS,
		.field = PROBED_FIELD(struct bursts, background),
	},
	{ 0 },
};

PROBED_PROBE("bursts",
	     .summary = "Where each thread's time goes between one idle wait and the next",
	     .flags = PROBED_PER_TASK | PROBED_TAKES_STACKS, .state_size = sizeof(struct bursts),
	     .options = options, .metrics = burst_metrics, .check = bursts_check,
	     .open = bursts_open, .start = bursts_start, .activate = bursts_activate,
	     .collect = bursts_collect, .close = bursts_close);
