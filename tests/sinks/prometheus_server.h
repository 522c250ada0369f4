/* SPDX-License-Identifier: BSD-2-Clause */
/* A real Prometheus server that evaluates the shipped alert rules. */
#ifndef SINKS_PROMETHEUS_SERVER_H
#define SINKS_PROMETHEUS_SERVER_H

#include "support.h"

/* Returns the server's port. `feature` is "" or "native-histograms"; `targets` is a YAML list. */
int start_prometheus(const char *feature, const char *targets);

/* Returns the JSON response to an instant query. */
const char *query_prometheus(int server, const char *expression);

/* Returns the value of an instant query, or NaN unless the result is exactly one sample. */
double query_value(int server, const char *expression);

#endif
