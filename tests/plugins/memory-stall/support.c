// SPDX-License-Identifier: BSD-2-Clause
#include "support.h"

#include <sys/resource.h>

uint64_t read_counter(const char *directory, const char *file, const char *key)
{
	return parse_number_after(read_file(format_text("%s/%s", directory, file)), key, 0);
}

struct cgroup *create_memory_v2_cgroup(void)
{
	struct cgroup *cgroup = cgroup_new("limited");

	write_file(format_text("%s/../../cgroup.subtree_control", cgroup->directory), "+memory");
	write_file(format_text("%s/../cgroup.subtree_control", cgroup->directory), "+memory");
	return cgroup;
}

void read_device(void *loop)
{
	const int fd = MUST(open(((const struct loop *)loop)->path, O_RDONLY));
	static char chunk[CHUNK_SIZE];

	pin_to_cpu(0);
	while (MUST(read(fd, chunk, sizeof(chunk))) > 0)
		;
	wait_at_barrier();
}

struct usage read_usage(void)
{
	struct rusage usage;

	MUST(getrusage(RUSAGE_SELF, &usage));
	return (struct usage){ get_time_ns(), get_cpu_time(getpid()),
			       parse_number_after(read_file("/proc/self/schedstat"), "", 1),
			       usage.ru_nvcsw };
}

struct usage get_usage_since(struct usage start)
{
	const struct usage end = read_usage();

	return (struct usage){ end.elapsed_ns - start.elapsed_ns, end.cpu_ns - start.cpu_ns,
			       end.run_queue_ns - start.run_queue_ns,
			       end.sleep_count - start.sleep_count };
}

void assert_stalls_cover_sleeps(struct process *probed, const char *kind, const struct usage *usage)
{
	const uint64_t sleep_ns = usage->elapsed_ns - usage->cpu_ns - usage->run_queue_ns;

	assert_in_range(sleep_ns, 50 * MS, usage->elapsed_ns);
	assert_in_range(get_total_ns(probed, "memory_stall kind=%s", kind), sleep_ns * 8 / 10,
			usage->elapsed_ns);
}
