// SPDX-License-Identifier: BSD-2-Clause
/* Cgroups, loop devices and ports that are private to the test. */
#include "harness.h"

#include <arpa/inet.h>
#include <ftw.h>
#include <linux/loop.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static const char *find_mount(const char *type, const char *option)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const char *directory = NULL;
	const struct mntent *entry;

	assert_non_null(mounts);
	while (!directory && (entry = getmntent(mounts)))
		if (strcmp(entry->mnt_type, type) == 0 && hasmntopt(entry, option))
			directory = format_text("%s", entry->mnt_dir);
	endmntent(mounts);
	return directory;
}

/* Kills all processes that remain in the cgroup. */
static void kill_cgroup_members(const char *directory)
{
	char path[4096], line[32];
	FILE *members;

	snprintf(path, sizeof(path), "%s/cgroup.procs", directory);
	members = fopen(path, "re");
	if (!members)
		return;
	while (fgets(line, sizeof(line), members)) {
		const pid_t pid = (pid_t)strtol(line, NULL, 10);

		if (pid > 0 && pid != getpid())
			kill(pid, SIGKILL);
	}
	fclose(members);
}

static int remove_cgroup(const char *path, const struct stat *status, int type,
			 struct FTW *position)
{
	const uint64_t deadline = get_time_ns() + TIMEOUT_NS;

	while (type == FTW_DP && rmdir(path) < 0 && errno == EBUSY && get_time_ns() < deadline) {
		kill_cgroup_members(path);
		sleep_for_ns(MS);
	}
	return 0;
}

static void remove_cgroups(void *top)
{
	nftw(top, remove_cgroup, 16, FTW_DEPTH | FTW_PHYS);
}

struct cgroup *cgroup_describe(enum hierarchy hierarchy, const char *name)
{
	const char *root = hierarchy == CGROUP_V2 ? NULL : find_mount("cgroup", "cpu");
	const char *own = format_text("/probed-test.%d", getpid());
	struct cgroup *cgroup = allocate_zeroed(sizeof(*cgroup));
	const bool v1 = root != NULL;
	char *top;

	if (!v1 && hierarchy != CGROUP_V1_CPU)
		root = find_mount("cgroup2", "rw");
	if (!root)
		skip_test("that cgroup hierarchy is not mounted");
	top = format_text("%s%s", root, own);
	if (mkdir(top, 0755) == 0)
		defer_cleanup(remove_cgroups, top);
	if (!v1 && hierarchy == CGROUP_CPU)
		write_file(format_text("%s/cgroup.subtree_control", top), "+cpu");
	cgroup->path = format_text("%s/%s", own, name);
	cgroup->directory = format_text("%s/%s", top, name);
	return cgroup;
}

struct cgroup *cgroup_create(struct cgroup *cgroup)
{
	MUST(mkdir(cgroup->directory, 0755));
	return cgroup;
}

void cgroup_enter(const struct cgroup *cgroup, pid_t pid)
{
	write_file(format_text("%s/cgroup.procs", cgroup->directory), "%d", pid);
}

void cgroup_remove(const struct cgroup *cgroup)
{
	wait_until(rmdir(cgroup->directory) == 0);
}

static void remove_loop(void *argument)
{
	const struct loop *loop = argument;
	const int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
	const uint64_t deadline = get_time_ns() + TIMEOUT_NS;

	while (ioctl(control, LOOP_CTL_REMOVE, loop->number) < 0 && errno == EBUSY &&
	       get_time_ns() < deadline)
		sleep_for_ns(MS);
	close(control);
}

/*
 * Creates a new device instead of reusing a free one, so that the test may change its queue
 * settings.
 */
struct loop *loop_new_from_fd(int backing)
{
	const struct loop_config config = { .fd = backing, .info.lo_flags = LO_FLAGS_AUTOCLEAR };
	const int control = defer_close(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
	struct loop *loop = allocate_zeroed(sizeof(*loop));

	loop->number = 1000 + getpid() % 1000;
	while (ioctl(control, LOOP_CTL_ADD, loop->number) < 0) {
		assert_int_equal(errno, EEXIST);
		loop->number++;
	}
	defer_cleanup(remove_loop, loop);
	loop->name = format_text("loop%d", loop->number);
	loop->path = format_text("/dev/%s", loop->name);
	MUST(ioctl(defer_close(open(loop->path, O_RDWR | O_CLOEXEC)), LOOP_CONFIGURE, &config));
	return loop;
}

struct loop *loop_new(size_t bytes)
{
	const int backing =
		defer_close(mkostemp(format_text("%s", get_temp_path("disk.XXXXXX")), O_CLOEXEC));

	MUST(ftruncate(backing, (off_t)bytes));
	return loop_new_from_fd(backing);
}

struct sockaddr_in make_loopback_address(int port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static bool can_bind(int type, int port)
{
	const int fd = MUST(socket(AF_INET, type | SOCK_CLOEXEC, 0));
	const struct sockaddr_in address = make_loopback_address(port);
	const bool bound = bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0;

	close(fd);
	return bound;
}

/* Selects a port below the ephemeral range, so that no outgoing connection can take the port. */
int find_free_port(void)
{
	static unsigned int serial;
	int port;

	do
		port = (int)(12000 + (getpid() * 211U + serial++) % 20000);
	while (!can_bind(SOCK_STREAM, port) || !can_bind(SOCK_DGRAM, port));
	return port;
}

bool is_port_open(int tcp_port)
{
	const int fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	const struct sockaddr_in address = make_loopback_address(tcp_port);
	const bool connected = connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0;

	close(fd);
	return connected;
}

int connect_to_port(int port)
{
	const int fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
	const struct sockaddr_in address = make_loopback_address(port);
	const struct timeval timeout = { .tv_sec = TIMEOUT_NS / SECOND };

	MUST(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)));
	MUST(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	return fd;
}

int open_udp_to_self(void)
{
	const int fd = defer_close(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	struct sockaddr_in address = make_loopback_address(0);
	socklen_t size = sizeof(address);

	MUST(bind(fd, (struct sockaddr *)&address, size));
	MUST(getsockname(fd, (struct sockaddr *)&address, &size));
	MUST(connect(fd, (struct sockaddr *)&address, size));
	return fd;
}
