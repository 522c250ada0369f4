/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BURSTS_METRICS_H
#define BURSTS_METRICS_H

#include <probed/plugin.h>

extern const struct probed_metric burst_metrics[];

#endif
