// SPDX-License-Identifier: BSD-2-Clause
#include "ranking.h"

const char *label_of(const struct probed_record *record, const char *name)
{
	for (size_t i = 0; record && i < record->series->label_count; i++)
		if (!strcmp(record->series->labels[i].name, name))
			return record->series->labels[i].value;
	return "";
}

void ranking_add(struct group **ranking, const char *key, const struct probed_record *record)
{
	const size_t length = strlen(key);
	struct group *group;

	HASH_FIND(hh, *ranking, key, length, group);
	if (!group) {
		group = probed_allocate(1, sizeof(*group) + length + 1);
		memcpy(group->key, key, length + 1);
		HASH_ADD_KEYPTR(hh, *ranking, group->key, length, group);
	}
	group->value += record->value;
	if (!group->heaviest || record->value > group->heaviest->value)
		group->heaviest = record;
}

void ranking_add_by(struct group **ranking, const char *const *labels,
		    const struct probed_record *record)
{
	struct probed_text key = { 0 };

	for (; *labels; labels++)
		probed_text_json(&key, label_of(record, *labels));
	ranking_add(ranking, key.data, record);
	probed_text_free(&key);
}

static int heavier_first(const struct group *a, const struct group *b)
{
	return (a->value < b->value) - (a->value > b->value);
}

void ranking_sort(struct group **ranking)
{
	HASH_SORT(*ranking, heavier_first);
}

void ranking_free(struct group **ranking)
{
	struct group *group = *ranking;

	HASH_CLEAR(hh, *ranking);
	while (group) {
		struct group *const next = group->hh.next;

		free(group);
		group = next;
	}
}
