/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds records up in groups, to find the heaviest. */
#ifndef WHY_RANKING_H
#define WHY_RANKING_H

#include <probed/plugin.h>
#include <uthash.h>

/* A ranking is a pointer to its first group: NULL when empty. */
struct group {
	uint64_t value;
	const struct probed_record *heaviest;
	UT_hash_handle hh;
	char key[];
};

void ranking_add(struct group **ranking, const char *key, const struct probed_record *record);
/* The key is the values of these labels. */
void ranking_add_by(struct group **ranking, const char *const *labels,
		    const struct probed_record *record);
/* Puts the heaviest first; `hh.next` then leads through the rest. */
void ranking_sort(struct group **ranking);
void ranking_free(struct group **ranking);

/* "" if the record is NULL or has no such label. */
const char *label_of(const struct probed_record *record, const char *name);

#endif
