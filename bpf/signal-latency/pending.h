/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Records the sends of a thread's pending signals. Process-directed signals are in the leader's
 * table. A signal can leave its queue without a tracepoint, for example through SIG_IGN, so a
 * record is matched by its ordinal and by the number of later sends that are still in the kernel's
 * queue. Both tracepoints hold the process's siglock, which protects a table.
 */
#ifndef BPF_SIGNAL_LATENCY_PENDING_H
#define BPF_SIGNAL_LATENCY_PENDING_H

#include "common/signals.h"
#include "signal-latency.h"

#define RECORD_COUNT 64
#define RECORDS_PER_SIGNAL 48
#define MAX_LIST_LENGTH 128
#define SLOT_BITS 8

struct signal_sender {
	__u64 comm[2];
	__u32 pid;
	__u32 source;
};

struct send_record {
	__u64 sent;
	__u64 masked;	 /* when the signal became masked, or 0 */
	__u64 run_delay; /* the thread's run delay at the send; once masked, its increase */
	struct signal_sender source_info;
	__u32 thread; /* the thread that is expected to dequeue it */
	__u8 channel, ordinal, code, target;
};

/* Slightly smaller than a page. */
struct pending_table {
	__u64 used; /* a bitmap of the records in use */
	__u64 window_start, window_count, window_handling_ns;
	struct {
		__u64 began, mask, thread;
	} last_handler;
	__u16 window_taken[SIGNALS];
	__u8 ordinals[2 * SIGNALS]; /* the ordinal of each channel's last send */
	bool overflowed;	    /* a send found no free record */
	struct send_record records[RECORD_COUNT];
};

/* A table is in the slot for its task's address or, after a collision, in slower task storage. */
struct table_slot {
	struct probed_slot header;
	struct pending_table table;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << SLOT_BITS);
	__type(key, __u32);
	__type(value, struct table_slot);
} table_slots SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct pending_table);
} overflow_tables SEC(".maps");

/* With one step, the table uses only home slots. */
#define SLOT_TABLE \
	((struct probed_table){ &table_slots, 64 - SLOT_BITS, PROBED_TASK_ALIGNMENT_BITS, 1 })

static __always_inline struct table_slot *find_table_slot(const void *task)
{
	const __u64 key = probed_address(task);
	struct probed_slot *const home = probed_table_get_home(SLOT_TABLE, key);

	return home && home->key == key ? (struct table_slot *)home : NULL;
}

static __always_inline struct pending_table *pending_find_table(struct task_struct *task)
{
	struct table_slot *const slot = find_table_slot(task);

	return slot ? &slot->table : bpf_task_storage_get(&overflow_tables, task, NULL, 0);
}

static __noinline struct pending_table *pending_create_table(struct task_struct *task)
{
	struct table_slot *const slot = probed_table_insert(SLOT_TABLE, probed_address(task));

	return slot ? &slot->table
		    : bpf_task_storage_get(&overflow_tables, task, NULL,
					   BPF_LOCAL_STORAGE_GET_F_CREATE);
}

static __always_inline struct pending_table *pending_get_table(struct task_struct *task)
{
	return pending_find_table(task) ?: pending_create_table(task);
}

/* The tracepoint fires after the task's last signal, and before its address can be reused. */
SEC("tp_btf/sched_process_free")
int BPF_PROG(on_task_free, void *task)
{
	struct table_slot *const slot = find_table_slot(task);

	if (slot) {
		__builtin_memset(&slot->table, 0, offsetof(struct pending_table, records));
		probed_table_remove(SLOT_TABLE, &slot->header, probed_address(task));
	}
	return 0;
}

/* A channel is one signal number in one queue: the thread's or the process's. */
static __always_inline __u32 get_channel(__u32 signal, bool shared)
{
	return (signal - 1) % SIGNALS + shared * SIGNALS;
}

static __always_inline __u8 *get_last_ordinal(struct pending_table *table, __u64 channel)
{
	barrier_var(channel);
	return &table->ordinals[channel % sizeof(table->ordinals)];
}

/* `own` and `shared` are the pending sets of the thread and of the process. */
static __always_inline bool is_channel_pending(__u32 channel, __u64 own, __u64 shared)
{
	return (channel < SIGNALS ? own : shared) >> channel % SIGNALS & 1;
}

/*
 * Counts the entries of `signal` in `list`. Returns RECORDS_PER_SIGNAL if there are too many to
 * count.
 */
__noinline __u32 count_queue_entries(__u64 list, __u32 signal)
{
	__u64 entry = list, count = 0;

	for (int i = 0; i <= MAX_LIST_LENGTH; i++) {
		__u64 difference;
		__u32 queued;

		bpf_probe_read_kernel(&entry, sizeof(entry), (void *)entry);
		if (entry == list)
			return count < RECORDS_PER_SIGNAL ? count : RECORDS_PER_SIGNAL;
		bpf_core_read(&queued, sizeof(queued), &((struct sigqueue *)entry)->info.si_signo);
		/*
		 * Branch-free, so that the verifier does not track a separate state for every
		 * count.
		 */
		difference = queued ^ signal;
		barrier_var(difference);
		count += (difference - 1) >> 63;
	}
	return RECORDS_PER_SIGNAL;
}

/* A POSIX timer's queue entry is never freed, so signal_free misses its dequeue: count the loss. */
__noinline int pending_discard_record(struct pending_table *table, __u64 index)
{
	if (!table || index >= RECORD_COUNT || !(table->used >> index & 1))
		return 0;
	table->used &= ~(1ULL << index);
	barrier_var(index);
	if (table->records[index % RECORD_COUNT].code == (__u8)SI_TIMER && probed_counting())
		probed_lose(PROBED_LOST_UNMATCHED);
	return 0;
}

/* Discards all but the last `kept` records of `channel`, and those of signals no longer pending. */
__noinline int pending_discard_stale(struct pending_table *table, __u32 channel, __u32 kept,
				     __u64 own, __u64 shared)
{
	for (__u32 i = 0; table && i < RECORD_COUNT && table->used >> i; i++) {
		const struct send_record *const record = &table->records[i];
		const __u8 age = *get_last_ordinal(table, channel) - record->ordinal;

		if (record->channel == channel ? age >= kept
					       : !is_channel_pending(record->channel, own, shared))
			pending_discard_record(table, i);
	}
	return 0;
}

/* Returns the index of the first clear bit in `used`, or RECORD_COUNT if there is none. */
__noinline __u32 pending_find_free_index(__u64 used)
{
	__u32 index = 0;

	while (index < RECORD_COUNT && used >> index & 1)
		index++;
	return index;
}

static __always_inline bool pending_record_matches(const struct pending_table *table, __u32 index,
						   __u32 channel, __u32 ordinal)
{
	return table->used >> index & 1 && table->records[index].channel == channel &&
	       table->records[index].ordinal == ordinal;
}

__noinline __u32 pending_find_index(const struct pending_table *table, __u32 channel, __u32 ordinal)
{
	for (__u32 i = 0; table && i < RECORD_COUNT && table->used >> i; i++)
		if (pending_record_matches(table, i, channel, ordinal))
			return i;
	return RECORD_COUNT;
}

static __always_inline struct send_record *pending_get_record(struct pending_table *table,
							      __u64 index)
{
	if (index >= RECORD_COUNT)
		return NULL;
	barrier_var(index);
	return &table->records[index % RECORD_COUNT];
}

/* Returns the record for a new send on `channel`, or NULL if the table is full. */
static __always_inline struct send_record *pending_add_record(struct pending_table *table,
							      __u32 channel)
{
	const __u32 index = table->used ? pending_find_free_index(table->used) : 0;
	struct send_record *const record = pending_get_record(table, index);
	const __u8 ordinal = ++*get_last_ordinal(table, channel);

	if (!record) {
		table->overflowed = true;
		return NULL;
	}
	table->used |= 1ULL << index;
	record->channel = channel;
	record->ordinal = ordinal;
	return record;
}

/* Removes the record that has `later` newer sends. The result is valid until the next insertion. */
static __always_inline struct send_record *pending_remove_record(struct pending_table *table,
								 __u32 channel, __u32 later)
{
	const __u8 ordinal = *get_last_ordinal(table, channel) - later;
	const __u32 index = pending_record_matches(table, 0, channel, ordinal)
				    ? 0
				    : pending_find_index(table, channel, ordinal);
	struct send_record *const record = pending_get_record(table, index);

	if (record)
		table->used &= ~(1ULL << index);
	return record;
}

/* Records that a handler's mask blocks `signals` from `now` on. */
__noinline int pending_mark_masked(struct pending_table *table, __u64 signals, __u32 thread,
				   __u64 run_delay, __u64 now)
{
	for (__u32 i = 0; table && i < RECORD_COUNT && table->used >> i; i++) {
		struct send_record *const record = &table->records[i];

		if (signals >> record->channel % SIGNALS & 1 && !record->masked &&
		    record->thread == thread && table->used >> i & 1) {
			record->masked = now;
			record->run_delay = run_delay - record->run_delay;
		}
	}
	return 0;
}

#endif
