/* SPDX-License-Identifier: BSD-2-Clause */
/* Maps a metric and its labels to the shard that counts them, using only array lookups. */
#ifndef PROBED_INTERNAL_SERIES_H
#define PROBED_INTERNAL_SERIES_H

#include <probed/internal/filter.h>

/* The maximum number of compare-and-swap attempts on a free list. */
#define PROBED_MAX_CAS_ATTEMPTS 32

/* Defines the array `name`, and `name`_segments for the segments that the daemon adds later. */
#define PROBED_SEGMENTED_ARRAY(name, value_type)                             \
	PROBED_ARRAY(name, value_type);                                      \
	struct {                                                             \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                    \
		__uint(max_entries, 1);                                      \
		__type(key, __u32);                                          \
		__array(                                                     \
			values, struct {                                     \
				__uint(type, BPF_MAP_TYPE_ARRAY);            \
				__uint(map_flags, BPF_F_MMAPABLE);           \
				__uint(max_entries, PROBED_SEGMENT_ENTRIES); \
				__uint(key_size, sizeof(__u32));             \
				__uint(value_size, sizeof(value_type));      \
			});                                                  \
	} name##_segments SEC(".maps")

/* An open-addressing hash index of rows, at most one eighth full. Row 0 is unused. */
PROBED_ARRAY(probed_index, __u64);
PROBED_SEGMENTED_ARRAY(probed_rows, struct probed_row);
PROBED_SEGMENTED_ARRAY(probed_counters, struct probed_counter_shard);
PROBED_SEGMENTED_ARRAY(probed_histograms, struct probed_histogram_shard);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1);
} probed_ring SEC(".maps");

/* Without `has_segments`, the verifier reduces this to the first look-up. */
static __always_inline void *probed_get_entry(void *array, void *segments, __u32 number)
{
	__u32 key = number;
	void *const entry = bpf_map_lookup_elem(array, &key);
	void *segment;

	if (__builtin_expect(entry != NULL, true))
		return entry;
	if (!probed_settings.has_segments)
		return NULL;
	/* Reloading `key` from the stack frees the common path from saving `number`. */
	number = PROBED_ONCE(key);
	key = PROBED_SEGMENT_OF(number);
	segment = bpf_map_lookup_elem(segments, &key);
	key = number % PROBED_SEGMENT_ENTRIES;
	return segment ? bpf_map_lookup_elem(segment, &key) : NULL;
}

static __always_inline struct probed_row *probed_get_row(__u32 number)
{
	return probed_get_entry(&probed_rows, &probed_rows_segments, number);
}

/* Loops have constant bounds, because clang unrolls them before it knows `count`. */
static __always_inline __u64 probed_words_differ(const __u64 *a, const __u64 *b, int count)
{
	__u64 difference = 0;

#pragma unroll
	for (int i = 0; i < PROBED_LABEL_WORDS + PROBED_SUBJECT_WORDS; i++)
		if (i < count)
			difference |= a[i] ^ b[i];
	return difference;
}

/* Each word has a separate multiplier, so that the multiplications can run in parallel. */
static __always_inline __u64 probed_hash_words(const __u64 *words, int count, __u64 multiplier)
{
	__u64 hash = 0;

#pragma unroll
	for (int i = 0; i < PROBED_LABEL_WORDS; i++, multiplier *= 0xd1342543de82ef95ULL)
		if (i < count)
			hash += words[i] * multiplier;
	return hash;
}

__noinline int probed_row_has_key(__u32 number, const struct probed_key *key)
{
	const struct probed_row *const row = probed_get_row(number);

	return number && row && key &&
	       !probed_words_differ((const __u64 *)&row->key, (const __u64 *)key, sizeof(*key) / 8);
}

__noinline __u32 probed_row_allocate(__u32 table)
{
	__u64 *const list = &probed_shared.free_rows[table % PROBED_MAX_TABLES];

	for (int i = 0; i < PROBED_MAX_CAS_ATTEMPTS; i++) {
		const __u64 head = PROBED_ONCE(*list);
		const struct probed_row *const row = probed_get_row(head);

		if (!row || !(__u32)head)
			break;
		if (__sync_val_compare_and_swap(list, head,
						probed_make_free_head(head, row->next)) == head)
			return head;
	}
	return 0;
}

__noinline int probed_row_release(__u32 table, __u32 number)
{
	__u64 *const list = &probed_shared.free_rows[table % PROBED_MAX_TABLES];
	struct probed_row *const row = probed_get_row(number);

	for (int i = 0; row && i < PROBED_MAX_CAS_ATTEMPTS; i++) {
		const __u64 head = PROBED_ONCE(*list);

		row->next = head;
		if (__sync_val_compare_and_swap(list, head, probed_make_free_head(head, number)) ==
		    head)
			break;
	}
	return 0;
}

/* Sets the row's bit in the live-row bitmap, and wakes the daemon if it requested a wakeup. */
__noinline int probed_row_mark_live(__u32 table, __u32 number)
{
	const volatile struct probed_table_layout *const layout =
		&probed_settings.tables[table % PROBED_MAX_TABLES];
	__u64 *const countdown = &probed_shared.rows_until_wakeup[table % PROBED_MAX_TABLES];
	const __u32 bit = number - layout->first_row;
	__u64 *const word = probed_at(&probed_index, layout->bitmap_base + bit / 64);
	__u64 wakeup = PROBED_RING_WAKEUP;

	if (word)
		__sync_fetch_and_add(word, 1ULL << bit % 64);
	if (__sync_fetch_and_add(countdown, -1) == 1)
		bpf_ringbuf_output(&probed_ring, &wakeup, sizeof(wakeup), 0);
	return 0;
}

/*
 * Publishes a new row for `key`, or returns the row that another CPU has just published. Inlined,
 * because on Linux 6.1 each call uses at least 32 of a program's 512 stack bytes.
 */
static __always_inline __u32 probed_row_add(__u32 table, __u32 home, const struct probed_key *key)
{
	const __u32 number = probed_row_allocate(table);
	struct probed_row *const row = probed_get_row(number);
	__u32 existing = 0;

	if (!number || !row)
		return 0;
	row->key = *key;
	for (__u32 i = 0; i < PROBED_INDEX_WINDOW; i++) {
		__u64 *const slot = probed_at(&probed_index, home + i);
		const __u64 entry = PROBED_INDEX_ENTRY(number, row->shard_ref);
		__u32 occupant;

		row->slot = home + i;
		occupant = slot ? __sync_val_compare_and_swap(slot, 0, entry) : ~0U;
		if (!occupant) {
			probed_row_mark_live(table, number);
			return number;
		}
		if (probed_row_has_key(occupant, key)) {
			existing = occupant;
			break;
		}
	}
	probed_row_release(table, number);
	return existing;
}

/*
 * Returns 0 if the table is full. Retired rows leave gaps, so an empty slot does not end the
 * search.
 */
static __always_inline __u32 probed_row_find_or_add(__u32 table, __u32 home,
						    const struct probed_key *key)
{
	for (__u32 i = 0; i < PROBED_INDEX_WINDOW; i++) {
		const __u64 *const slot = probed_at(&probed_index, home + i);
		const __u32 number = slot ? PROBED_ONCE(*slot) : 0;

		if (number && probed_row_has_key(number, key))
			return number;
	}
	return probed_row_add(table, home, key);
}

static __always_inline __u32 probed_get_home_slot(__u32 table, __u64 hash)
{
	const volatile struct probed_table_layout *const layout = &probed_settings.tables[table];

	return layout->index_base + (hash >> layout->index_shift);
}

/* Counts a value that has no row for its full key, and returns the overflow row for it. */
static __always_inline __u32 probed_row_find_overflow(__u32 metric, struct probed_key *key)
{
	const __u32 table = PROBED_OVERFLOW_TABLE(metric);
	__u64 hash;

	__sync_fetch_and_add(
		&probed_shared.overflows[bpf_get_smp_processor_id() % PROBED_MAX_SHARDS].value, 1);
	if (!probed_settings.by)
		return probed_settings.tables[metric].first_row;
	probed_fill_subject(&key->subject, NULL, 0);
	hash = probed_hash_words(key->labels, PROBED_LABEL_WORDS, PROBED_GOLDEN);
	return probed_row_find_or_add(table, probed_get_home_slot(table, hash), key)
		       ?: probed_settings.tables[table].first_row;
}

/* The slow path. Returns the series' shard_ref, or 0. May clear `key->subject`. */
__noinline __u32 probed_series_find_slow(__u32 metric, __u32 home, struct probed_key *key)
{
	const struct probed_row *row;

	if (!key)
		return 0;
	row = probed_get_row(probed_row_find_or_add(metric, home, key)
				     ?: probed_row_find_overflow(metric % PROBED_MAX_METRICS, key));
	return row ? PROBED_ONCE(row->shard_ref) : 0;
}

static __always_inline void probed_set_labels(struct probed_key *key, const __u64 *labels,
					      int count)
{
#pragma unroll
	for (int i = 0; i < PROBED_LABEL_WORDS; i++)
		key->labels[i] = i < count ? labels[i] : 0;
}

static __always_inline void probed_subject_of(union probed_subject *subject, const void *task)
{
	probed_fill_subject(subject, task, probed_settings.by);
	if (task && probed_settings.by & PROBED_BY_CGROUP)
		subject->cgroup = probed_cgroup(task);
}

static __always_inline void probed_event_fill(struct probed_event *event, __u32 metric,
					      const void *task, __u64 value, const __u64 *labels,
					      int count, __u32 by)
{
	__u64 cgroup;

	event->metric = metric;
	event->time = bpf_ktime_get_ns();
	event->value = value;
	event->by = by;
	probed_set_labels(&event->key, labels, count);
	probed_fill_subject(&event->key.subject, task, by);
	if (task && by & PROBED_BY_CGROUP)
		probed_cgroup_read_path(probed_address(probed_cgroup_find(task, &cgroup)),
					&event->cgroup);
}

/*
 * Hashes only the words that `by` selects, because the verifier does not remove arithmetic on
 * zeros.
 */
static __always_inline __u64 probed_hash_subject(const union probed_subject *subject)
{
	__u64 hash = subject->cgroup * 0x94d049bb133111ebULL;

	if (probed_settings.by & PROBED_BY_CPU)
		hash += subject->cpu * 0x59df84c2de9fd2c7ULL;
	if (probed_settings.by & PROBED_BY_NAMES)
		hash += probed_hash_words(subject->words, PROBED_NAME_WORDS, 0xbf58476d1ce4e5b9ULL);
	return hash;
}

static __always_inline bool probed_subjects_match(const union probed_subject *a,
						  const union probed_subject *b)
{
	return a->cgroup == b->cgroup && a->cpu == b->cpu &&
	       !(probed_settings.by & PROBED_BY_NAMES &&
		 probed_words_differ(a->words, b->words, PROBED_NAME_WORDS));
}

/*
 * Unless `by` is 0, the caller has filled in `key->subject`; the rest of `key` is scratch space.
 * `by` is read once, or the compiler would see a path that loads an uninitialized subject.
 */
static __always_inline __u32 probed_series_look_up_key(__u32 metric, struct probed_key *key,
						       __u32 by, const __u64 *labels, int count)
{
	__u64 hash = probed_hash_words(labels, count, PROBED_GOLDEN);
	const struct probed_row *row;
	const __u64 *slot;
	__u64 entry;
	__u32 home;

	if (by)
		hash += probed_hash_subject(&key->subject);
	home = probed_get_home_slot(metric, hash);
	slot = probed_at(&probed_index, home);
	entry = slot ? PROBED_ONCE(*slot) : 0;
	row = probed_get_row(entry);
	if (entry && row && !probed_words_differ(row->key.labels, labels, count) &&
	    (!by || probed_subjects_match(&row->key.subject, &key->subject)))
		return entry >> 32;

	probed_set_labels(key, labels, count);
	if (!by)
		probed_fill_subject(&key->subject, NULL, 0);
	return probed_series_find_slow(metric, home, key);
}

/* Uses `subject` for the task labels, or `task` if `subject` is NULL. */
static __always_inline __u32 probed_series_look_up(__u32 metric, const void *task,
						   const union probed_subject *subject,
						   const __u64 *labels, int count)
{
	const __u32 by = probed_settings.by;
	struct probed_key key;

	if (by && subject)
		key.subject = *subject;
	else if (by)
		probed_subject_of(&key.subject, task);
	return probed_series_look_up_key(metric, &key, by, labels, count);
}

/* Returns the series' shard_ref, or 0. Without `by`, `task` and `subject` are unused. */
static __always_inline __u32 probed_series_find(__u32 metric, const void *task,
						const union probed_subject *subject,
						const __u64 *labels, int count)
{
	if (count <= 1 && !probed_settings.by) {
		const __u64 label = count ? labels[0] : 0;
		const __u64 cached = PROBED_ONCE(
			probed_shared.lookup_cache[metric][PROBED_LOOKUP_CACHE_SLOT(label)]);

		if (cached >> 32 == label && (__u32)cached)
			return cached;
	}
	return probed_series_look_up(metric, task, subject, labels, count);
}

/* Returns the current CPU's shard in `array`. A row has a single shard until its rate is high. */
static __always_inline void *probed_get_shard(void *array, void *segments, __u32 shard_ref)
{
	return probed_get_entry(array, segments,
				shard_ref / PROBED_MAX_SHARDS + (bpf_get_smp_processor_id() &
								 shard_ref % PROBED_MAX_SHARDS));
}

#endif
