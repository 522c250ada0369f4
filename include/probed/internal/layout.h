/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The memory that the BPF runtime shares with the daemon. It is compiled into every BPF object, so
 * any change to this file or to <probed/types.h> needs a new PROBED_LAYOUT.
 */
#ifndef PROBED_INTERNAL_LAYOUT_H
#define PROBED_INTERNAL_LAYOUT_H

#include <probed/types.h>

#define PROBED_LAYOUT 2

#define PROBED_MAX_PID (1 << 22)
#define PROBED_TAGS_PER_WORD 4

/* The number of leading words of probed_subject that PROBED_BY_NAMES fills. */
#define PROBED_NAME_WORDS 5

struct probed_key {
	__u64 labels[PROBED_LABEL_WORDS];
	union probed_subject subject;
};

/*
 * Each metric has a table of rows. With `by`, it also has an overflow table, which is keyed only by
 * the metric's own labels and receives the values for which the first table has no row.
 */
#define PROBED_MAX_TABLES (2 * PROBED_MAX_METRICS)
#define PROBED_OVERFLOW_TABLE(metric) (PROBED_MAX_METRICS + (metric))

/* A table of more than PROBED_SEGMENT_ENTRIES series allocates its rows and shards in segments. */
#define PROBED_SEGMENT_ENTRIES 4096
#define PROBED_SEGMENT_BASE (1U << 20) /* the number of the first entry of segment 0 */
#define PROBED_SEGMENT_OF(number) (((number)-PROBED_SEGMENT_BASE) / PROBED_SEGMENT_ENTRIES)

/*
 * One series. A BPF program pops a row from the table's free list, fills in `key`, publishes the
 * row in the index and sets its bit in the live-row bitmap. Only the daemon removes rows.
 */
struct probed_row {
	__u32 shard_ref;
	__u32 slot; /* the row's position in the index */
	struct probed_key key;
	__u32 next; /* the next row on the free list */
	__u32 unused[3];
};

/*
 * An index entry includes the row's `shard_ref`, so the shard can be fetched while the key is
 * compared.
 */
#define PROBED_INDEX_ENTRY(number, shard_ref) ((__u64)(shard_ref) << 32 | (number))

/* The maximum distance between a row's index entry and its home slot. */
#define PROBED_INDEX_WINDOW 16

/* A shard_ref packs a row's first shard with a mask for the CPU number. Shard 0 is unused. */
#define PROBED_MAX_SHARDS 16
#define PROBED_SHARD_REF(first, shards) ((first)*PROBED_MAX_SHARDS + (shards)-1)

/*
 * The lookup cache skips the index for a busy row whose key is one 32-bit label. An entry has that
 * label in its high half and the shard_ref in its low half. Only the daemon writes entries.
 */
#define PROBED_LOOKUP_CACHE_BITS 8
#define PROBED_LOOKUP_CACHE_SLOT(label) ((label)*PROBED_GOLDEN >> (64 - PROBED_LOOKUP_CACHE_BITS))

/* The kind of shard that a metric has in the kernel. */
enum probed_rows {
	PROBED_ROWS_NONE,
	PROBED_ROWS_OFF, /* the metric is disabled */
	PROBED_ROWS_COUNTERS,
	PROBED_ROWS_HISTOGRAMS,
};

/* A helper id that no kernel has. Calling it makes the verifier reject a metric type mismatch. */
#define PROBED_WRONG_ROWS 777000777

struct probed_metric_layout {
	__u32 rows;
	__u64 slower_than;
};

struct probed_table_layout {
	__u32 first_row; /* has no key, and receives the values that have no other row */
	__u32 index_base;
	__u32 index_shift;
	__u32 bitmap_base; /* an offset in the index array */
};

/*
 * BPF cannot count leading zeros, so a lookup table maps a duration to its bucket. Each level
 * covers 128 times the range of the previous level, with at most one bucket edge in each step.
 */
#define PROBED_SCALE_LEVELS 5
#define PROBED_SCALE_STEPS 2048
#define PROBED_SCALE_SHIFT(level) (2 + 7 * (level))
#define PROBED_SCALE_LAST 257

struct probed_scale {
	__u64 edges[PROBED_SCALE_LAST + 1];
	__u16 first[PROBED_SCALE_LEVELS][PROBED_SCALE_STEPS];
};

/* Shards are cache-line aligned to avoid false sharing. */
struct probed_counter_shard {
	__u64 value;
} __attribute__((aligned(64)));

struct probed_histogram_shard {
	__u64 sum;
	__u64 slow;
	__u64 buckets[PROBED_SCALE_LAST + 1];
} __attribute__((aligned(64)));

static inline __attribute__((always_inline)) __u32
probed_scale_find_bucket(const volatile struct probed_scale *scale, __u64 ns)
{
	__u64 bucket = PROBED_SCALE_LAST;

	for (int level = 0; level < PROBED_SCALE_LEVELS; level++) {
		__u64 step = ns >> PROBED_SCALE_SHIFT(level);

		/*
		 * Stops the compiler from comparing `ns` instead, which would leave `step`
		 * unbounded for the verifier.
		 */
		__asm__("" : "+r"(step));
		if (step < PROBED_SCALE_STEPS) {
			bucket = scale->first[level][step];
			break;
		}
	}
	if (bucket >= PROBED_SCALE_LAST)
		return PROBED_SCALE_LAST;
	return bucket + ((scale->edges[bucket] - ns) >> 63);
}

#define PROBED_CGROUP_LENGTH 512
#define PROBED_CGROUP_NAME 256
#define PROBED_CGROUP_CACHE_BITS 10

/* A cgroup path as NUL-terminated names, root first. No name starts past PROBED_CGROUP_LENGTH. */
struct probed_path {
	__u16 length;
	__u16 is_outside; /* not below the daemon's cgroup root; `names` then start at the host's */
	__u32 complete;
	char names[PROBED_CGROUP_LENGTH + PROBED_CGROUP_NAME];
};

/* Constant at load time, so that the verifier removes the code of every disabled option. */
struct probed_settings {
	__u32 layout;
	__u32 generation; /* the predecessor's generation plus 1 */
	__u32 by;
	__u32 max_events;
	__u32 filtered; /* whether `pid`, `comm` or `cgroup` is set */
	__u32 pid;
	__u32 children;
	__u32 pid_namespace; /* the daemon's inode number, or 0 in the initial namespace */
	__u32 timer_shift;
	__u32 has_segments;
	__u64 comm[2], comm_mask[2];
	__u64 has_cgroup_filter;
	__u64 cgroup_roots[2]; /* the cgroup ids of the daemon's v2 and v1 cpu mounts */
	struct probed_path cgroup;
	struct probed_metric_layout metrics[PROBED_MAX_METRICS];
	struct probed_table_layout tables[PROBED_MAX_TABLES];
	struct probed_scale scale;
};

enum probed_phase {
	PROBED_OFF,
	PROBED_WAITING, /* attached; timers start, but nothing is counted */
	PROBED_TAKING_OVER,
	PROBED_COUNTING,
	PROBED_HANDING_OVER,
};

/*
 * Written by BPF programs and the daemon. The members that every event reads come first, on
 * separate cache lines.
 */
struct probed_shared {
	__u32 phase;
	__u32 pid_reused;      /* another process now has the id in the `pid` option */
	__u64 successor_since; /* when the successor was attached, or 0 */
	__u64 lookup_cache[PROBED_MAX_METRICS][1 << PROBED_LOOKUP_CACHE_BITS];
	__u64 event_window __attribute__((aligned(64))); /* see probed_window_acquire() */
	__u64 lost[PROBED_LOSSES];
	__u64 stacks_sent;
	__u64 scan_time, previous_scan_time; /* the times of the last two in-flight scans */
	__u64 free_rows[PROBED_MAX_TABLES];  /* an ABA counter above the first row's number */
	__u64 rows_until_wakeup[PROBED_MAX_TABLES];
	/* Per-CPU counts of the values that had no row for their full key. */
	struct probed_counter_shard overflows[PROBED_MAX_SHARDS];
	__u64 cgroups[1 << PROBED_CGROUP_CACHE_BITS] __attribute__((aligned(64)));
};

/* Returns the free list's next head word, with `row` first and the ABA counter incremented. */
static inline __u64 probed_make_free_head(__u64 head, __u32 row)
{
	return ((head >> 32) + 1) << 32 | row;
}

struct probed_timer_slot {
	struct probed_slot header;
	struct probed_timer timer;
};

/* The first word of a ring record is an event's metric index, or one of these record types. */
#define PROBED_RING_MESSAGE PROBED_MAX_METRICS
#define PROBED_RING_WAKEUP (PROBED_MAX_METRICS + 1) /* a table is low on free rows */

struct probed_event {
	__u64 metric;
	__u64 time; /* CLOCK_MONOTONIC */
	__u64 value;
	__u64 by; /* the members of `key.subject` that are set */
	struct probed_key key;
	struct probed_path cgroup;
};

#endif
