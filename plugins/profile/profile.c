// SPDX-License-Identifier: BSD-2-Clause
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <probed/stacks.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALIBRATION_NS (2 * PROBED_MS)

struct profile {
	uint64_t frequency;
	int program;
	struct probed_cpu_events *events;
	int error; /* the last error, so that it is logged only once */
};

/*
 * Returns the rate of reference cycles, or 0 if the CPU has no such counter. A hardware counter
 * also samples code that runs with interrupts disabled, and reference cycles have a constant rate,
 * so each sample represents the same time.
 */
static double measure_cycles_per_ns(const struct perf_event_attr *counter)
{
	const int fd = (int)syscall(SYS_perf_event_open, counter, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	const uint64_t end = probed_now() + CALIBRATION_NS;
	struct {
		uint64_t cycles, ns;
	} counted = { 0 };

	if (fd < 0)
		return 0;
	while (probed_now() < end)
		;
	if (read(fd, &counted, sizeof(counted)) != sizeof(counted))
		counted.ns = 0;
	close(fd);
	return counted.ns ? (double)counted.cycles / (double)counted.ns : 0;
}

static int attach_program(void *context, int cpu, int fd)
{
	const struct profile *const profile = context;

	return ioctl(fd, PERF_EVENT_IOC_SET_BPF, profile->program) == 0 ? 0 : -errno;
}

static int start_sampling(struct profile *profile, const struct perf_event_attr *event)
{
	probed_cpu_events_free(profile->events);
	profile->events = probed_cpu_events_new(event, attach_program, profile);
	return probed_cpu_events_mend(profile->events);
}

static void sample_new_cpus(struct probed_instance *self, void *context)
{
	struct profile *const profile = context;
	const int result = probed_cpu_events_mend(profile->events);

	if (result < 0 && result != profile->error)
		probed_log(self, PROBED_WARNING, "cannot sample a CPU that came online: %s",
			   probed_cpu_events_error(result));
	profile->error = result;
}

static int profile_start(struct probed_instance *self)
{
	struct profile *const profile = probed_state(self);
	const uint64_t period_ns = PROBED_SECOND / profile->frequency;
	const struct perf_event_attr timer = {
		.size = sizeof(timer),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_ns,
	};
	struct perf_event_attr counter = {
		.size = sizeof(counter),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_REF_CPU_CYCLES,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
		.pinned = true, /* sharing a counter would skip samples */
	};
	const struct bpf_program *const program = probed_find_program(self, "on_sample");
	int result;

	if (!program)
		return -ENOENT;
	profile->program = bpf_program__fd(program);
	counter.sample_period = (uint64_t)(measure_cycles_per_ns(&counter) * (double)period_ns);
	result = counter.sample_period ? start_sampling(profile, &counter) : -ENOENT;
	if (result < 0)
		result = start_sampling(profile, &timer);
	if (result < 0)
		return probed_fail(self, result, "cannot sample: %s",
				   probed_cpu_events_error(result));
	probed_every(self, PROBED_SECOND, sample_new_cpus, profile);
	return 0;
}

static void profile_close(struct probed_instance *self)
{
	probed_cpu_events_free(((struct profile *)probed_state(self))->events);
}

static const struct probed_option options[] = {
	{
		.name = "frequency",
		.help = "Samples a second on each busy CPU.",
		.type = PROBED_OPTION_NUMBER,
		.fallback = "49",
		.min = 1,
		.max = 10000,
		.field = PROBED_FIELD(struct profile, frequency),
		.constant = "frequency",
	},
	{ 0 },
};

static const struct probed_metric metrics[] = {
	{
		.name = "cpu_stacks",
		.help = "Time on a CPU, by the stack that ran.",
		.type = PROBED_STACK,
		.unit = "ns",
	},
	{ 0 },
};

PROBED_PROBE("profile", .summary = "Where threads spend their CPU time, by sampling whole stacks",
	     .flags = PROBED_PER_TASK | PROBED_TAKES_STACKS, .state_size = sizeof(struct profile),
	     .options = options, .metrics = metrics, .start = profile_start,
	     .close = profile_close);
