// SPDX-License-Identifier: BSD-2-Clause
/* A probe that looks up a name that its BPF object lacks, and ignores the result. */
#include <probed/plugin.h>

__asm__(".pushsection .rodata\n.balign 8\n"
	"object_begin: .incbin \"softirq.bpf.o\"\n"
	"object_end:\n.popsection");
extern const char object_begin[] __attribute__((visibility("hidden")));
extern const char object_end[] __attribute__((visibility("hidden")));

struct misspelled {
	bool map;
};

static int misspelled_open(struct probed_instance *self)
{
	if (((const struct misspelled *)probed_state(self))->map)
		probed_find_map(self, "absent");
	else
		probed_skip_program(self, "absent");
	return 0;
}

static const struct probed_option options[] = {
	{ "map", "Look up a map, not a program.", PROBED_OPTION_BOOL,
	  .field = PROBED_FIELD(struct misspelled, map) },
	{ 0 },
};

PROBED_PLUGIN(PROBED_KIND_PROBE, "misspelled", .state_size = sizeof(struct misspelled),
	      .options = options, .bpf = object_begin, .bpf_end = object_end,
	      .open = misspelled_open);
