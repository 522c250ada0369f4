// SPDX-License-Identifier: BSD-2-Clause
/* One perf event per online CPU, reopened after CPU hotplug. */
#include "base/memory.h"
#include "base/perf_event.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <probed/stacks.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

struct probed_cpu_events {
	struct perf_event_attr attributes;
	probed_cpu_event_setup *setup;
	void *context;
	int count;
	int fds[]; /* indexed by CPU; -1 for an offline CPU */
};

struct probed_cpu_events *probed_cpu_events_new(const struct perf_event_attr *attributes,
						probed_cpu_event_setup *setup, void *context)
{
	const int count = get_nprocs_conf();
	struct probed_cpu_events *const events = allocate(1, sizeof(*events) + count * sizeof(int));

	*events = (struct probed_cpu_events){ .setup = setup, .context = context, .count = count };
	memcpy(&events->attributes, attributes,
	       attributes->size < sizeof(*attributes) ? attributes->size : sizeof(*attributes));
	events->attributes.size = sizeof(*attributes);
	events->attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	for (int cpu = 0; cpu < count; cpu++)
		events->fds[cpu] = -1;
	return events;
}

int probed_cpu_events_mend(struct probed_cpu_events *events)
{
	int opened = 0;

	for (int cpu = 0; cpu < events->count; cpu++) {
		AUTO_CLOSE int fd = -1;
		int error;

		if (perf_event_is_running(events->fds[cpu]))
			continue;
		close_pointee(&events->fds[cpu]);
		events->fds[cpu] = -1;
		fd = (int)syscall(SYS_perf_event_open, &events->attributes, -1, cpu, -1,
				  PERF_FLAG_FD_CLOEXEC);
		if (fd < 0 && errno == ENODEV)
			continue;
		error = fd < 0 ? -errno : events->setup(events->context, cpu, fd);
		if (error)
			return error;
		events->fds[cpu] = TAKE(fd, -1);
		opened++;
	}
	return opened;
}

void probed_cpu_events_free(struct probed_cpu_events *events)
{
	for (int cpu = 0; events && cpu < events->count; cpu++)
		close_pointee(&events->fds[cpu]);
	free(events);
}

const char *probed_cpu_events_error(int error)
{
	if (error == -EACCES)
		return "perf events need CAP_PERFMON, or CAP_SYS_ADMIN if kernel.perf_event_paranoid is 3";
	if (error == -EPERM)
		return "perf events need CAP_PERFMON, and their buffers may need CAP_IPC_LOCK";
	return strerror(-error);
}
