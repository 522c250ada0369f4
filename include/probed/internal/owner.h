/* SPDX-License-Identifier: BSD-2-Clause */
/* Filters, labels and events for a struct probed_owner. <probed/bpf.h> documents the public part.
 */
#ifndef PROBED_INTERNAL_OWNER_H
#define PROBED_INTERNAL_OWNER_H

#include <probed/internal/metric.h>

static __always_inline bool probed_needs_owner(void)
{
	return probed_settings.filtered || probed_settings.by & ~PROBED_BY_CPU;
}

static __always_inline void probed_owner_set_task(struct probed_owner *owner, const void *task)
{
	probed_fill_subject(&owner->subject, task, PROBED_BY_THREAD);
	owner->cgroup_address = probed_address(probed_cgroup_find(task, &owner->subject.cgroup));
	owner->has_task = true;
	owner->task_matches = probed_task_matches(task);
}

static __always_inline __u64 probed_cgroup_read_id(__u64 address)
{
	const struct cgroup___probed *const cgroup = (void *)address;

	return BPF_CORE_READ(cgroup, kn, id);
}

static __always_inline void probed_owner_set_cgroup(struct probed_owner *owner, __u64 address)
{
	*owner = (struct probed_owner){ .cgroup_address = address, .task_matches = address != 0 };
	owner->subject.cgroup = address ? probed_cgroup_read_id(address) << 2 : 0;
}

/* Returns false once the cgroup at `address` has been freed, after which its path cannot be read.
 */
static __always_inline bool probed_cgroup_is_alive(__u64 id, __u64 address)
{
	return id && probed_cgroup_read_id(address) == id >> 2;
}

/* As probed_cgroup_look_up(), but takes scalars, so that the owner need not be on the stack. */
__noinline __u64 probed_cgroup_look_up_id(__u64 id, __u64 address)
{
	__u64 word = PROBED_ONCE(*probed_cgroup_get_cache_slot(id));

	if ((word & ~PROBED_CGROUP_MATCHES) == id)
		return word;
	if (!probed_cgroup_is_alive(id, address))
		return PROBED_CGROUP_UNKNOWN;
	word = probed_cgroup_register(id, address);
	PROBED_ONCE(*probed_cgroup_get_cache_slot(id)) = word;
	return word;
}

static __always_inline __u64 probed_owner_look_up_cgroup(const struct probed_owner *owner)
{
	return owner && owner->cgroup_address
		       ? probed_cgroup_look_up_id(owner->subject.cgroup, owner->cgroup_address)
		       : 0;
}

static __always_inline bool probed_selects_owner(const struct probed_owner *owner)
{
	if (!probed_settings.filtered)
		return true;
	return owner && owner->task_matches &&
	       (!probed_settings.has_cgroup_filter ||
		probed_owner_look_up_cgroup(owner) & PROBED_CGROUP_MATCHES);
}

/* Fills in the members of `subject` that `by` selects, except `cgroup`. */
static __always_inline void probed_owner_fill_subject(union probed_subject *subject,
						      const struct probed_owner *owner, __u32 by)
{
	probed_fill_subject(subject, NULL, by);
	if (!owner || !owner->has_task)
		return;
	if (by & PROBED_BY_NAMES)
		__builtin_memcpy(subject->comm, owner->subject.comm, sizeof(subject->comm));
	if (by & (PROBED_BY_PROCESS | PROBED_BY_THREAD))
		subject->pid = owner->subject.pid;
	if (by & PROBED_BY_THREAD) {
		subject->tid = owner->subject.tid;
		__builtin_memcpy(subject->thread, owner->subject.thread, sizeof(subject->thread));
	}
}

static __always_inline __u32 probed_owner_find_series(__u32 metric,
						      const struct probed_owner *owner,
						      const __u64 *labels, int count)
{
	const __u32 by = probed_settings.by;
	struct probed_key key;

	if (by) {
		probed_owner_fill_subject(&key.subject, owner, by);
		if (by & PROBED_BY_CGROUP)
			key.subject.cgroup =
				probed_owner_look_up_cgroup(owner) & ~PROBED_CGROUP_MATCHES;
	}
	return probed_series_look_up_key(metric, &key, by, labels, count);
}

static __always_inline void probed_owner_send_event(__u32 metric, const struct probed_owner *owner,
						    __u64 value, const __u64 *labels, int count)
{
	struct probed_event *const event =
		probed_event_acquire_token()
			? probed_event_reserve(metric, NULL, value, labels, count)
			: NULL;
	__u32 by = probed_settings.by & PROBED_BY_CPU;

	if (!event)
		return;
	if (owner && owner->has_task)
		by |= PROBED_BY_THREAD;
	if (owner && probed_cgroup_is_alive(owner->subject.cgroup, owner->cgroup_address)) {
		by |= PROBED_BY_CGROUP;
		probed_cgroup_read_path(owner->cgroup_address, &event->cgroup);
	}
	event->by = by;
	probed_owner_fill_subject(&event->key.subject, owner, by);
	bpf_ringbuf_submit(event, 0);
}

static __always_inline void probed_owner_add(__u32 metric, const struct probed_owner *owner,
					     __u64 amount, const __u64 *labels, int count)
{
	if (probed_metric_check_type(metric, PROBED_ROWS_COUNTERS))
		probed_add_to_shard(probed_owner_find_series(metric, owner, labels, count), amount);
}

static __always_inline void probed_owner_observe(__u32 metric, const struct probed_owner *owner,
						 __u64 ns, const __u64 *labels, int count,
						 int series_words)
{
	const int words = count < series_words ? count : series_words;

	if (probed_metric_check_type(metric, PROBED_ROWS_HISTOGRAMS) &&
	    probed_observe_and_test_slow(
		    metric, probed_owner_find_series(metric, owner, labels, words), ns))
		probed_owner_send_event(metric, owner, ns, labels, count);
}
#define PROBED_OWNER_OBSERVE(...) probed_owner_observe(__VA_ARGS__, probed_series_words)

static __always_inline void probed_owner_add_in_flight(__u32 metric,
						       const struct probed_owner *owner,
						       __u64 start, const __u64 *labels, int count)
{
	const __u64 deadline = probed_get_passed_deadline(metric, start);

	if (!deadline)
		return;
	probed_owner_add(metric, owner, 1, labels, count);
	if (deadline >= probed_shared.previous_scan_time)
		probed_owner_send_event(metric, owner, probed_shared.scan_time - start, labels,
					count);
}

#endif
