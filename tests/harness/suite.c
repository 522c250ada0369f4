// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs a program's tests, or only those whose names match argv[1], and cleans up after each test.
 */
#include "harness.h"

#include <fnmatch.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#define MAX_TESTS 256

struct test {
	const char *name;
	void (*body)(void);
	bool needs_root;
};

struct deferred {
	void (*action)(void *);
	void *argument;
	struct deferred *next;
};

static struct test tests[MAX_TESTS];
static size_t test_count;
static struct deferred *deferred;
static bool unfinished;
static volatile sig_atomic_t interrupted;

void add_test(const char *name, void (*body)(void), bool needs_root)
{
	if (test_count == MAX_TESTS)
		abort();
	tests[test_count++] = (struct test){ name, body, needs_root };
}

void fail_test(const char *message, ...)
{
	va_list args;

	va_start(args, message);
	vfprintf(stderr, message, args);
	va_end(args);
	fputc('\n', stderr);
	fail();
	abort();
}

void skip_test(const char *reason, ...)
{
	va_list args;

	va_start(args, reason);
	printf("skipped: %s\n", vformat_text(reason, args));
	va_end(args);
	unfinished = false;
	skip();
	abort();
}

void check_text(const char *text, const char *part, bool expected, const char *file, int line)
{
	if ((strstr(text, part) != NULL) != expected)
		fail_test("%s:%d: \"%s\" is %s:\n%.4000s", file, line, part,
			  expected ? "missing from" : "not expected in", text);
}

void sleep_or_time_out(uint64_t start_ns, const char *condition, const char *file, int line)
{
	const uint64_t waited = get_time_ns() - start_ns;

	if (interrupted)
		fail_test("interrupted");
	if (waited > TIMEOUT_NS)
		fail_test("%s:%d: timed out waiting for %s", file, line, condition);
	sleep_for_ns(waited < 100 * MS ? scale_timeout(MS) : scale_timeout(10 * MS));
}

void defer_cleanup(void (*action)(void *), void *argument)
{
	struct deferred *entry = malloc(sizeof(*entry));

	if (!entry)
		abort();
	*entry = (struct deferred){ action, argument, deferred };
	deferred = entry;
}

void require_vm(void)
{
	if (!getenv("PROBED_TEST_VM"))
		skip_test("runs only under make check-vm");
}

bool has_test_failed(void)
{
	return unfinished;
}

static bool is_privileged(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	MUST(syscall(SYS_capget, &header, sets));
	return sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN);
}

static void run_test_body(void **state)
{
	const struct test *test = *state;

	if (test->needs_root && !is_privileged())
		skip_test("needs root, to load BPF programs");
	unfinished = true;
	test->body();
	unfinished = false;
}

static int run_deferred_actions(void **state)
{
	while (deferred) {
		struct deferred *entry = deferred;

		deferred = entry->next;
		entry->action(entry->argument);
		free(entry);
	}
	if (interrupted)
		exit(128 + interrupted);
	return 0;
}

/* The current test fails at its next wait, so that its clean-up still runs. */
static void on_interrupt(int signal)
{
	interrupted = signal;
}

int main(int argc, char **argv)
{
	static struct CMUnitTest selected[MAX_TESTS];
	const char *pattern = argc > 1 ? argv[1] : "*";
	size_t count = 0;

	for (size_t i = 0; i < test_count; i++)
		if (fnmatch(pattern, tests[i].name, 0) == 0)
			selected[count++] = (struct CMUnitTest){ tests[i].name, run_test_body, NULL,
								 run_deferred_actions, &tests[i] };
	if (count == 0) {
		fprintf(stderr, "usage: %s [PATTERN], which must match one of:\n", argv[0]);
		for (size_t i = 0; i < test_count; i++)
			fprintf(stderr, "  %s\n", tests[i].name);
		return 2;
	}

	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGINT, on_interrupt);
	signal(SIGTERM, on_interrupt);
	setenv("PROBED_PLUGIN_DIR", BUILD_PLUGIN_DIR, 0);
	setenv("PROBED_SYMBOL_HELPER", BUILD_DIR "/probed-symbols", 0);
	unsetenv("JOURNAL_STREAM");
	unsetenv("NOTIFY_SOCKET");
	unsetenv("NO_COLOR");
	return _cmocka_run_group_tests(argv[0], selected, count, NULL, NULL) != 0;
}
