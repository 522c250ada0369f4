// SPDX-License-Identifier: BSD-2-Clause
/*
 * Times block requests with the probe's own timestamps. The kernel's issue time is missing on some
 * queues, shared by a batch on others, and stale at the second completion of a write in a flush
 * sequence.
 */
#include "block.h"

#include <asm-generic/errno.h>
#include <probed/bpf.h>

struct gendisk {
	char disk_name[8 * BLOCK_NAME_WORDS];
} PROBED_KERNEL_TYPE;

struct request_queue {
	struct gendisk *disk;
} PROBED_KERNEL_TYPE;

struct blk_mq_hw_ctx {
	struct request_queue *queue;
} PROBED_KERNEL_TYPE;

enum mq_rq_state {
	MQ_RQ_IDLE,
	MQ_RQ_IN_FLIGHT,
	MQ_RQ_COMPLETE,
};

struct blkcg {
	struct cgroup_subsys_state___probed css;
} PROBED_KERNEL_TYPE;

struct blkcg_gq {
	struct blkcg *blkcg;
} PROBED_KERNEL_TYPE;

struct bio {
	struct blkcg_gq *bi_blkg;
} PROBED_KERNEL_TYPE;

struct request {
	struct bio *bio;
	struct request_queue *q;
	struct blk_mq_hw_ctx *mq_hctx;
	unsigned int cmd_flags;
	unsigned int __data_len;
	struct block_device *part;
	__u64 start_time_ns;
	enum mq_rq_state state;
} PROBED_KERNEL_TYPE;

/* The layout before Linux 5.17. */
struct request___disk {
	struct gendisk *rq_disk;
} PROBED_KERNEL_TYPE;

/* Only the zone operations have different values in different kernels. */
enum req_op {
	REQ_OP_READ = 0,
	REQ_OP_WRITE = 1,
	REQ_OP_FLUSH = 2,
	REQ_OP_DISCARD = 3,
	REQ_OP_SECURE_ERASE = 5,
	REQ_OP_ZONE_APPEND = 7,
	REQ_OP_WRITE_ZEROES = 9,
	REQ_OP_DRV_IN = 34,
	REQ_OP_DRV_OUT = 35,
};

#define REQ_OP_MASK 0xff

#define BLK_STS_NOTSUPP 1
#define BLK_STS_TARGET 5
#define BLK_STS_AGAIN 12

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	/* page-aligns the slots, so none spans two cache lines */
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, INFLIGHT_SLOTS);
	__type(key, __u32);
	__type(value, struct inflight_request);
} inflight_table SEC(".maps");

#define INFLIGHT_TABLE ((struct probed_table){ &inflight_table, 64 - INFLIGHT_BITS, 0, 16 })

/*
 * Returns the current time. The store prefetches the request's slot during the clock read, because
 * a request usually completes on a different CPU than the one that issued it.
 */
static __always_inline __u64 prefetch_and_read_clock(__u64 request)
{
	struct inflight_request *const home =
		(void *)probed_table_get_home(INFLIGHT_TABLE, request);

	if (home)
		home->unused = 0;
	return bpf_ktime_get_ns();
}

static __noinline void *search_inflight_table(__u64 request)
{
	return probed_table_search(INFLIGHT_TABLE, request);
}

static __always_inline struct inflight_request *find_inflight_request(__u64 request)
{
	return probed_table_find(INFLIGHT_TABLE, request, search_inflight_table);
}

static __always_inline bool remove_inflight_request(struct inflight_request *entry, __u64 request)
{
	return probed_table_remove(INFLIGHT_TABLE, &entry->header, request);
}

static __always_inline enum block_op get_operation(__u32 cmd_flags)
{
	const __u32 op = cmd_flags & REQ_OP_MASK;

	if (op <= REQ_OP_DISCARD)
		return op;
	if (op == REQ_OP_SECURE_ERASE)
		return BLOCK_SECURE_ERASE;
	if (op == REQ_OP_WRITE_ZEROES)
		return BLOCK_WRITE_ZEROES;
	if (op == REQ_OP_DRV_IN || op == REQ_OP_DRV_OUT)
		return BLOCK_PASSTHROUGH;
	if (bpf_core_enum_value_exists(enum req_op, REQ_OP_ZONE_APPEND) &&
	    op == bpf_core_enum_value(enum req_op, REQ_OP_ZONE_APPEND))
		return BLOCK_ZONE_APPEND;
	return BLOCK_MANAGEMENT;
}

/* Returns NULL for a controller command, which has no disk. */
static __always_inline const struct gendisk *get_disk(const struct request *request)
{
	const struct request___disk *const old = (const void *)request;

	return bpf_core_field_exists(old->rq_disk) ? old->rq_disk : request->q->disk;
}

/* Returns 0 if no option needs the cgroup, or if `request` has no bio, as with a flush. */
static __always_inline __u64 get_cgroup_address(const struct request *request)
{
	if (!probed_needs_owner() || !bpf_core_field_exists(request->bio->bi_blkg))
		return 0;
	return (__u64)BPF_CORE_READ(request, bio, bi_blkg, blkcg, css.cgroup);
}

SEC("tp_btf/block_rq_issue")
int BPF_PROG(on_issue, const struct request *request)
{
	struct inflight_request *entry;
	__u64 now;

	if (!probed_attached())
		return 0;
	now = prefetch_and_read_clock(probed_address(request));
	/* The request already has a slot if its last completion was missed. */
	entry = find_inflight_request(probed_address(request));
	if (entry && probed_counting())
		probed_lose(PROBED_LOST_UNMATCHED);
	/* If the table is full, the completion will be counted as unmatched. */
	entry = entry ?: probed_table_insert(INFLIGHT_TABLE, probed_address(request));
	if (entry) {
		entry->flags = 0;
		entry->issued = now;
	}
	return 0;
}

static __always_inline void fill_labels(__u64 *labels, const struct gendisk *disk, enum block_op op)
{
	/*
	 * The separate pointer lets clang load whole words. A cast at the access would read single
	 * bytes.
	 */
	const __u64 *const name = (const __u64 *)disk->disk_name;

	for (int i = 0; i < BLOCK_NAME_WORDS; i++)
		labels[i] = name[i];
	labels[BLOCK_NAME_WORDS] = op;
}

#define LABELS(words) (words)[0], (words)[1], (words)[2], (words)[3], (words)[4]

/* A requeued request is timed from its last issue. The time before that counts in block_queue. */
SEC("tp_btf/block_rq_requeue")
int BPF_PROG(on_requeue, const struct request *request)
{
	struct inflight_request *const entry = find_inflight_request(probed_address(request));
	const struct gendisk *const disk = get_disk(request);
	struct probed_owner owner;
	__u64 labels[BLOCK_NAME_WORDS + 1];

	if (entry)
		remove_inflight_request(entry, probed_address(request));
	probed_owner_set_cgroup(&owner, get_cgroup_address(request));
	if (disk && probed_selects_owner(&owner) && probed_counting()) {
		fill_labels(labels, disk, get_operation(request->cmd_flags));
		probed_count_owned(BLOCK_REQUEUES, &owner, 1, LABELS(labels));
	}
	return 0;
}

/* The values of one completion. `issued` is 0 unless it ends a request whose issue was recorded. */
struct completion {
	__u64 labels[BLOCK_NAME_WORDS + 1];
	__u64 created, issued, now;
	__u32 bytes;
	__u32 failed;
};

__noinline int record_completion(const struct completion *c, __u64 cgroup_address)
{
	struct probed_owner owner;

	probed_owner_set_cgroup(&owner, cgroup_address);
	if (!c || !probed_selects_owner(&owner))
		return 0;
	if (c->issued && c->created > c->issued) {
		/*
		 * The slot is stale: both an earlier completion and this request's issue were
		 * missed.
		 */
		probed_lose_many(PROBED_LOST_UNMATCHED, 2);
	} else if (c->issued) {
		probed_observe_owned(BLOCK_LATENCY, &owner, c->now - c->issued, LABELS(c->labels));
		if (c->created)
			probed_observe_owned(BLOCK_QUEUE, &owner, c->issued - c->created,
					     LABELS(c->labels));
		else if (c->labels[BLOCK_NAME_WORDS] != BLOCK_PASSTHROUGH)
			probed_lose(PROBED_LOST_NO_TIMESTAMP);
	}
	if (c->bytes)
		probed_count_owned(BLOCK_BYTES, &owner, c->bytes, LABELS(c->labels));
	if (c->failed)
		probed_count_owned(BLOCK_ERRORS, &owner, 1, LABELS(c->labels));
	return 0;
}

/*
 * Returns false for a `status` that is not a device failure: an unsupported operation, or a
 * non-blocking request that must be retried. SCSI reports an unsupported discard or write-zeroes as
 * BLK_STS_TARGET. Before Linux 5.16, `status` is a negative errno.
 */
static __always_inline bool is_failure(int status, enum block_op op)
{
	if (status == BLK_STS_TARGET || status == -EREMOTEIO)
		return op != BLOCK_DISCARD && op != BLOCK_WRITE_ZEROES;
	return status && status != BLK_STS_NOTSUPP && status != -EOPNOTSUPP &&
	       status != BLK_STS_AGAIN && status != -EAGAIN;
}

/* Also fires for each partial completion. __data_len still includes `bytes`. */
SEC("tp_btf/block_rq_complete")
int BPF_PROG(on_complete, const struct request *request, int error, unsigned int bytes)
{
	const __u64 now = prefetch_and_read_clock(probed_address(request));
	struct inflight_request *const entry = find_inflight_request(probed_address(request));
	const struct gendisk *const disk = get_disk(request);
	const enum block_op op = get_operation(request->cmd_flags);
	const bool last = bytes >= request->__data_len;
	const bool failed = is_failure(error, op);
	struct completion c = { .now = now, .bytes = error ? 0 : bytes, .failed = last && failed };

	if (entry && last) {
		c.issued = entry->issued;
		c.failed |= entry->flags & REQUEST_FAILED;
		remove_inflight_request(entry, probed_address(request));
	} else if (entry) {
		entry->flags |= failed ? REQUEST_FAILED : 0;
	} else if (!bytes && op == BLOCK_WRITE) {
		/* This ends a flush sequence, whose write and flushes are already counted. */
		return 0;
	}
	if (!disk || !probed_counting())
		return 0;
	if (!entry && last)
		probed_lose(PROBED_LOST_UNMATCHED);

	fill_labels(c.labels, disk, op);
	/* start_time_ns is stale in a request that the kernel does not account. */
	if (request->part || op == BLOCK_FLUSH)
		c.created = request->start_time_ns;
	return record_completion(&c, get_cgroup_address(request));
}

/* `request` may be freed after disk removal, so check request->q as well as the state. */
static __always_inline bool is_in_flight(const struct request *request)
{
	const enum mq_rq_state state = BPF_CORE_READ(request, state);
	const struct request_queue *const queue = BPF_CORE_READ(request, q);

	return (state == MQ_RQ_IN_FLIGHT || state == MQ_RQ_COMPLETE) && queue &&
	       queue == BPF_CORE_READ(request, mq_hctx, queue);
}

/*
 * Frees the slot on the second sweep only, because a request is briefly idle just after its issue.
 */
static __always_inline void sweep_idle_request(struct inflight_request *entry, __u64 request)
{
	if (!(PROBED_ONCE(entry->flags) & REQUEST_SEEN_IDLE))
		entry->flags |= REQUEST_SEEN_IDLE;
	else if (remove_inflight_request(entry, request))
		probed_lose(PROBED_LOST_UNMATCHED);
}

__noinline int report_in_flight(__u64 address, __u64 issued)
{
	const struct request *const request = (void *)address;
	const struct request___disk *const old = (void *)address;
	const struct gendisk *const disk = bpf_core_field_exists(old->rq_disk)
						   ? BPF_CORE_READ(old, rq_disk)
						   : BPF_CORE_READ(request, q, disk);
	struct probed_owner owner;
	__u64 labels[BLOCK_NAME_WORDS + 1];

	probed_owner_set_cgroup(&owner, get_cgroup_address(request));
	if (!disk || !probed_selects_owner(&owner) ||
	    bpf_core_read(labels, sizeof(disk->disk_name), &disk->disk_name))
		return 0;
	labels[BLOCK_NAME_WORDS] = get_operation(BPF_CORE_READ(request, cmd_flags));
	probed_in_flight_owned(BLOCK_IN_FLIGHT_SLOW, &owner, issued, LABELS(labels));
	return 0;
}

enum scan_mode {
	SCAN_MISSED_COMPLETIONS,
	SCAN_SLOW_REQUESTS,
};

__noinline int scan_slot(__u32 index, enum scan_mode mode)
{
	struct inflight_request *const entry = probed_at(&inflight_table, index);
	const __u64 request = entry ? PROBED_ONCE(entry->header.key) : 0;

	if (!request)
		return 0;
	if (!is_in_flight((const void *)request)) {
		if (mode == SCAN_MISSED_COMPLETIONS)
			sweep_idle_request(entry, request);
	} else if (mode == SCAN_SLOW_REQUESTS) {
		report_in_flight(request, PROBED_ONCE(entry->issued));
	}
	return 0;
}

/* Each loop is in a global function, so that the verifier walks their sum and not their product. */
#define SCAN_STRIDE 256

__noinline int scan_stride(__u32 first, enum scan_mode mode)
{
	for (__u32 i = 0; i < SCAN_STRIDE; i++)
		scan_slot(first + i, mode);
	return 0;
}

static __always_inline int scan_inflight_table(enum scan_mode mode)
{
	for (__u32 first = 0; first < INFLIGHT_SLOTS; first += SCAN_STRIDE)
		scan_stride(first, mode);
	return 0;
}

/*
 * Run by the plugin. A missed completion is normally detected at the request's next issue, which a
 * removed or idle disk never has.
 */
SEC("raw_tp")
int block_sweep(void *unused)
{
	return scan_inflight_table(SCAN_MISSED_COMPLETIONS);
}

SEC("raw_tp")
int block_scan(void *unused)
{
	return scan_inflight_table(SCAN_SLOW_REQUESTS);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
