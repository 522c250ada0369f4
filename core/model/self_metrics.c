// SPDX-License-Identifier: BSD-2-Clause
#include "model/self_metrics.h"

struct self_metric {
	enum probed_type type;
	const char *name, *unit;
	const char *labels[2];
	const char *help;
};

static struct series_accumulator *get_self_series(struct store *store,
						  const struct self_metric *metric,
						  const char *first, const char *second)
{
	const struct probed_label labels[] = { { metric->labels[0], first },
					       { metric->labels[1], second } };
	const struct probed_series prototype = {
		.type = metric->type,
		.probe = SELF_NAME,
		.name = metric->name,
		.help = metric->help,
		.unit = metric->unit,
		.label_count = metric->labels[1] ? 2 : 1,
		.labels = labels,
	};

	return store_get_series(store, &prototype);
}

struct series_accumulator *self_metrics_get_lost(struct store *store, const char *source,
						 const char *reason)
{
	static const struct self_metric metric = { PROBED_COUNTER,
						   "lost",
						   "",
						   { "source", "reason" },
						   "What a probe could not measure or report." };

	return get_self_series(store, &metric, source, reason);
}

struct series_accumulator *self_metrics_get_sink_dropped(struct store *store, const char *sink)
{
	static const struct self_metric metric = {
		PROBED_COUNTER, "sink_dropped", "", { "sink" }, "Records that a sink never wrote."
	};

	return get_self_series(store, &metric, sink, NULL);
}

struct series_accumulator *self_metrics_get_sink_errors(struct store *store, const char *sink)
{
	static const struct self_metric metric = {
		PROBED_COUNTER, "sink_errors", "", { "sink" }, "Failed attempts to write."
	};

	return get_self_series(store, &metric, sink, NULL);
}

struct series_accumulator *self_metrics_get_reloads(struct store *store, bool accepted)
{
	static const struct self_metric metric = {
		PROBED_COUNTER, "reloads", "", { "result" }, "Reloads of the configuration."
	};

	return get_self_series(store, &metric, accepted ? "ok" : "refused", NULL);
}

struct series_accumulator *self_metrics_get_cpu(struct store *store, const char *source)
{
	static const struct self_metric metric = {
		PROBED_COUNTER,
		"probe_cpu",
		"ns",
		{ "source" },
		"CPU time of the daemon, and of a probe's programs as estimated from samples."
	};

	return get_self_series(store, &metric, source, NULL);
}

struct series_accumulator *self_metrics_get_memory(struct store *store, const char *source)
{
	static const struct self_metric metric = {
		PROBED_GAUGE,
		"memory",
		"bytes",
		{ "source" },
		"The daemon's anonymous memory, and a probe's BPF maps."
	};

	return get_self_series(store, &metric, source, NULL);
}
