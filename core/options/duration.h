/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef OPTIONS_DURATION_H
#define OPTIONS_DURATION_H

#include <stdint.h>

/* Parses "20ms", "20 ms", "1.5s", "500µs" or "1m30s". Returns 0, -EINVAL or -ERANGE. */
int duration_parse(const char *text, uint64_t *ns);

#endif
