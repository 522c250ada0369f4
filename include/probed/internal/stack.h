/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies a task's registers and stack into the stack ring. See <probed/bpf/stack.h>. */
#ifndef PROBED_INTERNAL_STACK_H
#define PROBED_INTERNAL_STACK_H

#include <probed/internal/goroutine.h>
#include <probed/internal/python_capture.h>
#include <probed/internal/series.h>

#define PROBED_STACK_LABELLED(ctx, task, flags, metric, value, ...)                  \
	({                                                                           \
		const __u64 probed_words[] = { 0, __VA_ARGS__ };                     \
		probed_stack_send(ctx, task, flags, metric, value, probed_words + 1, \
				  sizeof(probed_words) / 8 - 1);                     \
	})

#define PROBED_STACK_RED_ZONE 128
/* A stack pointer that is further than this below a known stack top is on a different stack. */
#define PROBED_STACK_MAX_SIZE (16 << 20)
/* The pages to copy from a stack whose top is unknown, such as a coroutine's. */
#define PROBED_STACK_DEFAULT_PAGES 8
/* A process younger than this may exit soon, so its records wake the daemon immediately. */
#define PROBED_RECENT_PROCESS_NS 200000000
/* PF_IO_WORKER and PF_KTHREAD: tasks that never run in user space. */
#define PROBED_STACK_KERNEL_ONLY 0x00200010

struct mm_struct___probed_stack {
	unsigned long start_stack;
} PROBED_KERNEL_TYPE;

struct thread_struct___probed_stack {
#ifdef __TARGET_ARCH_x86
	unsigned long fsbase;
#else
	struct {
		unsigned long tp_value;
	} uw;
#endif
} PROBED_KERNEL_TYPE;

struct cred___probed_stack {
	struct {
		__u32 val;
	} euid;
} PROBED_KERNEL_TYPE;

struct sched_info___probed_stack {
	unsigned long pcount;
} PROBED_KERNEL_TYPE;

struct task_struct___probed_stack {
	unsigned int flags;
	unsigned int in_execve : 1;
	__u64 start_time;
	struct task_struct___probed_stack *group_leader;
	struct pid___probed *thread_pid;
	struct mm_struct___probed_stack *mm;
	const struct cred___probed_stack *real_cred;
	struct sched_info___probed_stack sched_info;
	struct thread_struct___probed_stack thread;
} PROBED_KERNEL_TYPE;

#ifdef __TARGET_ARCH_x86
#define PROBED_THREAD_POINTER(task) ((task)->thread.fsbase)
#else
#define PROBED_THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#endif

const volatile struct probed_stack_settings probed_stack_settings SEC(".rodata.stacks");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, PROBED_STACK_RING_SIZE);
} probed_stacks SEC(".maps");

static __always_inline bool probed_events_have_stacks(void)
{
	return probed_stack_settings.with_events;
}

static __always_inline bool probed_has_user_stack(const void *task)
{
	const struct task_struct___probed_stack *const t = task;

	return t->mm && !(t->flags & PROBED_STACK_KERNEL_ONLY);
}

/*
 * During exec, the task's registers may be the old program's while its memory is the new program's.
 */
static __always_inline bool probed_is_in_exec(const struct task_struct___probed_stack *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

static __always_inline void probed_stack_fill_header(struct probed_stack_task *identity,
						     const struct task_struct___probed_stack *task)
{
	const struct pid___probed *const pid =
		(void *)probed_address(task->group_leader->thread_pid);
	const struct upid___probed *const innermost =
		(void *)((const char *)&pid->numbers +
			 (__u64)BPF_CORE_READ(pid, level) *
				 bpf_core_type_size(struct upid___probed));

	identity->time = bpf_ktime_get_ns();
	identity->born = task->group_leader->start_time;
	identity->pid = probed_pid(task);
	identity->tid = probed_tid(task);
	identity->inner_pid = BPF_CORE_READ(innermost, nr);
	identity->uid = task->real_cred->euid.val;
}

static __always_inline bool probed_is_recent_process(const struct probed_stack_task *task)
{
	return task->time - task->born < PROBED_RECENT_PROCESS_NS;
}

static __always_inline void probed_stack_expect(const void *task)
{
	struct probed_stack_task identity;

	if (!probed_has_user_stack(task))
		return;
	probed_stack_fill_header(&identity, task);
	bpf_ringbuf_output(&probed_stacks, &identity, sizeof(identity),
			   probed_is_recent_process(&identity) ? BPF_RB_FORCE_WAKEUP
							       : BPF_RB_NO_WAKEUP);
}

/*
 * Returns the pages from `first_page` to the stack top, or 0 if the top is unknown. libc puts a
 * thread's TCB at the top.
 */
static __always_inline __u64 probed_stack_count_pages(const struct task_struct___probed_stack *task,
						      __u64 first_page)
{
	__u64 distance = task->mm->start_stack - first_page;

	if (distance >= PROBED_STACK_MAX_SIZE)
		distance = PROBED_THREAD_POINTER(task) - first_page;
	return distance < PROBED_STACK_MAX_SIZE ? distance / PROBED_STACK_PAGE + 1 : 0;
}

static __always_inline __u64 probed_read_user_word(void *context, __u64 address)
{
	__u64 word;

	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* Global, so that the verifier checks it once. `saved` is the address of the task's pt_regs. */
__noinline int probed_stack_find_goroutine(__u64 saved, __u64 thread_pointer,
					   struct probed_goroutine *goroutine)
{
	__u64 g_register, sp;

	bpf_probe_read_kernel(&g_register, sizeof(g_register),
			      (__u64 *)saved + PROBED_STACK_GO_REGISTER);
	bpf_probe_read_kernel(&sp, sizeof(sp), (__u64 *)saved + PROBED_STACK_SP);
	if (goroutine)
		probed_go_find_goroutine(probed_read_user_word, NULL, g_register, thread_pointer,
					 sp, goroutine);
	return 0;
}

static __always_inline void probed_stack_copy(struct probed_stack_record *record, __u64 capacity,
					      bool is_top_unknown)
{
	for (__u64 page = 0; page < capacity; page++) {
		const __u64 extra_page = page - record->page_count;
		const bool is_goroutine = page >= record->page_count;
		const __u64 address =
			is_goroutine ? record->goroutine.first_page + extra_page * PROBED_STACK_PAGE
				     : record->first_page + page * PROBED_STACK_PAGE;

		if (is_goroutine &&
		    (!record->goroutine.first_page || extra_page >= PROBED_GOROUTINE_PAGES))
			break;
		/*
		 * A failed read leaves zeros. Below a known top, such a page has never been
		 * accessed.
		 */
		if (bpf_probe_read_user(record->pages + page * PROBED_STACK_PAGE, PROBED_STACK_PAGE,
					(void *)address) &&
		    is_top_unknown && page && !record->goroutine.first_page)
			record->page_count = page;
	}
}

static __always_inline void probed_stack_copy_python(struct probed_stack_record *record,
						     __u64 capacity)
{
	for (__u64 page = 0; page < capacity; page++)
		if (page >= record->page_count)
			probed_stack_copy_python_page(
				&record->python,
				(void *)(record->pages + page * PROBED_STACK_PAGE));
}

/* Reserves a record, and fills in the user stack. */
static __always_inline struct probed_stack_record *probed_stack_reserve(void *task, __u32 flags)
{
	const struct task_struct___probed_stack *const t = task;
	const __u64 *const saved = (void *)probed_address((void *)bpf_task_pt_regs(task));
	__u64 first_page = 0, extent = 0, pages = 0, extra_pages = 0, capacity = 0;
	struct probed_goroutine goroutine = { 0 };
	struct probed_python_cursor python = { 0 };
	struct probed_stack_record *record;

	if (probed_has_user_stack(task) && !probed_is_in_exec(task)) {
		flags |= PROBED_STACK_USER;
		bpf_probe_read_kernel(&first_page, sizeof(first_page), saved + PROBED_STACK_SP);
		first_page = (first_page - PROBED_STACK_RED_ZONE) & -PROBED_STACK_PAGE;
		if (!(flags & PROBED_STACK_BLOCKED))
			probed_stack_find_goroutine((__u64)saved, PROBED_THREAD_POINTER(t),
						    &goroutine);
		extent = goroutine.stack_top && !goroutine.first_page
				 ? (goroutine.stack_top - first_page) / PROBED_STACK_PAGE + 1
				 : probed_stack_count_pages(task, first_page);
		extra_pages = goroutine.first_page ? PROBED_GOROUTINE_PAGES : 0;
		if (!(flags & PROBED_STACK_BLOCKED) && !goroutine.stack_top)
			extra_pages =
				(__u32)probed_stack_find_python(PROBED_THREAD_POINTER(t), &python);
		pages = extent ?: PROBED_STACK_DEFAULT_PAGES;
		if (pages > PROBED_STACK_MAX_PAGES - extra_pages)
			pages = PROBED_STACK_MAX_PAGES - extra_pages;
	}
	/* The verifier needs a constant size, so it checks each of the few possible sizes. */
	if (pages && !(flags & PROBED_STACK_BLOCKED))
		for (capacity = 2;
		     capacity < pages + extra_pages && capacity < PROBED_STACK_MAX_PAGES;
		     capacity *= 2)
			;
	record = bpf_ringbuf_reserve(&probed_stacks, sizeof(*record) + capacity * PROBED_STACK_PAGE,
				     0);
	if (!record) {
		probed_lose(PROBED_LOST_RING_FULL);
		return NULL;
	}
	record->flags = flags;
	record->first_page = first_page;
	record->page_count = pages;
	record->thread_pointer = PROBED_THREAD_POINTER(t);
	record->goroutine = goroutine;
	record->python = python;
	bpf_probe_read_kernel(record->registers, PROBED_STACK_SAVED_WORDS * sizeof(*saved), saved);
	probed_stack_copy(record, capacity, !extent);
	if (record->python.frame)
		probed_stack_copy_python(record, capacity);
	return record;
}

/* The daemon polls the ring periodically, because a wakeup costs more than a stack capture. */
static __always_inline bool probed_stack_is_urgent(const struct probed_stack_record *record)
{
	return record->flags & PROBED_STACK_BLOCKED || probed_is_recent_process(&record->task) ||
	       bpf_ringbuf_query(&probed_stacks, BPF_RB_AVAIL_DATA) > PROBED_STACK_RING_SIZE / 8;
}

/* `words` holds the value and then all the label words. */
static __noinline bool probed_stack_capture(void *ctx, const void *task, __u32 flags, __u32 metric,
					    const __u64 *words)
{
	const __u32 by = probed_settings.by |
			 (flags & PROBED_STACK_EVENT ? PROBED_BY_THREAD | PROBED_BY_CGROUP : 0);
	struct probed_stack_record *const record = probed_stack_reserve((void *)task, flags);
	const struct task_struct___probed_stack *const t = task;

	if (!record)
		return false;
	record->client = probed_stack_settings.client;
	record->runs = bpf_core_field_exists(t->sched_info) ? t->sched_info.pcount : 0;
	record->kernel_size =
		ctx ? bpf_get_stack(ctx, record->kernel, sizeof(record->kernel), 0)
		    : bpf_get_task_stack((void *)task, record->kernel, sizeof(record->kernel), 0);
	probed_stack_fill_header(&record->task, task);
	probed_event_fill(&record->event, metric, task, words[0], words + 1, PROBED_LABEL_WORDS,
			  by);
	__sync_fetch_and_add(&probed_shared.stacks_sent, 1);
	bpf_ringbuf_submit(record,
			   probed_stack_is_urgent(record) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
	return true;
}

static __always_inline bool probed_stack_send(void *ctx, const void *task, __u32 flags,
					      __u32 metric, __u64 value, const __u64 *labels,
					      int count)
{
	__u64 words[1 + PROBED_LABEL_WORDS] = { value };

#pragma unroll
	for (int i = 0; i < count; i++)
		words[1 + i] = labels[i];
	return probed_stack_capture(ctx, task, flags, metric, words);
}

#endif
