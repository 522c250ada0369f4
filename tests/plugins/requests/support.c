// SPDX-License-Identifier: BSD-2-Clause
#include "support.h"

#include <sys/socket.h>

struct process *start_requests_probe(const char *options, ...)
{
	va_list arguments;
	const char *text;

	va_start(arguments, options);
	text = vformat_text(options, arguments);
	va_end(arguments);
	return daemon_start("interval = '1h'; sinks = { " JSON_SINK
			    " }; probes = { requests = { %s }; };",
			    text);
}

void send_text(int fd, const char *text)
{
	assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

bool receive_until(int fd, const char *suffix)
{
	const size_t suffix_length = strlen(suffix);
	char buffer[65536];
	size_t length = 0;

	while (length < suffix_length ||
	       memcmp(buffer + length - suffix_length, suffix, suffix_length) != 0) {
		ssize_t size;

		if (length > suffix_length) {
			memmove(buffer, buffer + length - suffix_length, suffix_length);
			length = suffix_length;
		}
		size = read(fd, buffer + length, sizeof(buffer) - length);
		if (size <= 0)
			return false;
		length += size;
	}
	return true;
}

uint64_t get_p99_ns(struct process *probed, const char *selector)
{
	const json_t *const records = get_records(probed, "%s", selector);

	assert_int_equal(json_array_size(records), 1);
	return record_get_number(json_array_get(records, 0), "p99_ns");
}

void time_exchange(struct latencies *latencies, int fd, const char *request, const char *suffix)
{
	const uint64_t start = get_time_ns();

	send_text(fd, request);
	assert_true(receive_until(fd, suffix));
	assert_true(latencies->count < COUNT_OF(latencies->ns));
	latencies->ns[latencies->count++] = get_time_ns() - start;
}

static int compare_durations(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

void assert_matches_client(struct process *probed, const char *selector,
			   struct latencies *latencies)
{
	uint64_t p99;

	qsort(latencies->ns, latencies->count, sizeof(*latencies->ns), compare_durations);
	p99 = latencies->ns[(latencies->count * 99 + 99) / 100 - 1];
	assert_int_equal(get_total(probed, "%s", selector), latencies->count);
	assert_in_range(get_p99_ns(probed, selector), p99 * 9 / 10, p99 * 11 / 10);
}
