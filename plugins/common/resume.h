/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hook that runs in a task when it is back on a CPU, where its user stack can be read. The BPF
 * object defines on_resume for sched_exit_tp and the kprobe on_finish_switch; one is loaded.
 */
#ifndef COMMON_RESUME_H
#define COMMON_RESUME_H

#include <bpf/libbpf.h>
#include <errno.h>
#include <probed/stacks.h>

/* For the `open` hook. Loads neither program unless `is_needed`. */
static inline int resume_select_program(struct probed_instance *self, bool is_needed)
{
	const bool has_tracepoint =
		is_needed && libbpf_find_vmlinux_btf_id("sched_exit_tp", BPF_TRACE_RAW_TP) > 0;
	struct bpf_program *const kprobe = probed_find_program(self, "on_finish_switch");

	if (!kprobe)
		return -ENOENT;
	if (!has_tracepoint)
		probed_skip_program(self, "on_resume");
	if (!is_needed || has_tracepoint)
		probed_skip_program(self, "on_finish_switch");
	bpf_program__set_autoattach(kprobe, false);
	return 0;
}

/* For the `start` hook. The caller destroys `*link`, which stays NULL if no kprobe is needed. */
static inline int resume_attach_kprobe(struct probed_instance *self, struct bpf_link **link)
{
	/* A task calls this function first when it resumes. The compiler may add a suffix. */
	static const char *const names[] = { "finish_task_switch.isra.0", "finish_task_switch" };
	const struct bpf_program *const program = probed_find_program(self, "on_finish_switch");

	if (!bpf_program__autoload(program))
		return 0;
	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
		*link = bpf_program__attach_kprobe(program, false, names[i]);
		if (*link)
			return 0;
	}
	return probed_fail(
		self, errno == ENOENT ? -EOPNOTSUPP : -errno,
		"this kernel has no sched_exit_tp, and a kprobe on finish_task_switch failed: %s",
		probed_cpu_events_error(-errno));
}

#endif
