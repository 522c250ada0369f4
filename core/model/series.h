/* SPDX-License-Identifier: BSD-2-Clause */
/* The identity of a series: an immutable, reference-counted allocation that threads can share. */
#ifndef MODEL_SERIES_H
#define MODEL_SERIES_H

#include <probed/text.h>

/*
 * Serializes `prototype` into `key`. Two keys are equal exactly when they identify one series.
 * Invalid UTF-8 in labels and frames is escaped, and labels with empty values are omitted.
 */
void series_build_key(const struct probed_series *prototype, struct probed_text *key);

/* Returns a new reference to a copy of `prototype`. `key` comes from series_build_key(). */
const struct probed_series *series_new(const struct probed_series *prototype,
				       const struct probed_text *key);

/* Returns the key that is stored in `series`. */
const char *series_get_key(const struct probed_series *series);

const struct probed_series *series_hold(const struct probed_series *series);
void series_release(const struct probed_series *series);

/* Defines the sort order of an interval's records. */
int series_compare(const struct probed_series *a, const struct probed_series *b);

#endif
