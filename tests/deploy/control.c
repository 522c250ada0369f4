// SPDX-License-Identifier: BSD-2-Clause
/* Tests of probed reload, probed status, the overhead metrics and the watchdog. */
#include "../harness/harness.h"

#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define CONTROLLED "control_socket = 'control';\n"
#define COUNTER "calls = { plugin = 'syscall-count'; pid = %d; };"
#define CALLS 1000

static struct process *run_control_command(const struct process *probed, const char *command)
{
	return run_command(PROBED, command, "-c", probed->config);
}

static void rewrite_config(const struct process *probed, const char *config)
{
	copy_file(write_config_file("%s", config), probed->config);
}

/* Returns the cell at `column` (from 0) in the status row that begins with `name`. */
static const char *get_status_cell(const char *status, const char *name, int column)
{
	const char *at = strstr(status, format_text("\n%s ", name));

	if (!at)
		fail_test("no row for %s in:\n%s", name, status);
	for (at++; column--; at += strspn(at, " "))
		at += strcspn(at, " ");
	return format_text("%.*s", (int)strcspn(at, " \n"), at);
}

static int connect_to_control_socket(void)
{
	const int fd = defer_close(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", get_temp_path("control"));
	return connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -errno : fd;
}

ROOT_TEST(test_reload_takes_effect_before_command_returns)
{
	struct process *work = caller_start(CALLS);
	struct process *probed = daemon_start(CONTROLLED WITH_PROBES(""));
	struct process *reload;

	rewrite_config(probed, format_text(CONTROLLED WITH_PROBES(COUNTER), work->pid));
	reload = run_control_command(probed, "reload");
	assert_int_equal(reload->status, 0);
	assert_contains(get_stdout(reload), format_text("reloaded %s\n", probed->config));
	workload_step(work);
	daemon_stop(probed);
	assert_int_equal(get_total(probed, "syscall_calls syscall=getppid"), CALLS);
}

TEST(test_rejected_reload_reports_cause)
{
	struct process *probed = daemon_start(CONTROLLED);
	struct process *reload;

	rewrite_config(probed, CONTROLLED "probes = { runq = { slower_then = '1s'; }; };");
	reload = run_control_command(probed, "reload");
	assert_int_equal(reload->status, 1);
	assert_contains(get_stderr(reload), format_text("%s:2: ", probed->config));
	assert_contains(get_stderr(reload), "slower_than");
	assert_contains(get_stderr(reload), "the previous configuration remains active");
	assert_contains(get_stdout(run_control_command(probed, "status")), "0 ok, 1 refused");
}

TEST(test_socket_flag_overrides_config_across_reloads)
{
	const char *path = get_temp_path("fixed");
	struct process *probed = daemon_launch((struct launch){ .argv = ARGV(PROBED, "-s", path) },
					       write_config_file(" "));
	struct process *reload;

	assert_contains(get_stderr(run_control_command(probed, "reload")),
			"sets no control_socket");
	rewrite_config(probed, "probes = {");
	assert_contains(get_stderr(run_control_command(probed, "reload")),
			"cannot read control_socket from");
	reload = run_command(PROBED, "reload", "--socket", path);
	assert_int_equal(reload->status, 1);
	assert_contains(get_stderr(reload), "reload refused");
	rewrite_config(probed, CONTROLLED);
	assert_int_equal(run_command(PROBED, "reload", "-s", path)->status, 0);
	assert_contains(get_stdout(run_control_command(probed, "status")), "1 ok, 1 refused");
}

TEST(test_socket_moves_only_on_accepted_reload)
{
	const char *old = get_temp_path("control"), *new = get_temp_path("moved");
	struct process *probed = daemon_start(CONTROLLED);

	rewrite_config(probed,
		       "control_socket = 'moved'; sinks = { csv = { path = '/proc/none/x'; }; };");
	assert_int_equal(run_command(PROBED, "reload", "-s", old)->status, 1);
	assert_int_equal(access(new, F_OK), -1);
	rewrite_config(probed, "control_socket = '/proc/none/x';");
	assert_contains(get_stderr(run_command(PROBED, "reload", "-s", old)), "cannot listen");

	rewrite_config(probed, "control_socket = 'moved';");
	assert_int_equal(run_command(PROBED, "reload", "-s", old)->status, 0);
	assert_int_equal(access(old, F_OK), -1);
	assert_int_equal(run_control_command(probed, "reload")->status, 0);
	daemon_stop(probed);
	assert_int_equal(access(new, F_OK), -1);
	assert_contains(get_stderr(run_control_command(probed, "status")), "is probed running");
}

TEST(test_socket_is_replaced_only_if_stale)
{
	struct process *first = daemon_start(CONTROLLED);

	assert_contains(get_stderr(run_command(PROBED, "-c", first->config)),
			"Address already in use");
	assert_int_equal(run_control_command(first, "reload")->status, 0);
	process_kill(first, SIGKILL);
	assert_int_equal(run_control_command(daemon_start(CONTROLLED), "reload")->status, 0);
}

TEST(test_sighup_restores_a_deleted_socket)
{
	struct process *probed = daemon_start(CONTROLLED);

	MUST(unlink(get_temp_path("control")));
	daemon_send_sighup(probed);
	assert_contains(get_stdout(run_control_command(probed, "status")), "1 ok, 0 refused");
	MUST(unlink(get_temp_path("control")));
	daemon_reload(probed, "probes = {");
	assert_contains(get_stdout(run_command(PROBED, "status", "-s", get_temp_path("control"))),
			"1 refused");
	daemon_stop(probed);
	assert_int_equal(access(get_temp_path("control"), F_OK), -1);
}

TEST(test_exiting_daemon_keeps_the_sockets_of_another)
{
	const char *metrics_path = get_temp_path("metrics");
	const char *config = format_text(
		CONTROLLED "sinks = { prometheus = { address = '%s'; }; };", metrics_path);
	struct process *first = daemon_start("%s", config), *second;

	MUST(unlink(get_temp_path("control")));
	MUST(unlink(metrics_path));
	second = daemon_start("%s", config);
	daemon_stop(first);
	assert_contains(get_stdout(run_control_command(second, "status")),
			format_text("pid %d\n", second->pid));
	assert_int_equal(access(metrics_path, F_OK), 0);
}

TEST(test_client_over_limit_gets_busy_error)
{
	struct process *probed = daemon_start(CONTROLLED), *status;

	for (int i = 0; i < 32; i++)
		MUST(connect_to_control_socket());
	status = run_control_command(probed, "status");
	assert_int_equal(status->status, 1);
	assert_contains(get_stderr(status), "busy with 32 other callers");
}

TEST(test_unused_signals_are_ignored)
{
	const int signals[] = { SIGUSR1, SIGUSR2, SIGALRM,  SIGVTALRM,	  SIGPROF,
				SIGIO,	 SIGPWR,  SIGRTMIN, SIGRTMIN + 1, SIGRTMAX };
	struct process *probed = daemon_start(CONTROLLED);

	for (size_t i = 0; i < COUNT_OF(signals); i++)
		MUST(kill(probed->pid, signals[i]));
	assert_contains(get_stdout(run_control_command(probed, "status")), "0 ok, 0 refused");
	daemon_stop(probed);
}

static void call_as_nobody(void *unused)
{
	char reply;
	int fd;

	drop_privilege(NULL);
	assert_int_equal(connect_to_control_socket(), -EACCES);
	wait_at_barrier();
	fd = MUST(connect_to_control_socket());
	send(fd, "reload\n", strlen("reload\n"), MSG_NOSIGNAL);
	assert_true(read(fd, &reply, 1) <= 0);
}

ROOT_TEST(test_socket_rejects_other_users)
{
	struct process *probed = daemon_start(CONTROLLED);
	struct process *nobody = workload_start(call_as_nobody, NULL);
	struct stat file;

	MUST(stat(get_temp_path("control"), &file));
	assert_int_equal(file.st_mode & ALLPERMS, 0600);
	workload_step(nobody);
	MUST(chmod(get_temp_path("control"), 0666));
	workload_finish(nobody);
	assert_contains(get_stdout(run_control_command(probed, "status")), "0 ok, 0 refused");
}

TEST(test_malformed_clients_do_not_block_others)
{
	static const char *const requests[] = {
		"",
		"rel",
		"dance\n",
		"status\n",
		"a line that is longer than any request, and that does not come to an end",
	};
	struct process *probed = daemon_start(CONTROLLED);

	for (size_t i = 0; i < COUNT_OF(requests); i++) {
		const int open_fd = MUST(connect_to_control_socket()),
			  closed_fd = MUST(connect_to_control_socket());

		MUST(write(open_fd, requests[i], strlen(requests[i])));
		MUST(write(closed_fd, requests[i], strlen(requests[i])));
		shutdown(closed_fd, SHUT_RDWR);
	}
	assert_int_equal(run_control_command(probed, "status")->status, 0);
	MUST(write(connect_to_control_socket(), "status\n", strlen("status\n")));
	daemon_stop(probed);
}

static void call_getppid_forever(void *unused)
{
	for (;;) {
		call_getppid(CALLS);
		sleep_for_ns(MS);
	}
}

/* Returns the sum of `field` over the daemon's fdinfo files that contain `kind`. */
static uint64_t sum_fdinfo_field(const struct process *probed, const char *kind, const char *field)
{
	uint64_t sum = 0;
	glob_t found;

	assert_int_equal(glob(format_text("/proc/%d/fdinfo/*", probed->pid), 0, NULL, &found), 0);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *file = fopen(found.gl_pathv[i], "re");
		char info[4096] = "";

		if (file && fread(info, 1, sizeof(info) - 1, file) && strstr(info, kind))
			sum += parse_number_after(info, field, 0);
		if (file)
			fclose(file);
	}
	globfree(&found);
	return sum;
}

static bool is_bpf_stats_disabled(const struct process *probed)
{
	return strstr(get_stdout(run_command("ls", "-l", format_text("/proc/%d/fd", probed->pid))),
		      "bpf-stats") == NULL;
}

ROOT_TEST(test_status_shows_rates_and_costs)
{
	struct process *work = workload_start(call_getppid_forever, NULL);
	struct process *probed = daemon_start(CONTROLLED WITH_PROBES(COUNTER), work->pid);
	const char *status;

	workload_release(work);
	status = get_stdout(run_control_command(probed, "status"));
	assert_string_equal(get_status_cell(status, "calls", 1), "syscall-count");
	assert_string_equal(get_status_cell(status, "calls", 2), "running");
	assert_true(strtod(get_status_cell(status, "calls", 3), NULL) > 0);
	assert_true(strtod(get_status_cell(status, "calls", 4), NULL) > 0);
	assert_string_equal(get_status_cell(status, "stdout", 2), "running");
	wait_until(is_bpf_stats_disabled(probed));

	/*
	 * The estimate covers the whole run, whereas the kernel's run_time_ns covers only the
	 * sampled periods.
	 */
	wait_until(get_total(probed, "probe_cpu source=calls") > 0);
	assert_true(get_total(probed, "probe_cpu source=probed") > 0);
	wait_until(get_total(probed, "probe_cpu source=calls") >=
		   sum_fdinfo_field(probed, "prog_type:", "run_time_ns:") * 9 / 10);
	assert_int_equal(
		record_get_number(json_array_get(get_records(probed, "memory source=calls"), 0),
				  "value"),
		sum_fdinfo_field(probed, "map_type:", "memlock:"));
}

ROOT_TEST(test_stack_ring_memory_is_counted_once)
{
	struct process *probed = daemon_start(
		CONTROLLED WITH_PROBES(
			"a = { plugin = 'profile'; pid = %1$d; }; b = { plugin = 'profile'; pid = %1$d; };"),
		caller_start(1)->pid);
	const uint64_t ring = 8 << 20;

	assert_int_equal(run_control_command(probed, "status")->status, 0);
	daemon_stop(probed);
	assert_in_range(record_get_number(json_array_get(get_records(probed, "memory source=a"), 0),
					  "value"),
			ring / 2, ring - 1);
}

ROOT_TEST(test_status_shows_losses_and_outages)
{
	struct process *work = caller_start(CALLS);
	struct process *probed = daemon_start(
		CONTROLLED
		"interval = '1h';"
		"probes = { api = { plugin = 'syscall-latency'; pid = %d; syscalls = 'getppid';"
		"                   slower_than = '1ns'; max_events = 0; };"
		"           loud = { plugin = 'syscall-latency'; pid = %d; slower_than = '1ns'; }; };"
		"sinks = { syslog = { address = '%s'; }; };",
		work->pid, work->pid, get_temp_path("no-syslog"));
	const char *status;

	workload_step(work);
	wait_until(strstr(get_stderr(probed), "no-syslog"));
	status = get_stdout(run_control_command(probed, "status"));
	assert_contains(status, format_text("api: lost %d (max_events)\n", CALLS));
	assert_string_equal(get_status_cell(status, "syslog", 2), "failing");
	assert_contains(strstr(status, "\nsyslog: "), "no-syslog");
}

static void enable_watchdog(void *unused)
{
	setenv("WATCHDOG_USEC", "20000", 1);
}

static bool receive_watchdog_ping(const struct process *probed)
{
	char notice[64] = "";

	return recv(probed->channel, notice, sizeof(notice) - 1, 0) > 0 &&
	       !strcmp(notice, "WATCHDOG=1");
}

TEST(test_watchdog_is_pinged)
{
	struct process *probed = daemon_launch((struct launch){ .prepare = enable_watchdog },
					       write_config_file(" "));

	for (int ping = 0; ping < 3; ping++)
		wait_until(receive_watchdog_ping(probed));
}

ROOT_TEST(test_reload_without_probes_warns_client)
{
	struct process *probed =
		daemon_start("control_socket = 'control';" WITH_PROBES("softirq = { };"));
	struct process *reload;

	write_file(probed->config, "control_socket = \"control\";");
	reload = run_command(PROBED, "reload", "-c", probed->config);
	assert_int_equal(reload->status, 0);
	assert_contains(get_stdout(reload), "enables no probe");
	daemon_stop(probed);
}
