// SPDX-License-Identifier: BSD-2-Clause
/*
 * signal_generate stores a record with the receiver, and the dequeue removes it. No scheduler hook
 * is used.
 */
#include "handlers.h"

enum {
	SIGILL = 4,
	SIGTRAP = 5,
	SIGBUS = 7,
	SIGFPE = 8,
	SIGKILL = 9,
	SIGSEGV = 11,
	SIGALRM = 14,
	SIGCHLD = 17,
	SIGURG = 23,
	SIGXCPU = 24,
	SIGVTALRM = 26,
	SIGPROF = 27,
	SIGIO = 29,
	SIGSYS = 31,
	SIGRTMIN = 32,
};

enum {
	SI_SIGIO = -5,
	SI_USER = 0,
	SI_KERNEL = 0x80,
};

/* Special values of the tracepoint's siginfo pointer. */
#define SEND_SIG_NOINFO 0
#define SEND_SIG_PRIV 1

/* The signal is pending, but the kernel could not allocate its queue entry. */
#define RESULT_NO_ENTRY 4

/* A thread that has waited longer than this for a CPU was not woken by the current signal. */
#define JUST_WOKEN_NS 50000

/*
 * A flag on a target state: the thread may have been sleeping until this send. The delivery
 * resolves it.
 */
#define POSSIBLY_WOKEN 0x80

/* An older record may belong to a signal that was discarded, so its si_code is compared. */
#define UNCHECKED_AGE_NS 10000

/* An upper bound on the time that the kernel needs to interrupt a running thread. */
#define MAX_INTERRUPT_NS 20000

/* An upper bound on the time from a delivery until the handler's mask takes effect. */
#define MAX_MASKING_NS 50000

#define BURST_WINDOW_NS 1000000000

const volatile __u64 burst_rate;

/* Reads with a helper, because a direct load crashes some kernels and newer verifiers reject it. */
static __always_inline int read_si_code(__u64 address)
{
	const struct kernel_siginfo *info = (void *)address;

	if (address <= SEND_SIG_PRIV)
		return address == SEND_SIG_NOINFO ? SI_USER : SI_KERNEL;
	return BPF_CORE_READ(info, si_code);
}

/* With F_SETSIG, a descriptor can send any signal, with a POLL_* `code` instead of SI_KERNEL. */
static __always_inline enum signal_source classify_source(__u32 signal, int code)
{
	if (code <= SI_USER)
		return code == SI_TIMER	  ? SOURCE_TIMER
		       : code == SI_SIGIO ? SOURCE_IO
					  : SOURCE_PROCESS;
	switch (signal) {
	case SIGCHLD:
		return SOURCE_CHILD;
	case SIGALRM:
	case SIGVTALRM:
	case SIGPROF:
	case SIGXCPU:
		return code == SI_KERNEL ? SOURCE_TIMER : SOURCE_IO;
	case SIGILL:
	case SIGTRAP:
	case SIGBUS:
	case SIGFPE:
	case SIGSEGV:
	case SIGSYS:
		return SOURCE_FAULT;
	case SIGIO:
	case SIGURG:
		return SOURCE_IO;
	default:
		return code == SI_KERNEL ? SOURCE_KERNEL : SOURCE_IO;
	}
}

/* Sets the sender only for a process or child source. Otherwise the current task is unrelated. */
static __noinline void record_sender(struct signal_sender *source_info,
				     const struct task_struct *receiver, __u32 signal, int code)
{
	const struct task_struct *const sender = probed_current();
	/* clone() can set any signal as the exit signal. */
	const bool is_exit_signal =
		sender->flags & PF_EXITING && sender->exit_signal == (int)signal;

	*source_info = (struct signal_sender){ .source = classify_source(
						       is_exit_signal ? SIGCHLD : signal, code) };
	if (source_info->source == SOURCE_PROCESS ||
	    (source_info->source == SOURCE_CHILD && sender->real_parent->tgid == receiver->tgid)) {
		source_info->pid = probed_pid(sender);
		source_info->comm[0] = probed_comm(sender, 0);
		source_info->comm[1] = probed_comm(sender, 1);
	}
}

/* The arguments of one signal_generate event. */
struct send {
	struct task_struct *task;
	/*
	 * Loaded once, because the verifier searches all kernel types at each load of task->signal.
	 */
	const struct signal_struct *group;
	__u32 signal;
	bool shared;
};

/*
 * The kernel has already woken `task`, so a task that was sleeping may now be runnable or running.
 */
static __always_inline __u8 classify_target(const struct send *send, const struct task_struct *task,
					    __u64 waiting)
{
	const bool running = probed_task_is_running(task);

	if (is_blocked(task, send->signal))
		return TARGET_MASKED;
	if (is_in_sigwait(task, send->signal))
		return TARGET_SLEEPING;
	if (running && probed_task_cpu(task) == bpf_get_smp_processor_id())
		return TARGET_RUNNING;
	if (is_stopped(task, send->group))
		return TARGET_STOPPED;
	if (running)
		return TARGET_RUNNING | POSSIBLY_WOKEN;
	if (probed_task_state(task))
		return TARGET_SLEEPING;
	return waiting < JUST_WOKEN_NS ? TARGET_RUNNABLE | POSSIBLY_WOKEN : TARGET_RUNNABLE;
}

static __always_inline void record_target(struct send_record *record, const struct send *send)
{
	const struct task_struct *task = send->task;
	__u64 waiting;

	/*
	 * The kernel redirects a process-directed signal if the addressed thread cannot handle it.
	 */
	if (send->shared && (is_blocked(task, send->signal) || task->flags & PF_EXITING))
		task = send->group->curr_target;
	waiting = get_current_run_delay(task);
	record->thread = task->pid;
	record->target = classify_target(send, task, waiting);
	record->masked = record->target == TARGET_MASKED ? record->sent : 0;
	record->run_delay = record->masked ? 0 : get_run_delay(task) + waiting;
}

/* Counts the entries of `send->signal` in the queue that received it. */
static __always_inline __u32 count_queued_instances(const struct send *send)
{
	return count_queue_entries(send->shared ? probed_address(&send->group->shared_pending.list)
						: probed_address(&send->task->pending.list),
				   send->signal);
}

static __always_inline void record_send(const struct send *send, int code)
{
	const __u64 now = bpf_ktime_get_ns();
	struct task_struct *const owner = send->shared ? send->task->group_leader : send->task;
	struct pending_table *const table = pending_get_table(owner);
	const __u32 channel = get_channel(send->signal, send->shared);
	struct send_record *record;

	/* If there is no table or no free record, the dequeue counts the loss. */
	if (!table)
		return;
	if (table->used) {
		/* POSIX timers queue multiple instances even of a standard signal. */
		const bool queues = send->signal >= SIGRTMIN || code == SI_TIMER;
		const __u32 queued = queues ? count_queued_instances(send) : 0;

		pending_discard_stale(table, channel, queued ? queued - 1 : 0,
				      owner->pending.signal.sig[0],
				      send->group->shared_pending.signal.sig[0]);
	}
	record = pending_add_record(table, channel);
	if (!record)
		return;
	record->sent = now;
	record->code = code;
	record_target(record, send);
	if (probed_get_slower_than(SIGNAL_DELIVERY))
		record_sender(&record->source_info, send->task, send->signal, code);
}

SEC("tp_btf/signal_generate")
int BPF_PROG(signal_generate, __u32 signal, void *info, struct task_struct *task, int shared,
	     __u32 result)
{
	const struct send send = { task, task->signal, signal, shared };
	/*
	 * Without a queue entry, the signal has SI_USER and is coalesced with any queued instance.
	 */
	const bool has_no_entry = result == RESULT_NO_ENTRY;

	if (!probed_attached() || !probed_selects(task))
		return 0;
	if (has_no_entry)
		result = signal >= SIGRTMIN && count_queued_instances(&send) ? RESULT_COALESCED
									     : RESULT_QUEUED;
	/* A fatal signal has already started the group exit, and will never be dequeued. */
	if (result == RESULT_QUEUED && signal != SIGKILL &&
	    !(send.group->flags & SIGNAL_GROUP_EXIT))
		record_send(&send, has_no_entry ? SI_USER : read_si_code(probed_address(info)));
	if (probed_counting())
		probed_count(SIGNAL_SENT, task, 1, SERIES_WORD(signal, result, 0));
	return 0;
}

/* The state of one signal dequeue. */
struct delivery {
	__u64 now;
	struct pending_table *own, *process;
	const struct signal_struct *group; /* loaded once; see struct send */
	__u64 info;
	__u32 signal;
	bool backlog; /* the queue holds more instances than RECORDS_PER_SIGNAL */
};

static __always_inline struct send_record *remove_from_queue(struct delivery *delivery,
							     struct pending_table *table,
							     const struct sigpending *queue,
							     bool shared)
{
	struct send_record *record;
	__u32 later = 0;

	if (!table || !table->used)
		return NULL;
	if (queue->signal.sig[0] & get_signal_bit(delivery->signal))
		later = count_queue_entries(probed_address(&queue->list), delivery->signal) ?: 1;
	if (later >= RECORDS_PER_SIGNAL) {
		delivery->backlog = true;
		return NULL;
	}
	record = pending_remove_record(table, get_channel(delivery->signal, shared), later);
	if (record && delivery->now - record->sent > UNCHECKED_AGE_NS &&
	    record->code != (__u8)read_si_code(delivery->info))
		return NULL;
	return record;
}

/*
 * The tracepoint does not name the queue. If both have a matching record, the older was discarded.
 */
static __always_inline struct send_record *remove_send_record(struct delivery *delivery,
							      const struct task_struct *task)
{
	struct send_record *const shared = remove_from_queue(
		delivery, delivery->process, &delivery->group->shared_pending, true);
	struct send_record *const own =
		remove_from_queue(delivery, delivery->own, &task->pending, false);

	return own && (!shared || own->sent > shared->sent) ? own : shared;
}

/* The durations of one delivery. */
struct timing {
	__u64 series;
	__u64 ns;
	__s64 masked_ns; /* negative if it was never masked */
	__u64 waited_ns;
	struct signal_sender
		*source_info; /* a pointer, so that the other members can stay in registers */
};

/* These functions are not inlined, to stay within the stack limit of Linux 6.1. */

static __noinline void record_delivery(const void *task, const struct signal_sender *source_info,
				       __u64 series, __u64 ns)
{
	observe_with_sender(source_info, SIGNAL_DELIVERY, task, ns, series);
}

static __noinline void record_mask_delay(const void *task, __u64 series, __u64 ns)
{
	probed_observe(SIGNAL_MASK_DELAY, task, ns, series);
}

static __noinline void record_sched_delay(const void *task, __u64 series, __u64 ns)
{
	probed_observe(SIGNAL_SCHED_DELAY, task, ns, series);
}

static __always_inline void record_timing(const void *task, const struct timing *timing)
{
	record_delivery(task, timing->source_info, timing->series, timing->ns);
	if (timing->masked_ns >= 0)
		record_mask_delay(task, timing->series, timing->masked_ns);
	if (timing->waited_ns)
		record_sched_delay(task, timing->series, timing->waited_ns);
}

/* A signal is dequeued as soon as it is unmasked, so all time after `masked` is mask delay. */
static __always_inline void split_delay(struct timing *timing, const struct task_struct *task,
					const struct send_record *record, __u64 now)
{
	const __s64 unmasked = (record->masked ?: now) - record->sent;
	const __s64 waited =
		record->masked ? record->run_delay : get_run_delay(task) - record->run_delay;

	timing->ns = now - record->sent;
	timing->masked_ns = record->masked ? now - record->masked : -1;
	timing->waited_ns = 0;
	if (!has_run_delay() || (!record->masked && record->thread != (__u32)task->pid))
		probed_lose(PROBED_LOST_NO_TIMESTAMP);
	else if (waited > 0 && unmasked > 0)
		timing->waited_ns = waited < unmasked ? waited : unmasked;
}

static __always_inline __u64 make_series_word(struct task_struct *task,
					      const struct send_record *record, __u32 signal)
{
	__u32 target = record->target;

	if (target & POSSIBLY_WOKEN)
		target = record->thread == (__u32)task->pid && was_interrupted(task)
				 ? TARGET_SLEEPING
				 : target & ~POSSIBLY_WOKEN;
	return SERIES_WORD(signal, target, 0);
}

static __always_inline void mask_pending(const struct delivery *delivery,
					 const struct task_struct *task,
					 const struct k_sigaction *action)
{
	const __u64 masked =
		action->sa.sa_mask.sig[0] |
		(action->sa.sa_flags & SA_NODEFER ? 0 : get_signal_bit(delivery->signal));

	if (delivery->process) {
		delivery->process->last_handler.began = delivery->now;
		delivery->process->last_handler.mask = masked;
		delivery->process->last_handler.thread = task->pid;
	}
	if (task->pending.signal.sig[0] & masked)
		pending_mark_masked(delivery->own, masked, task->pid, get_run_delay(task),
				    delivery->now);
	if (delivery->group->shared_pending.signal.sig[0] & masked)
		pending_mark_masked(delivery->process, masked, task->pid, get_run_delay(task),
				    delivery->now);
}

/*
 * A handler's mask takes effect slightly after the delivery. A continuous sender always hits that
 * window, so its signal appears unmasked but waits until the handler returns. Such a signal was
 * sent just after the previous delivery, has a delay that the scheduler does not explain, and is
 * dequeued in sigreturn, where the syscall number is negative.
 */
static __always_inline bool was_masked_after_send(const struct delivery *delivery,
						  struct task_struct *task,
						  const struct send_record *record)
{
	const struct pending_table *const process = delivery->process;
	const __s64 unexplained =
		delivery->now - record->sent - (get_run_delay(task) - record->run_delay);

	return unexplained > MAX_INTERRUPT_NS && record->target & POSSIBLY_WOKEN &&
	       !record->masked && process && process->last_handler.thread == record->thread &&
	       record->thread == (__u32)task->pid &&
	       process->last_handler.mask & get_signal_bit(delivery->signal) &&
	       record->sent - process->last_handler.began < MAX_MASKING_NS && !is_in_syscall(task);
}

static __noinline void report_burst(const struct pending_table *process, const void *task,
				    __u64 handler, __u64 now)
{
	struct burst *const burst = probed_message_reserve(sizeof(*burst));

	if (!burst)
		return;
	burst->handler = handler;
	burst->pid = probed_pid(task);
	burst->comm[0] = probed_comm(task, 0);
	burst->comm[1] = probed_comm(task, 1);
	burst->elapsed_ns = now - process->window_start;
	burst->handling_ns = process->window_handling_ns;
	__builtin_memcpy(burst->taken, process->window_taken, sizeof(burst->taken));
	probed_message_send(burst);
}

/*
 * Counts a signal in the one-second window. Returns true when the count first exceeds `burst_rate`.
 */
static __always_inline bool count_in_window(struct pending_table *process, __u64 index, __u64 now)
{
	if (now - process->window_start >= BURST_WINDOW_NS) {
		process->window_start = now;
		process->window_count = process->window_handling_ns = 0;
		__builtin_memset(process->window_taken, 0, sizeof(process->window_taken));
	}
	if (process->window_count > burst_rate)
		return false;
	barrier_var(index);
	process->window_taken[index % SIGNALS]++;
	return ++process->window_count > burst_rate;
}

static __always_inline bool was_table_full(const struct delivery *delivery)
{
	return delivery->backlog || !delivery->process || delivery->process->overflowed ||
	       (delivery->own && delivery->own->overflowed);
}

/* Fills in `timing`, or returns false if there is nothing to record. */
static __always_inline bool time_delivery(struct delivery *delivery, struct task_struct *task,
					  struct frame *frame, bool counting, struct timing *timing)
{
	struct send_record *const record = remove_send_record(delivery, task);
	__u64 series = delivery->signal;

	if (record && was_masked_after_send(delivery, task, record)) {
		record->target = TARGET_MASKED;
		record->masked = record->sent;
		record->run_delay = 0;
	}
	if (record)
		series = make_series_word(task, record, delivery->signal);
	if (frame)
		frame->series = series;
	if (frame && record) {
		frame->sent = record->sent;
		frame->source_info = record->source_info;
	}
	if (!counting)
		return false;
	if (!record) {
		probed_lose(was_table_full(delivery) ? PROBED_LOST_MAP_FULL
						     : PROBED_LOST_UNMATCHED);
		return false;
	}
	if (delivery->now < record->sent) {
		probed_lose(PROBED_LOST_CLOCK);
		return false;
	}
	timing->series = series;
	*timing->source_info = record->source_info;
	split_delay(timing, task, record, delivery->now);
	return true;
}

/*
 * Records that the current thread dequeued `signal`, under the siglock. `action` is NULL for
 * signalfd and sigwait.
 */
static __always_inline int record_dequeue(__u32 signal, __u64 info,
					  const struct k_sigaction *action)
{
	struct task_struct *const task = probed_current();
	const __u64 handler = action ? (__u64)action->sa.sa_handler : 0;
	struct task_struct *const leader = task->group_leader;
	struct delivery delivery = { .group = task->signal, .signal = signal };
	struct frame *frame = NULL;
	struct signal_sender source_info;
	struct timing timing = { .source_info = &source_info };
	bool counting, timed;

	/* Every thread of an exiting process dequeues a SIGKILL that nobody sent. */
	if (signal == SIGKILL || !probed_attached() || !probed_selects(task))
		return 0;
	counting = probed_counting();
	delivery.now = bpf_ktime_get_ns();
	delivery.info = info;
	delivery.process = pending_get_table(leader);
	delivery.own = task == leader ? delivery.process : pending_find_table(task);
	if (handler > SIG_IGN && probed_metric_on(SIGNAL_HANDLER_ENTRY))
		frame = push_handler_frame(task, action, delivery.now, counting);
	timed = time_delivery(&delivery, task, frame, counting, &timing);
	if (handler > SIG_IGN)
		mask_pending(&delivery, task, action);
	if (burst_rate && delivery.process &&
	    count_in_window(delivery.process, signal - 1, delivery.now) && counting)
		report_burst(delivery.process, task, handler, delivery.now);
	/*
	 * Record last, so that the verifier checks this call once and not once per kind of table
	 * storage.
	 */
	if (timed)
		record_timing(task, &timing);
	return 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(signal_deliver, __u32 signal, void *info, const struct k_sigaction *action)
{
	return record_dequeue(signal, probed_address(info), action);
}

/*
 * For signalfd and sigwait. The last arguments are mask, info and type; Linux 6.12 removed the one
 * before them. Only get_signal() passes the task's own mask, and signal_deliver follows that call.
 */
SEC("fexit/dequeue_signal")
int signal_dequeue(void *context)
{
	const struct task_struct *const task = probed_current();
	const __u64 argument_count = bpf_get_func_arg_cnt(context);
	__u64 mask = 0, info = 0, signal = 0;

	bpf_get_func_ret(context, &signal);
	bpf_get_func_arg(context, argument_count - 3, &mask);
	bpf_get_func_arg(context, argument_count - 2, &info);
	if ((int)signal <= 0 || mask == probed_address(&task->blocked))
		return 0;
	return record_dequeue(signal, info, NULL);
}

/*
 * Replaces signal_dequeue on a kernel without fexit: a dequeue unlinks the signal's queue entry and
 * frees it. The cache may be merged with others of its size, so the contents are checked too.
 */
SEC("tp_btf/kmem_cache_free")
int BPF_PROG(signal_free, unsigned long call_site, void *object, const struct kmem_cache *cache)
{
	const struct sigqueue *entry;
	struct task_struct *task;
	__u32 signal;

	if (cache->object_size != bpf_core_type_size(struct sigqueue))
		return 0;
	task = probed_current();
	entry = (void *)probed_address(object);
	if (!is_in_dequeue_syscall(task) || BPF_CORE_READ(entry, list.next) != &entry->list)
		return 0;
	signal = BPF_CORE_READ(entry, info.si_signo);
	/* An unblocked signal interrupted the syscall, and signal_deliver will record it. */
	if (signal - 1 >= SIGNALS || !is_blocked(task, signal))
		return 0;
	return record_dequeue(signal, (__u64)&entry->info, NULL);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
