/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's own metrics. Each call creates its series if necessary, so recording 0 exports the
 * series.
 */
#ifndef MODEL_SELF_METRICS_H
#define MODEL_SELF_METRICS_H

#include "model/store.h"

/* The instance name of the daemon's own metrics. */
#define SELF_NAME "probed"

struct series_accumulator *self_metrics_get_lost(struct store *store, const char *source,
						 const char *reason);
struct series_accumulator *self_metrics_get_sink_dropped(struct store *store, const char *sink);
struct series_accumulator *self_metrics_get_sink_errors(struct store *store, const char *sink);
struct series_accumulator *self_metrics_get_reloads(struct store *store, bool accepted);

/* `source` is a probe instance, or SELF_NAME for the process. */
struct series_accumulator *self_metrics_get_cpu(struct store *store, const char *source);
struct series_accumulator *self_metrics_get_memory(struct store *store, const char *source);

#endif
