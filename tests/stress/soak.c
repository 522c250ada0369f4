// SPDX-License-Identifier: BSD-2-Clause
/* Runs every probe and every sink under a light mixed load, for half an hour at full size. */
#include "stress.h"

#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>

#define CALLS_PER_ROUND 10

/* A brief run reports more often, so that a leak in each interval adds up to a measurable size. */
#define BRIEF_INTERVAL_MS 20
#define FULL_WARM_UP_SECONDS 300
#define BRIEF_ALLOWANCE_MIB 1.0

struct mixed_load {
	char disk[32];
	volatile bool stop;
	uint64_t rounds;
};

static void on_signal(int signal)
{
}

static void run_short_process(void)
{
	const pid_t child = MUST(fork());

	if (!child) {
		execlp("true", "true", NULL);
		_exit(EXIT_FAILURE);
	}
	reap_child(child);
}

static void run_mixed_load(void *context)
{
	static _Alignas(BLOCK) char buffer[BLOCK];
	struct mixed_load *const mixed_load = context;
	const int disk = defer_close(open(mixed_load->disk, O_RDONLY | O_DIRECT | O_CLOEXEC));
	const int udp = open_udp_to_self();

	signal(SIGUSR1, on_signal);
	for (; !mixed_load->stop; mixed_load->rounds++) {
		call_getppid(CALLS_PER_ROUND);
		raise(SIGUSR1);
		MUST(pread(disk, buffer, BLOCK, 0));
		MUST(write(udp, buffer, 1));
		MUST(read(udp, buffer, 1));
		if (mixed_load->rounds % 10 == 0)
			run_short_process();
		sleep_for_ns(50 * MS);
	}
}

static void read_forever(void *server)
{
	struct pollfd *const readable = server;

	while (MUST(poll(readable, 1, -1)))
		discard_datagrams(readable->fd);
}

/*
 * Starts a UDP server and returns its port. The server reads immediately, so that no sink backlog
 * is mistaken for a leak.
 */
static int start_server(void)
{
	const int port = find_free_port();
	struct pollfd server = { serve_port(SOCK_DGRAM, port), POLLIN };

	workload_release(workload_start(read_forever, &server));
	return port;
}

static struct process *start_all_plugins(pid_t pid, int port, int statsd, int syslog)
{
	return daemon_start(
		"interval = '%8$ums';\n"
		"probes = { %2$s\n"
		"calls = { plugin = 'syscall-count'; pid = %1$d; syscalls = 'getppid'; };\n"
		"syscall-latency = { pid = %1$d; children = true; by = 'process';\n"
		"slower_than = '10ms'; stacks = true; }; };\n"
		"sinks = { stdout = { format = 'json'; types = [ 'counter', 'histogram' ];\n"
		"probes = [ 'calls', 'block', 'syscall-latency', 'signal-latency', 'probed' ]; };\n"
		"prometheus = { address = '127.0.0.1:%3$d'; };\n"
		"statsd = { address = '127.0.0.1:%4$d'; };\n"
		"syslog = { address = '127.0.0.1:%5$d'; };\n"
		"csv = { path = '%6$s'; }; flamegraph = { path = '%7$s'; }; };",
		pid, format_other_probes(pid), port, statsd, syslog, get_temp_path("csv"),
		create_temp_dir("graphs"), get_test_size(0, 1) ? 1000 : BRIEF_INTERVAL_MS);
}

/* Allowed losses by source and reason: BASE_LOSS_LIMIT plus `percent` per 100 rounds. */
#define BASE_LOSS_LIMIT 50
static const struct allowed_loss {
	const char *pattern;
	unsigned int percent;
	const char *explanation;
} allowed_losses[] = {
	{ "@(runq|offcpu|bursts|softirq) unmatched", 5,
	  "the kernel ran no program for the start or the end" },
	{ "@(offcpu|profile|bursts|syscall-latency) @(truncated|unknown)_stack", 5,
	  "taken in a uprobe's trap, or during process start-up or exit" },
	{ "signal-latency no_timestamp", 0, "the handler had no uprobe yet" },
	{ "@(block|softirq) recursion", 1, "an interrupt re-entered the program" },
	{ "syscall-latency max_series", UINT_MAX,
	  "short processes; their calls are under `other`" },
	{ "block @(unmatched|no_timestamp)", UINT_MAX,
	  "other disks; the test disk is checked separately" },
};

/* Returns a JSON object that maps each "SOURCE REASON" to its total. */
static json_t *sum_losses(struct process *probed)
{
	json_t *const sums = json_object();
	const json_t *const losses = get_records(probed, "lost"), *record;
	size_t i;

	json_array_foreach(losses, i, record) {
		const char *const kind = format_text("%s %s", record_get_label(record, "source"),
						     record_get_label(record, "reason"));
		const json_int_t sum = json_integer_value(json_object_get(sums, kind));

		json_object_set_new(
			sums, kind,
			json_integer(sum + (json_int_t)record_get_number(record, "value")));
	}
	return sums;
}

static const char *find_loss_explanation(const char *kind, uint64_t lost, uint64_t rounds)
{
	for (const struct allowed_loss *allowed_loss = allowed_losses;
	     allowed_loss < allowed_losses + COUNT_OF(allowed_losses); allowed_loss++)
		if (!fnmatch(allowed_loss->pattern, kind, FNM_EXTMATCH) &&
		    lost <= BASE_LOSS_LIMIT + rounds * allowed_loss->percent / 100)
			return allowed_loss->explanation;
	return NULL;
}

static void assert_losses_explained(struct process *probed, uint64_t rounds)
{
	json_t *const sums = sum_losses(probed);
	unsigned int unexplained = 0;
	const json_t *sum;
	const char *kind;

	printf("%lu lost in %lu rounds\n", get_total(probed, "lost"), rounds);
	json_object_foreach(sums, kind, sum) {
		const uint64_t lost = json_integer_value(sum);
		const char *const explanation = find_loss_explanation(kind, lost, rounds);

		if (lost)
			printf("%8lu %s: %s\n", lost, kind, explanation ?: "UNEXPLAINED");
		unexplained += lost && !explanation;
	}
	json_decref(sums);
	printf("%8lu dropped by syslog, which limits its rate\n",
	       get_total(probed, "sink_dropped sink=syslog"));
	assert_int_equal(unexplained, 0);
	assert_int_equal(get_total(probed, "sink_dropped"),
			 get_total(probed, "sink_dropped sink=syslog"));
}

/*
 * The total must be exact except for reported losses. Losses may belong to other disks, so the
 * tolerance is capped.
 */
static void assert_total(struct process *probed, const char *selector, const char *source,
			 uint64_t expected)
{
	const uint64_t actual = get_total(probed, "%s", selector);

	printf("%8lu of %lu in %s\n", actual, expected, selector);
	assert_in_range(expected - actual, 0,
			MIN(get_total(probed, "lost source=%s", source),
			    BASE_LOSS_LIMIT + expected / 1000));
}

static void assert_totals(struct process *probed, const struct loop *disk, uint64_t rounds)
{
	/* udev may read the disk, too. */
	const uint64_t reads = parse_number_after(read_file("/proc/diskstats"),
						  format_text(" %s ", disk->name), 0);

	assert_true(reads >= rounds);
	assert_total(probed, format_text("block_latency device=%s", disk->name), "block", reads);
	assert_total(probed, format_text("block_queue device=%s", disk->name), "block", reads);
	assert_total(probed, "syscall_calls", "calls", rounds * CALLS_PER_ROUND);
	assert_total(probed, "syscall_latency syscall=getppid", "syscall-latency",
		     rounds * CALLS_PER_ROUND);
	assert_total(probed, "signal_delivery signal=*USR1", "signal-latency", rounds);
	assert_total(probed, "signal_handler_run signal=*USR1", "signal-latency", rounds);
}

struct memory {
	double peak, mean; /* in MiB */
};

/*
 * The first third is warm-up. Idle series are retained for FULL_WARM_UP_SECONDS, so a run with a
 * shorter warm-up still accumulates series, and gets an absolute allowance for them. A leak raises
 * both peak and mean, whereas the timing of expiry and heap trimming can raise only one.
 */
static bool is_memory_flat(const struct memory thirds[3], unsigned int seconds)
{
	const double allowance = seconds / 3 < FULL_WARM_UP_SECONDS ? BRIEF_ALLOWANCE_MIB : 0;

	return thirds[2].peak <= thirds[1].peak * 1.05 + allowance ||
	       thirds[2].mean <= thirds[1].mean * 1.05 + allowance;
}

ROOT_TEST(test_memory_is_flat_after_warm_up)
{
	const unsigned int seconds = get_test_size(6, 1800);
	const int statsd = start_server(), syslog = start_server(), port = find_free_port();
	struct mixed_load *const mixed_load = allocate_shared(sizeof(*mixed_load));
	struct process *work, *probed;
	const struct loop *disk;
	struct memory thirds[3] = { 0 };

	work = workload_start(run_mixed_load, mixed_load);
	probed = start_all_plugins(work->pid, port, statsd, syslog);
	/*
	 * Create the disk after the daemon starts, so that the daemon observes all of its requests.
	 */
	disk = loop_new(BLOCK);
	snprintf(mixed_load->disk, sizeof(mixed_load->disk), "%s", disk->path);
	workload_release(work);
	for (unsigned int second = 0; second < seconds; second++) {
		const double size = (double)get_anonymous_bytes(probed) / MIB;
		struct memory *const third = &thirds[second * 3 / seconds];

		third->peak = MAX(third->peak, size);
		third->mean += size * 3 / seconds;
		if (second % 15 == 2)
			assert_true(scrape_total(port, "probed_syscall_calls_total") > 0);
		if (second % 60 == 0)
			printf("minute %2u: %.2f MiB, %zu descriptors\n", second / 60, size,
			       get_footprint(probed).descriptors);
		sleep_for_ns(SECOND);
	}
	mixed_load->stop = true;
	assert_int_equal(process_wait(work)->status, 0);
	daemon_stop(probed);

	for (size_t i = 0; i < COUNT_OF(thirds); i++)
		printf("third %zu: %.2f MiB at the peak, %.2f on average\n", i + 1, thirds[i].peak,
		       thirds[i].mean);
	assert_true(is_memory_flat(thirds, seconds));
	assert_losses_explained(probed, mixed_load->rounds);
	assert_totals(probed, disk, mixed_load->rounds);
}
