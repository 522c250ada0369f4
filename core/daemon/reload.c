// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/reload.h"

#include "base/main_loop.h"
#include "base/memory.h"

#include <errno.h>
#include <string.h>
#include <utlist.h>

/* A new sink waits this long for its predecessor, so that their output does not interleave. */
#define SINK_HANDOVER_NS (100 * PROBED_MS)

/* The probes and sinks to run after the reload. Each is already running or newly opened. */
struct plan {
	size_t probe_count, sink_count;
	struct probe *probes[CONFIG_MAX_INSTANCES];
	struct sink *sinks[CONFIG_MAX_INSTANCES];
	struct unsupported_probe *unsupported_probes;

	/* The probes that switch_probes() removed or replaced. */
	size_t retired_count;
	struct {
		struct probe *probe, *successor;
	} retired[CONFIG_MAX_INSTANCES];
};

static struct probe *find_probe(struct probe *const *probes, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(probes[i]->instance->name, name))
			return probes[i];
	return NULL;
}

static struct sink *find_sink(struct sink *const *sinks, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(sink_get_instance(sinks[i])->name, name))
			return sinks[i];
	return NULL;
}

/* -EOPNOTSUPP is reserved for a feature that the kernel lacks. */
static bool is_skippable(const struct probed_instance *instance, int error)
{
	return instance->common.optional && error == -EOPNOTSUPP;
}

static int add_unsupported_probe(struct plan *plan, struct probed_instance *instance, int error)
{
	struct unsupported_probe *const unsupported = allocate(1, sizeof(*unsupported));

	unsupported->name = copy_string(instance->name);
	unsupported->plugin = copy_string(instance->plugin->name);
	unsupported->reason = instance_take_failure(instance, error);
	LL_APPEND(plan->unsupported_probes, unsupported);
	probed_log(instance, PROBED_WARNING, "optional probe skipped: %s", unsupported->reason);
	return 0;
}

/*
 * Reporting continues until the switch, and must skip in-progress operations that began at or after
 * `attached_at`, which the successor reports. `attached_at` = 0 cancels the handover.
 */
static void set_successor_since(const struct probe *predecessor, uint64_t attached_at)
{
	if (predecessor && predecessor->shared)
		predecessor->shared->successor_since = attached_at;
}

static int plan_probe(struct plan *plan, struct pipeline *pipeline,
		      struct probed_instance *instance)
{
	struct probe *probe = find_probe(pipeline->probes, pipeline->probe_count, instance->name);

	if (!probe || !instance_is_equal(probe->instance, instance)) {
		const struct probe *const predecessor = probe;
		const int error =
			probe_open(instance, pipeline->loop, pipeline->store, predecessor, &probe);

		if (error)
			return is_skippable(instance, error)
				       ? add_unsupported_probe(plan, instance, error)
				       : error;
		set_successor_since(predecessor, probe->attached_at);
	}
	plan->probes[plan->probe_count++] = probe;
	return 0;
}

static int plan_sink(struct plan *plan, struct pipeline *pipeline, struct probed_instance *instance)
{
	struct sink *sink = find_sink(pipeline->sinks, pipeline->sink_count, instance->name);

	if (!sink || !instance_is_equal(sink_get_instance(sink), instance)) {
		const int error = sink_open(instance, &sink);

		if (error)
			return error;
	}
	plan->sinks[plan->sink_count++] = sink;
	return 0;
}

static void discard_plan(const struct plan *plan, const struct pipeline *pipeline)
{
	for (size_t i = 0; i < pipeline->probe_count; i++)
		set_successor_since(pipeline->probes[i], 0);
	for (size_t i = 0; i < plan->probe_count; i++)
		if (plan->probes[i]->state < PROBE_RUNNING)
			probe_free(plan->probes[i]);
	for (size_t i = 0; i < plan->sink_count; i++)
		if (!sink_is_started(plan->sinks[i]))
			sink_free(plan->sinks[i]);
	unsupported_probes_free(plan->unsupported_probes);
}

static void take_instance(struct config *config, const struct probed_instance *instance)
{
	for (size_t i = 0; i < config->instance_count; i++)
		if (config->instances[i] == instance)
			config->instances[i] = NULL;
}

static int wait_for_programs(void *unused)
{
	probe_await_programs();
	return 0;
}

static void switch_probes(struct pipeline *pipeline, struct plan *plan, struct config *config)
{
	/* An event that began before the new programs were attached does not reach them. */
	if (pipeline->probe_count)
		main_loop_offload(wait_for_programs, NULL);
	for (size_t i = 0; i < pipeline->probe_count; i++) {
		struct probe *const probe = pipeline->probes[i];
		struct probe *const successor =
			find_probe(plan->probes, plan->probe_count, probe->instance->name);

		if (successor == probe)
			continue;
		if (successor)
			probe_begin_handover(probe, successor);
		else
			probe_stop(probe);
		plan->retired[plan->retired_count].probe = probe;
		plan->retired[plan->retired_count++].successor = successor;
	}
	if (plan->retired_count)
		probe_await_programs();
	for (size_t i = 0; i < plan->probe_count; i++) {
		pipeline->probes[i] = plan->probes[i];
		take_instance(config, plan->probes[i]->instance);
		probe_start(plan->probes[i]);
	}
	pipeline->probe_count = plan->probe_count;
	for (size_t i = 0; i < plan->retired_count; i++)
		probe_stop(plan->retired[i].probe);
	for (size_t i = 0; i < plan->retired_count; i++)
		probe_finish(plan->retired[i].probe, plan->retired[i].successor);
}

static void start_sink(struct pipeline *pipeline, struct sink *sink)
{
	sink_start(sink);
	if (sink_get_instance(sink)->plugin->flags & PROBED_WANTS_IDLE) {
		const struct probed_batch *const totals =
			store_get_reported_totals(pipeline->store);

		sink_send(sink, totals);
		probed_batch_release(totals);
	}
}

/* Removing a sink ends the interval, so that the sink receives all records up to its removal. */
static void switch_sinks(struct pipeline *pipeline, const struct plan *plan, struct config *config)
{
	bool reported = false;

	for (size_t i = 0; i < pipeline->sink_count; i++) {
		struct sink *const sink = pipeline->sinks[i];

		if (find_sink(plan->sinks, plan->sink_count, sink_get_instance(sink)->name) == sink)
			continue;
		if (!TAKE(reported, true))
			pipeline_end_interval(pipeline);
		pipeline_stop_sink(pipeline, sink);
	}
	if (reported)
		pipeline_join_stopping_sinks(pipeline, probed_now() + SINK_HANDOVER_NS);
	for (size_t i = 0; i < plan->sink_count; i++) {
		pipeline->sinks[i] = plan->sinks[i];
		take_instance(config, sink_get_instance(plan->sinks[i]));
		if (!sink_is_started(plan->sinks[i]))
			start_sink(pipeline, plan->sinks[i]);
	}
	pipeline->sink_count = plan->sink_count;
}

bool reload_pipeline(struct pipeline *pipeline, struct config *config, struct error_list *errors)
{
	struct plan plan = { 0 };

	for (size_t i = 0; i < config->instance_count; i++) {
		struct probed_instance *const instance = config->instances[i];
		const int error = instance->plugin->kind == PROBED_KIND_PROBE
					  ? plan_probe(&plan, pipeline, instance)
					  : plan_sink(&plan, pipeline, instance);

		if (error || main_loop_is_cancelled()) {
			if (!main_loop_is_cancelled())
				instance_report_failure(instance, error, errors);
			discard_plan(&plan, pipeline);
			return false;
		}
	}
	if (!pipeline->probe_count && !pipeline->sink_count)
		pipeline->interval_start = probed_now();
	switch_probes(pipeline, &plan, config);
	switch_sinks(pipeline, &plan, config);
	unsupported_probes_free(TAKE(pipeline->unsupported_probes, plan.unsupported_probes));
	for (size_t i = 0; i < plan.retired_count; i++)
		probe_free(plan.retired[i].probe);
	return true;
}
