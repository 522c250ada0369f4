/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared support for the requests probe's tests. */
#ifndef PLUGINS_REQUESTS_SUPPORT_H
#define PLUGINS_REQUESTS_SUPPORT_H

#include "../../harness/harness.h"

/* Starts a daemon that reports once, when it stops, so that each series has one record. */
PRINTF(1) struct process *start_requests_probe(const char *options, ...);

void send_text(int fd, const char *text);

/* Reads until the data ends with `suffix`. Returns false at the end of the stream. */
bool receive_until(int fd, const char *suffix);

/* Returns the p99 of the one record that matches `selector`. */
uint64_t get_p99_ns(struct process *probed, const char *selector);

/* The latencies that a client measured. */
struct latencies {
	size_t count;
	uint64_t ns[1000];
};

/* Sends `request`, reads a reply that ends with `suffix`, and adds the time to `latencies`. */
void time_exchange(struct latencies *latencies, int fd, const char *request, const char *suffix);

/* Expects that `selector` has the count of `latencies`, and their p99 within 10%. */
void assert_matches_client(struct process *probed, const char *selector,
			   struct latencies *latencies);

#endif
