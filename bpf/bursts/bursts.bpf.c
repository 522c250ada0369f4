// SPDX-License-Identifier: BSD-2-Clause
/* Accounts for each thread's wall time, in bursts of work from one idle wait to the next. */
#include "scan.h"
#include "signals.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* A thread that is never idle has its burst cut at this length. */
#define LONGEST_BURST_NS (1000 * MS)

#define EINTR 4

struct vm_area_struct {
	struct file *vm_file;
} PROBED_KERNEL_TYPE;

/* The program's view of a perf event; the verifier finds the fields by their place in the UAPI. */
struct sample {
	__u64 registers[PROBED_STACK_SAVED_WORDS];
	__u64 period, address;
};

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, void *task)
{
	struct thread *const thread = find_thread(task);

	if (!thread || (thread->phase != BLOCKED && thread->phase != IDLE))
		return 0;
	book_wait(thread, task, bpf_ktime_get_ns(), false);
	queue_up(thread, task);
	return 0;
}

/* Unlike sched_wakeup, this runs in the waker. */
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, void *task)
{
	struct thread *const waiter = find_thread(task);
	struct thread *holder;

	if (!waiter || waiter->phase != BLOCKED || !waiter->on_futex)
		return 0;
	holder = find_thread(probed_current());
	if (holder && holder->traits & IS_FUTEX)
		pass_lock(holder, waiter, bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, void *prev, void *next)
{
	struct thread *const leaver = running(find_thread(prev)), *const taker = find_thread(next);
	__u64 now = 0;

	if (taker && taker->phase != GONE) {
		now = bpf_ktime_get_ns();
		book_wait(taker, next, now, false);
		taker->phase = RUNNING;
	}
	if (!leaver)
		return 0;
	if (probed_may_have_skipped(prev))
		leaver->unplaced = true;
	leave_cpu(leaver, prev, get_switch_state(ctx, preempted, prev), now ?: bpf_ktime_get_ns());
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, void *parent, void *child)
{
	if (find_thread(parent) && probed_selects(child))
		adopt_thread(child);
	return 0;
}

/* A new thread's first burst begins in the run queue, which is not yet chosen at the fork. */
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_first_wakeup, void *task)
{
	struct thread *const thread = find_thread(task);

	if (thread)
		queue_up(thread, task);
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, void *task)
{
	struct thread *const thread = find_thread(task);
	const bool counts = thread && probed_accepts(task);

	if (thread)
		thread->phase = GONE;
	if (counts) {
		end_burst(thread, task, bpf_ktime_get_ns());
		count_thread(task);
	}
	return 0;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_enter, void *regs, long number)
{
	void *const task = probed_current();
	struct thread *const thread = current_thread(task);

	if (!thread)
		return 0;
	if (thread->blocked.ns)
		settle(thread, 0, bpf_ktime_get_ns());
	enter_syscall(thread, task, number);
	thread->io_mark = thread->traits & SYNCS ? cpu_mark(thread, bpf_ktime_get_ns()) : 0;
	if (thread->traits & IS_FUTEX)
		watch_for_unlock(thread, task);
	if (thread->handler_mark && probed_syscall_is_sigreturn(thread->syscall - 1))
		end_handler(thread);
	/* Also if work is ready: a busy event loop never sleeps. */
	if (thread->traits & AWAITS_WORK) {
		next_burst(thread, task);
		thread->unproven = true;
	}
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_return, void *regs, long result)
{
	void *const task = probed_current();
	struct thread *const thread = running(find_thread(task));
	__u32 error;

	if (!thread)
		return 0;
	if (thread->blocked.ns) {
		settle_syscall(thread, task, bpf_ktime_get_ns());
		if (wants_stack(task, &thread->settled))
			take_stack(ctx, &thread->settled);
		thread->overdue = elapsed(thread->start, thread->since) > LONGEST_BURST_NS;
	}
	if (wants_stack(task, &thread->handed_over))
		take_stack(ctx, &thread->handed_over);
	if (thread->overdue)
		next_burst(thread, task);
	error = probed_syscall_errno(thread->syscall - 1, result);
	thread->interrupted = error == EINTR || error == PROBED_ERRNO_INTERRUPTED;
	thread->handed_over.ns = thread->io_mark = 0;
	thread->unproven = thread->unplaced = false;
	thread->traits = 0;
	thread->syscall = 0;
	return 0;
}

SEC("tp_btf/softirq_entry")
int on_softirq(void *ctx)
{
	struct thread *const thread = find_thread(probed_current());

	if (thread)
		thread->softirq_since = bpf_ktime_get_ns();
	return 0;
}

SEC("tp_btf/softirq_exit")
int on_softirq_end(void *ctx)
{
	struct thread *const thread = find_thread(probed_current());

	if (thread) {
		thread->spent[CAUSE_SOFTIRQ] += elapsed(thread->softirq_since, bpf_ktime_get_ns());
		thread->softirq_since = 0;
	}
	return 0;
}

static __noinline void take_sampled_stack(void *ctx, const struct part *part)
{
	probed_stack_interrupted(ctx, BURST_STACKS, part->ns, REASON_LABELS(part->reason));
}

static __noinline void record_sample(const void *task, __u64 ns)
{
	probed_count(BURST_SAMPLED, task, ns);
}

/* Only long bursts are sampled, so that the stacks show what typical ones lack. */
SEC("perf_event")
int on_tick(void *ctx)
{
	void *const task = probed_current();
	struct thread *const thread = current_thread(task);
	const __u64 now = bpf_ktime_get_ns();
	struct part tick = { .reason.cause = CAUSE_CPU, .ns = ((struct sample *)ctx)->period };
	bool is_long;

	if (!thread || thread->softirq_since)
		return 0;
	is_long = cpu_time(thread, now) >= STACK_MIN_CPU_NS;
	if (thread->handler_mark)
		tick.reason = thread->signal;
	else if (is_long && probed_accepts(task) && !is_background(task))
		record_sample(task, tick.ns);
	if ((is_long || thread->handler_mark || thread->saturated) && wants_stack(task, &tick))
		take_sampled_stack(ctx, &tick);
	thread->overdue = elapsed(thread->start, now) > LONGEST_BURST_NS;
	/* Within a syscall, this may have interrupted one of the programs above. */
	if (thread->overdue && !thread->syscall)
		next_burst(thread, task);
	return 0;
}

/*
 * These two come early in a call or fault that goes to a disk. No tracepoint marks the start of a
 * major fault on every architecture, and marking that of each read and write costs a clock read.
 */
static __always_inline int begin_io(void)
{
	struct thread *const thread = find_thread(probed_current());
	__u64 mark;

	if (!thread || (thread->syscall && thread->io_mark))
		return 0;
	mark = cpu_mark(thread, bpf_ktime_get_ns());
	if (!thread->io_mark || mark - thread->io_mark >= LONGEST_FAULT_CPU_NS)
		thread->io_mark = mark;
	return 0;
}

SEC("tp_btf/mm_filemap_add_to_page_cache")
int on_page_added(void *ctx)
{
	return begin_io();
}

SEC("tp_btf/block_bio_queue")
int on_io_queued(void *ctx)
{
	return begin_io();
}

static long note_mapped_file(void *task, const struct vm_area_struct *area, __u64 *file)
{
	*file = (__u64)BPF_CORE_READ(area, vm_file);
	return 0;
}

/* Runs when the fault has been served. One within a syscall was taken for a wait on a disk. */
SEC("perf_event")
int on_major_fault(void *ctx)
{
	void *const task = probed_current();
	struct thread *const thread = find_thread(task);
	__u64 file = 0;

	if (!thread || !thread->blocked.ns)
		return 0;
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_find_vma))
		bpf_find_vma(task, ((struct sample *)ctx)->address, note_mapped_file, &file, 0);
	thread->blocked.reason.cause = CAUSE_FAULTS;
	settle(thread, file, bpf_ktime_get_ns());
	if (wants_stack(task, &thread->settled))
		take_sampled_stack(ctx, &thread->settled);
	return 0;
}
