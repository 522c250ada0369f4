// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/probe.h"

#include "base/clock.h"
#include "base/main_loop.h"
#include "base/memory.h"
#include "base/privilege.h"
#include "plugin/loop.h"
#include "probe_runtime/labels.h"
#include "probe_runtime/ring.h"
#include "probe_runtime/scan.h"
#include "probe_runtime/settings.h"
#include "probe_runtime/stacks.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <probed/stacks.h>
#include <sys/syscall.h>

#define PROBE_GRACE_NS (2 * PROBED_MS)

static const char *const loss_reasons[] = {
	[PROBED_LOST_UNMATCHED] = "unmatched",
	[PROBED_LOST_MAP_FULL] = "map_full",
	[PROBED_LOST_RING_FULL] = "ring_full",
	[PROBED_LOST_MAX_EVENTS] = "max_events",
	[PROBED_LOST_NO_TIMESTAMP] = "no_timestamp",
	[PROBED_LOST_CLOCK] = "clock",
	[PROBED_LOST_RELOAD] = "reload",
};

static void set_phase(struct probe *probe, enum probed_phase phase)
{
	if (probe->shared)
		__atomic_store_n(&probe->shared->phase, phase, __ATOMIC_SEQ_CST);
}

static int mmap_shared_memory(struct probe *probe)
{
	struct object *const object = &probe->object;
	bool uses_ring = settings_needs_ring(probe->instance);
	int error;

	probe->shared = object_mmap(object, ".data.probed");
	error = probe->shared ? arrays_mmap(&probe->arrays, object) : -errno;
	if (probe->instance->common.slower_than)
		probe_map_timers(probe);
	probe->cgroups.map_fd = bpf_map__fd(object_find_map(object, "probed_cgroups"));
	probe->cgroups.shared = probe->shared;
	for (uint32_t i = 0; !error && i < probe->metric_count; i++) {
		if (probe->tables[i]) {
			error = table_prepare(probe->tables[i]);
			uses_ring |= table_is_dynamic(probe->tables[i]);
		}
	}
	return !error && uses_ring ? ring_open(probe) : error;
}

/* The next four functions run on a worker thread. */

static int open_object(void *context)
{
	struct probe *const probe = context;

	return object_open(&probe->object, probe->instance);
}

static int load_object(void *context)
{
	struct probe *const probe = context;

	return object_load(&probe->object, probe->instance);
}

static int attach_object(void *context)
{
	struct probe *const probe = context;

	return object_attach(&probe->object, probe->instance);
}

static int close_object(void *object)
{
	object_close(object);
	return 0;
}

static int load_and_attach(struct probe *probe, struct event_base *loop,
			   const struct probe *predecessor)
{
	struct probed_instance *const instance = probe->instance;
	int error;

	if (!instance->plugin->bpf)
		return instance_open(instance, loop);
	error = main_loop_offload(open_object, probe)
		?: settings_apply(probe, predecessor)
		?: stacks_open(probe, loop)
		?: instance_open(instance, loop)
		?: probe->lookup_error
		?: main_loop_offload(load_object, probe)
		?: mmap_shared_memory(probe)
		?: main_loop_offload(attach_object, probe);
	if (!error) {
		set_phase(probe, PROBED_WAITING);
		probe->attached_at = probed_now();
	}
	return error;
}

int probe_open(struct probed_instance *instance, struct event_base *loop, struct store *store,
	       const struct probe *predecessor, struct probe **opened)
{
	PRIVILEGED;
	struct probe *const probe = allocate(1, sizeof(*probe));
	int error;

	*probe = (struct probe){ .instance = instance, .store = store };
	while (instance->plugin->metrics[probe->metric_count].name)
		probe->metric_count++;
	instance->probe = probe;
	error = load_and_attach(probe, loop, predecessor);
	probe->state = PROBE_ATTACHED;
	if (!error && instance->plugin->start)
		error = CALL_HOOK(instance, start);
	error = probe->lookup_error ?: error;
	if (error)
		probe_free(probe);
	else
		*opened = probe;
	return error;
}

/*
 * membarrier() waits for every program that runs with preemption disabled, even on a stalled
 * virtual CPU. The sleep covers preemptible programs, and nohz_full kernels, which reject
 * membarrier().
 */
void probe_await_programs(void)
{
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
	sleep_ns(PROBE_GRACE_NS);
}

void probe_begin_handover(struct probe *predecessor, struct probe *successor)
{
	set_phase(successor, PROBED_TAKING_OVER);
	set_phase(predecessor, PROBED_HANDING_OVER);
}

void probe_start(struct probe *probe)
{
	PRIVILEGED;

	probe->state = PROBE_RUNNING;
	loop_start_watches(probe->instance);
	set_phase(probe, PROBED_COUNTING);
	if (probe->instance->plugin->activate)
		CALL_HOOK(probe->instance, activate);
}

void probe_stop(struct probe *probe)
{
	set_phase(probe, PROBED_OFF);
	if (TAKE(probe->state, PROBE_STOPPED) != PROBE_STOPPED)
		probe->stopped_at = probed_now();
}

static void drain_tables(struct probe *probe)
{
	const uint64_t now = probed_now();

	for (uint32_t i = 0; i < probe->metric_count; i++) {
		if (!probe->tables[i])
			continue;
		if (!probe->instance->plugin->metrics[i].scan)
			table_drain(probe->tables[i], now);
		table_retire_idle(probe->tables[i], now);
	}
}

static void on_replenish_timer(struct probed_instance *instance, void *context)
{
	probe_replenish_tables(instance->probe);
}

void probe_replenish_tables(struct probe *probe)
{
	PRIVILEGED;
	bool is_pending = false;

	for (uint32_t i = 0; !probe->stopped_at && i < probe->metric_count; i++)
		if (probe->tables[i])
			is_pending |= table_replenish(probe->tables[i], probed_now());
	if (!is_pending)
		probed_cancel(TAKE(probe->replenish_timer, NULL));
	else if (!probe->replenish_timer)
		probe->replenish_timer = probed_every(probe->instance, TABLE_REPLENISH_PERIOD_NS,
						      on_replenish_timer, NULL);
}

void probe_run_maintenance(struct probe *probe)
{
	PRIVILEGED;

	scan_update_gauges(probe);
	drain_tables(probe);
	probe_replenish_tables(probe);
	if (probe->shared && settings_needs_cgroups(probe->instance))
		cgroups_evict_paths(&probe->cgroups);
}

static uint64_t take_overflow_count(struct probed_shared *shared)
{
	uint64_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shared->overflows); i++)
		count += __atomic_exchange_n(&shared->overflows[i].value, 0, __ATOMIC_RELAXED);
	return count;
}

static void collect_skips(struct probe *probe)
{
	const struct probed_metric *const metrics = probe->instance->plugin->metrics;
	const uint64_t count = object_take_misses(&probe->object);

	probed_lose(probe->instance, "recursion", count);
	for (uint32_t i = 0; count && i < probe->metric_count; i++)
		if (metrics[i].flags & PROBED_METRIC_BIASED_BY_SKIPS)
			store_add_skipped(probe->store, probe->instance->name, metrics[i].name,
					  count);
}

/* Zero counts are recorded too, so that each `lost` series exists before its first increment. */
void probe_collect_losses(struct probe *probe)
{
	PRIVILEGED;

	if (!probe->shared)
		return;
	for (size_t reason = 0; reason < ARRAY_SIZE(loss_reasons); reason++)
		probed_lose(probe->instance, loss_reasons[reason],
			    __atomic_exchange_n(&probe->shared->lost[reason], 0, __ATOMIC_RELAXED));
	probed_lose(probe->instance, OVERFLOW_REASON, take_overflow_count(probe->shared));
	collect_skips(probe);
}

struct probed_timer_slot *probe_map_timers(struct probe *probe)
{
	if (!probe->timers && probe->timer_count)
		probe->timers = object_mmap(&probe->object, "probed_timers");
	return probe->timers;
}

void probe_collect(struct probe *probe)
{
	PRIVILEGED;

	probed_stacks_flush(probe->instance);
	if (probe->instance->plugin->collect)
		CALL_HOOK(probe->instance, collect);
	for (uint32_t i = 0; i < probe->metric_count; i++)
		stack_table_flush(&probe->stacks[i], probe->store);
	probe_run_maintenance(probe);
	emit_retire_idle(probe);
	if (!probe->shared)
		return;
	for (uint32_t i = 0; i < probe->metric_count; i++)
		if (probe->tables[i])
			table_end_interval(probe->tables[i]);
	probe_collect_losses(probe);
}

/*
 * Neither probe can time an operation that began before `successor` was attached and is still in
 * progress.
 */
static void count_running_timers_as_lost(struct probe *probe, const struct probe *successor)
{
	struct probed_timer_slot *const timers = probe_map_timers(probe);
	uint64_t running = 0;

	for (uint32_t i = 0; timers && i < probe->timer_count; i++) {
		const uint64_t start =
			__atomic_exchange_n(&timers[i].timer.start, 0, __ATOMIC_RELAXED);

		running += start > PROBED_TIMER_SKIPPED && start < successor->attached_at;
	}
	probed_lose(probe->instance, loss_reasons[PROBED_LOST_RELOAD], running);
}

void probe_finish(struct probe *probe, const struct probe *successor)
{
	PRIVILEGED;

	probe->state = PROBE_FINISHING;
	ring_finish(probe);
	probe_collect(probe);
	/* The `collect` hook may have stopped some timers, so count the running timers after it. */
	if (successor)
		count_running_timers_as_lost(probe, successor);
	/* The programs have counted the timers that stopped during that scan. */
	probe_collect_losses(probe);
	stacks_finish(probe);
	probe->instance->lifecycle = INSTANCE_STOPPED;
}

void probe_free(struct probe *probe)
{
	PRIVILEGED;

	if (!probe)
		return;
	instance_close(probe->instance);
	stacks_close(probe);
	ring_close(probe);
	cgroups_free(&probe->cgroups);
	for (uint32_t i = 0; i < probe->metric_count; i++) {
		table_free(probe->tables[i]);
		series_ref_set_free(&probe->emitted[i]);
		series_ref_set_free(&probe->emitted_overflow[i]);
		stack_table_free(&probe->stacks[i]);
	}
	/* After the tables, which read their bitmaps. */
	arrays_free(&probe->arrays);
	if (probe->object.bpf)
		main_loop_offload(close_object, &probe->object);
	series_ref_set_free(&probe->losses);
	series_ref_set_free(&probe->overhead.series);
	probe->instance->probe = NULL;
	if (probe->state >= PROBE_RUNNING)
		instance_free(probe->instance);
	free(probe);
}

struct probed_filter probed_filter(const struct probed_instance *self)
{
	const struct common_options *const common = &self->common;

	return (struct probed_filter){ (int)common->pid, common->children, common->comm,
				       common->cgroup };
}

bool probed_needs_owners(const struct probed_instance *self)
{
	const struct common_options *const common = &self->common;

	return common->pid || common->comm || common->cgroup || common->by & ~PROBED_BY_CPU;
}

bool probed_has_event_stacks(const struct probed_instance *self)
{
	return self->common.stacks;
}

bool probed_is_ending(const struct probed_instance *self)
{
	return self->probe && self->probe->state == PROBE_FINISHING;
}

uint64_t probed_stopped_at(const struct probed_instance *self)
{
	return self->probe ? self->probe->stopped_at : 0;
}

struct bpf_object *probed_bpf(struct probed_instance *self)
{
	return self->probe ? self->probe->object.bpf : NULL;
}
