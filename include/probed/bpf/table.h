/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hash table keyed by the address of a kernel object. It is a preallocated array, so it takes no
 * lock and allocates nothing, and a scheduler hook may insert into it.
 *
 * The array has PROBED_TABLE_SLOTS(bits) values, each of which starts with a struct probed_slot.
 * A key is stored in its home slot if that is free, and otherwise along its probe sequence.
 */
#ifndef PROBED_INTERNAL_TABLE_H
#define PROBED_INTERNAL_TABLE_H

#include <probed/bpf/map.h>

/* Each bit of `step_mask` covers two steps. */
#define PROBED_TABLE_MAX_STEPS 64

/* Describes a table. Pass it by value, with constant members, so that the compiler folds it. */
struct probed_table {
	void *array;
	__u32 shift;	      /* 64 minus the table's bits */
	__u32 alignment_bits; /* low address bits that do not distinguish two objects */
	__u32 step_count;     /* length of a probe sequence, including the home slot */
};

/* Two task_structs are at least 2 KiB apart. */
#define PROBED_TASK_ALIGNMENT_BITS 11

static __always_inline __u64 probed_table_hash(struct probed_table table, __u64 key)
{
	return (key >> table.alignment_bits) * PROBED_GOLDEN;
}

/* Returns NULL only if the array is smaller than `table` says. */
static __always_inline struct probed_slot *probed_table_get_home(struct probed_table table,
								 __u64 key)
{
	return probed_at(table.array, probed_table_hash(table, key) >> table.shift);
}

/* Double hashing, with a quadratic term so that no stride makes a short cycle. */
static __always_inline struct probed_slot *probed_table_get_step(struct probed_table table,
								 __u64 key, __u32 step)
{
	const __u64 hash = probed_table_hash(table, key);
	const __u32 stride = (__u32)(hash >> 12) + step * (__u32)(PROBED_GOLDEN >> 32);
	const __u32 position = (__u32)(hash >> 32) + step * stride;

	return probed_at(table.array, position * PROBED_TABLE_SLOTS(64 - table.shift) >> 32);
}

/* The slow path of a look-up, for a `home` that has displaced keys. Call it from a __noinline. */
static __always_inline void *probed_table_search(struct probed_table table, __u64 key)
{
	const struct probed_slot *const home = probed_table_get_home(table, key);
	const __u32 step_mask = home ? home->step_mask : 0;

	for (__u32 step = 1; step < table.step_count && step_mask >> step / 2; step++) {
		struct probed_slot *const slot = probed_table_get_step(table, key, step);

		if (slot && slot->key == key)
			return slot;
	}
	return NULL;
}

/* Returns the slot of `key`, or NULL. `search` wraps probed_table_search() for this table. */
static __always_inline void *probed_table_find(struct probed_table table, __u64 key,
					       void *(*search)(__u64 key))
{
	struct probed_slot *const home = probed_table_get_home(table, key);

	if (!home)
		return NULL;
	if (__builtin_expect(home->key == key, true))
		return home;
	return home->displaced_count ? search(key) : NULL;
}

/*
 * Inserts a key that probed_table_find() did not find. Returns its slot, whose other members are
 * as the last user left them, or NULL if every slot of the probe sequence is in use.
 */
static __always_inline void *probed_table_insert(struct probed_table table, __u64 key)
{
	struct probed_slot *const home = probed_table_get_home(table, key);
	__u64 previous;

	if (!home)
		return NULL;
	previous = __sync_val_compare_and_swap(&home->key, 0, key);
	if (!previous || previous == key)
		return home;
	for (__u32 step = 1; step < table.step_count; step++) {
		struct probed_slot *const slot = probed_table_get_step(table, key, step);

		if (!slot)
			break;
		previous =
			PROBED_ONCE(slot->key) ?: __sync_val_compare_and_swap(&slot->key, 0, key);
		if (!previous) {
			__sync_fetch_and_or(&home->step_mask, 1U << step / 2);
			__sync_fetch_and_add(&home->displaced_count, 1);
		}
		if (!previous || previous == key)
			return slot;
	}
	return NULL;
}

/* Frees `slot` if it still holds `key`, and returns whether it did. */
static __always_inline bool probed_table_remove(struct probed_table table, struct probed_slot *slot,
						__u64 key)
{
	struct probed_slot *const home = probed_table_get_home(table, key);

	if (!home || __sync_val_compare_and_swap(&slot->key, key, 0) != key)
		return false;
	if (slot != home)
		__sync_fetch_and_add(&home->displaced_count, -1);
	return true;
}

#endif
