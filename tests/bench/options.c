// SPDX-License-Identifier: BSD-2-Clause
/* Measures the cost of common options, and of the probes under heavier loads. */
#include "bench.h"

#define LATENCY(options) &getppid_loop, "syscall-latency = { " options " };"
#define PLAIN_LATENCY "syscall-latency = { };"
#define RUNQ(options) &pipe_ping_pong, "runq = { " options " };"

ROW(no_option, LATENCY(""))
ROW(pid_matching, LATENCY("pid = $PID;"))
ROW(pid_other, LATENCY("pid = 1;"))
ROW(children_other, LATENCY("pid = 1; children = true;"))
ROW(comm_matching, LATENCY("comm = 'probed-bench';"))
ROW(comm_other, LATENCY("comm = 'nobody-here';"))
ROW(cgroup_matching, &getppid_in_cgroup, "syscall-latency = { cgroup = '$CGROUP'; };")
ROW(cgroup_other, LATENCY("cgroup = '/nobody-here';"))
ROW(syscalls_other, LATENCY("syscalls = 'fdatasync';"))
ROW(by_process, LATENCY("by = 'process';"), .plain = PLAIN_LATENCY)
ROW(by_cgroup, &getppid_in_cgroup, "syscall-latency = { by = 'cgroup'; };", .plain = PLAIN_LATENCY)
ROW(slower_than, LATENCY("slower_than = '10ms';"))

ROW(runq_by_process, RUNQ("by = 'process';"), "runqlat -P", .plain = "runq = { };")
ROW(runq_blame, RUNQ("blame = true;"), "runqlat")

ROW(two_cpus_count, &getppid_on_two_cpus, "syscall-count = { };", "syscount", 0.42,
    .only_counts = true)
ROW(two_cpus_latency, &getppid_on_two_cpus, "syscall-latency = { };", "syscount -L", 0.5)
ROW(many_threads, &ten_thousand_threads, "runq = { };", "runqlat", 0.35, .in_program_time = true)

#define ALL_PROBES                                                                            \
	"syscall-count = { }; syscall-latency = { }; runq = { }; softirq = { }; block = { };" \
	" signal-latency = { };"
#define ALL_PEERS "syscount\nsyscount -L\nrunqlat\nsoftirqs -d\nbiolatency -D\n" SIGNAL_SCRIPT

ROW(all_together, &pipe_ping_pong, ALL_PROBES " offcpu = { pid = $PID; };",
    ALL_PEERS "\noffcputime -p $PID", 0.35, .silent_peer = true)
ROW(redis, &redis_gets, ALL_PROBES, ALL_PEERS, 0.5)
