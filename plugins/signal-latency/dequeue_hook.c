// SPDX-License-Identifier: BSD-2-Clause
/* Selects the hook for signalfd and sigwait, which dequeue signals without a tracepoint. */
#include "state.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <unistd.h>

/* A kernel without ftrace loads an fexit program and rejects only the attachment, so try both. */
static bool can_attach_fexit(const char *function)
{
	const struct bpf_insn empty[] = { { BPF_ALU64 | BPF_MOV | BPF_K }, { BPF_JMP | BPF_EXIT } };
	const int function_id = libbpf_find_vmlinux_btf_id(function, BPF_TRACE_FEXIT);
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
		    .attach_btf_id = function_id);
	int program, link;

	if (function_id <= 0)
		return false;
	program = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual BSD/GPL", empty,
				sizeof(empty) / sizeof(*empty), &options);
	if (program < 0)
		return false;
	link = bpf_raw_tracepoint_open(NULL, program);
	if (link >= 0)
		close(link);
	close(program);
	return link >= 0;
}

void dequeue_hook_select(struct probed_instance *self)
{
	/* Only an interrupt can re-enter signal_free, and an interrupt dequeues no signal. */
	probed_ignore_skips(self, "signal_free");
	probed_skip_program(self,
			    can_attach_fexit("dequeue_signal") ? "signal_free" : "signal_dequeue");
}
