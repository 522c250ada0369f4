/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef PROMETHEUS_ACCEPT_H
#define PROMETHEUS_ACCEPT_H

#include <stdbool.h>

/*
 * Returns true if the Accept `header` lists Prometheus's protobuf format with a quality value at
 * least that of text.
 */
bool is_protobuf_preferred(const char *header);

/* Returns true if the Accept-Encoding `header` lists gzip with a nonzero quality value. */
bool is_gzip_accepted(const char *header);

#endif
