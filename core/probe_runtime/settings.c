// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/settings.h"

#include "base/cgroup.h"
#include "base/memory.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define INITIAL_PID_NAMESPACE 0xeffffffcU

/* The timer table takes 2.5 MiB, and up to 80 MiB on machines with more CPUs or threads. */
#define MIN_TIMER_BITS 15
#define MAX_TIMER_BITS 20
#define TIMERS_PER_CPU 1024
#define MAX_TIMERS_BY_CPU_COUNT (1U << 18)

#define CHILDREN_WORDS (PROBED_MAX_PID / PROBED_TAGS_PER_WORD)

#define MIN_RING_SIZE (256U << 10)
#define MAX_RING_SIZE (16U << 20)

bool settings_needs_ring(const struct probed_instance *instance)
{
	const struct probed_metric *metric = instance->plugin->metrics;

	while (metric->name &&
	       (metric->type != PROBED_EVENT || metric->flags & PROBED_METRIC_EMITTED))
		metric++;
	return metric->name || instance->common.slower_than || instance->plugin->message;
}

static bool is_metric_enabled(const struct probed_instance *instance,
			      const struct probed_metric *metric)
{
	if (metric->scan && !instance->common.slower_than)
		return false;
	return !metric->when || values_find(&instance->plugin_values, metric->when)->flag;
}

bool settings_needs_cgroups(const struct probed_instance *instance)
{
	for (const struct probed_metric *metric = instance->plugin->metrics; metric->name; metric++)
		for (const struct probed_label_spec *label = metric->labels; label->name; label++)
			if (label->type == PROBED_LABEL_CGROUP &&
			    is_metric_enabled(instance, metric))
				return true;
	return instance->common.cgroup || instance->common.by & PROBED_BY_CGROUP;
}

static int set_filters(struct probed_settings *settings, const struct probed_instance *instance)
{
	const struct common_options *const common = &instance->common;
	struct stat namespace;

	settings->filtered = common->pid || common->comm || common->cgroup;
	settings->pid = common->pid;
	settings->children = common->children;
	if (!stat("/proc/self/ns/pid", &namespace) && namespace.st_ino != INITIAL_PID_NAMESPACE)
		settings->pid_namespace = namespace.st_ino;
	if (common->comm) {
		const size_t length = strnlen(common->comm, PROBED_COMM_SIZE - 1);

		memcpy(settings->comm, common->comm, length);
		memset(settings->comm_mask, 0xff, length + 1);
	}
	settings->has_cgroup_filter = common->cgroup != NULL;
	return cgroup_get_root_ids(settings->cgroup_roots)
		       ?: common->cgroup ? cgroup_path_parse(common->cgroup, &settings->cgroup)
					 : 0;
}

/* Without a warning, a filter that matches nothing is indistinguishable from an idle machine. */
static void warn_of_absent_targets(const struct probed_settings *settings,
				   const struct probed_instance *instance)
{
	if (settings->cgroup.length && !cgroup_path_exists(&settings->cgroup))
		probed_log(instance, PROBED_WARNING, "there is no cgroup %s yet",
			   instance->common.cgroup);
	/* With signal 0, tgkill() only checks that `pid` is a thread-group leader. */
	if (settings->pid && tgkill((pid_t)settings->pid, (pid_t)settings->pid, 0) &&
	    errno == ESRCH)
		probed_log(instance, PROBED_WARNING, "there is no process %u", settings->pid);
}

static void create_tables(struct probe *probe, struct probed_settings *settings)
{
	const struct probed_instance *const instance = probe->instance;

	arrays_init(&probe->arrays);
	for (uint32_t i = 0; instance->plugin->metrics[i].name; i++) {
		const struct probed_metric *const metric = &instance->plugin->metrics[i];

		if (!is_metric_enabled(instance, metric)) {
			settings->metrics[i].rows = PROBED_ROWS_OFF;
			continue;
		}
		if (metric->type == PROBED_EVENT || metric->flags & PROBED_METRIC_EMITTED)
			continue;
		probe->tables[i] = table_new(probe, i, settings);
		if (metric_has_outliers(metric) || metric->scan)
			settings->metrics[i].slower_than = instance->common.slower_than;
	}
	settings->has_segments = arrays_have_segments(&probe->arrays);
}

/* Returns the number of threads on the host, or 0 if /proc/loadavg cannot be read. */
static uint64_t count_threads(void)
{
	FILE *const file = fopen("/proc/loadavg", "re");
	char line[128];
	const char *const slash =
		file && fgets(line, sizeof(line), file) ? strchr(line, '/') : NULL;

	if (file)
		fclose(file);
	return slash ? strtoull(slash + 1, NULL, 10) : 0;
}

/* The table cannot grow, so it is sized for twice the threads that exist when the probe loads. */
static uint32_t choose_timer_bits(void)
{
	const uint64_t by_cpu_count =
		MIN((uint64_t)libbpf_num_possible_cpus() * TIMERS_PER_CPU, MAX_TIMERS_BY_CPU_COUNT);
	const uint64_t capacity = MAX(by_cpu_count, 2 * count_threads());
	uint32_t bits = MIN_TIMER_BITS;

	while (bits < MAX_TIMER_BITS && (1U << bits) < capacity)
		bits++;
	return bits;
}

/* The ring holds one second of events at `max_events`. */
static uint32_t compute_ring_size(const struct probed_instance *instance)
{
	uint32_t size = MIN_RING_SIZE;

	if (!settings_needs_ring(instance))
		return getpagesize();
	while (size < MAX_RING_SIZE &&
	       size < instance->common.max_events * (sizeof(struct probed_event) + 8))
		size *= 2;
	return size;
}

static int resize_map(const struct probe *probe, const char *map, uint64_t entries)
{
	return entries > UINT32_MAX
		       ? -E2BIG
		       : bpf_map__set_max_entries(object_find_map(&probe->object, map), entries);
}

static int size_maps(struct probe *probe, struct probed_settings *settings)
{
	const struct probed_instance *const instance = probe->instance;

	if (instance->plugin->flags & PROBED_TIMES_TASKS) {
		const uint32_t bits = choose_timer_bits();

		settings->timer_shift = 64 - bits;
		probe->timer_count = PROBED_TABLE_SLOTS(bits);
	}
	return arrays_size_maps(&probe->arrays, &probe->object)
		?: resize_map(probe, "probed_timers", probe->timer_count ?: 1)
		?: resize_map(probe, "probed_ring", compute_ring_size(instance))
		?: resize_map(probe, "probed_children", instance->common.children ? CHILDREN_WORDS : 1)
		?: resize_map(probe, "probed_cgroups", settings_needs_cgroups(instance) ? CGROUPS_CAPACITY : 1);
}

int settings_size_maps(struct probe *probe)
{
	AUTO_FREE struct probed_settings *settings = allocate(1, sizeof(*settings));

	create_tables(probe, settings);
	return size_maps(probe, settings);
}

static int share_map(const struct probe *probe, const struct probe *predecessor, const char *name)
{
	return bpf_map__reuse_fd(object_find_map(&probe->object, name),
				 bpf_map__fd(object_find_map(&predecessor->object, name)));
}

static int inherit_maps(struct probe *probe, const struct probe *predecessor)
{
	const struct common_options *const old = &predecessor->instance->common;
	const struct common_options *const new = &probe->instance->common;

	probe->generation = predecessor->generation + 1;
	if (old->children && new->children && old->pid == new->pid) {
		const int error = share_map(probe, predecessor, "probed_children");

		if (error)
			return error;
	}
	return share_map(probe, predecessor, "probed_active_generation");
}

int settings_apply(struct probe *probe, const struct probe *predecessor)
{
	struct probed_instance *const instance = probe->instance;
	AUTO_FREE struct probed_settings *settings = allocate(1, sizeof(*settings));
	int error;

	settings->layout = PROBED_LAYOUT;
	settings->by = instance->common.by;
	settings->max_events = instance->common.max_events;
	settings->scale = *histogram_get_scale();
	error = set_filters(settings, instance);
	if (error)
		return error;
	warn_of_absent_targets(settings, instance);
	create_tables(probe, settings);
	if (!instance->common.pid)
		probed_skip_program(instance, "probed_fork");
	if (!(instance->plugin->flags & PROBED_TIMES_TASKS))
		probed_skip_program(instance, "probed_free");
	for (const struct probed_metric *metric = instance->plugin->metrics; metric->name; metric++)
		if (metric->scan && !is_metric_enabled(instance, metric))
			probed_skip_program(instance, metric->scan);

	error = size_maps(probe, settings);
	if (!error && predecessor && predecessor->object.bpf)
		error = inherit_maps(probe, predecessor);
	settings->generation = probe->generation;
	return error
		       ?: bpf_map__set_initial_value(
				  object_find_map(&probe->object, ".rodata.probed"), settings,
				  sizeof(*settings));
}
