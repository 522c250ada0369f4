/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef BPF_RUNQ_RUNQ_H
#define BPF_RUNQ_RUNQ_H

#include <linux/types.h>

enum runq_metric {
	RUNQ_WAIT,
	RUNQ_BLAME,
	RUNQ_IN_FLIGHT_SLOW,
};

/* Indexes of runq_blame's label words. */
enum blame_word {
	BLAME_CAUSE,
	BLAME_CULPRIT,
	BLAME_CGROUP = BLAME_CULPRIT + 2
};

enum blame_cause {
	BLAME_NEIGHBOUR,
	BLAME_SELF,
	BLAME_QUOTA,
	BLAME_IDLE,
	BLAME_UNKNOWN,
};

#endif
