// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/load_error.h"

#include "base/memory.h"
#include "base/privilege.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <probed/internal/layout.h>
#include <stdio.h>
#include <string.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOCKDOWN_FILE "/sys/kernel/security/lockdown"

/* libbpf's first warning, or the last line of the verifier's log if there is one. */
static _Thread_local char libbpf_warning[256];

static void save_warning_line(const char *line)
{
	snprintf(libbpf_warning, sizeof(libbpf_warning), "%.*s", (int)strcspn(line, "\n"), line);
}

static void save_verifier_error(const char *log)
{
	const char *error_line = strstr(log, "\nprocessed ");

	while (error_line && error_line > log && error_line[-1] != '\n')
		error_line--;
	if (error_line)
		save_warning_line(error_line);
}

PROBED_PRINTF(2, 0)
static int on_message(enum libbpf_print_level level, const char *format, va_list args)
{
	AUTO_TEXT struct probed_text message = { 0 };

	if (level != LIBBPF_WARN)
		return 0;
	probed_text_vprintf(&message, format, args);
	if (getenv("PROBED_DEBUG"))
		probed_text_write(&message, STDERR_FILENO);
	if (!libbpf_warning[0])
		save_warning_line(message.data);
	save_verifier_error(message.data);
	return 0;
}

__attribute__((constructor)) static void install_message_handler(void)
{
	libbpf_set_print(on_message);
}

void load_error_reset(void)
{
	libbpf_warning[0] = '\0';
}

/*
 * Reads the kernel's BTF, because a trial load would also fail without privilege or locked memory.
 */
static bool is_kernel_too_old(void)
{
	struct btf *const btf = btf__parse_raw(KERNEL_BTF);
	const int id = btf ? btf__find_by_name_kind(btf, "bpf_map_type", BTF_KIND_ENUM) : -ENOENT;
	const bool too_old =
		id > 0 && btf_vlen(btf__type_by_id(btf, id)) <= BPF_MAP_TYPE_TASK_STORAGE;

	btf__free(btf);
	return too_old;
}

static int report_permission_error(struct probed_instance *instance, const char *action)
{
	const bool bpf = privilege_is_permitted(CAP_BPF),
		   perfmon = privilege_is_permitted(CAP_PERFMON);

	if (privilege_is_permitted(CAP_SYS_ADMIN))
		return probed_fail(
			instance, -EPERM,
			"not permitted to %s despite the capabilities; a user namespace, seccomp or a security module forbids it",
			action);
	return probed_fail(instance, -EPERM, "not permitted to %s; run as root (sudo), or with %s",
			   action,
			   bpf && perfmon ? "CAP_SYS_ADMIN"
			   : bpf	  ? "CAP_PERFMON"
			   : perfmon	  ? "CAP_BPF"
					  : "CAP_BPF and CAP_PERFMON");
}

/* libbpf tries fallbacks and returns the last error, which can hide an EMFILE, ENFILE or ENOMEM. */
static int find_resource_error(int error)
{
	static const int resource_errors[] = { EMFILE, ENFILE, ENOMEM };

	for (size_t i = 0; i < ARRAY_SIZE(resource_errors); i++)
		if (error == -resource_errors[i] ||
		    strstr(libbpf_warning, strerror(resource_errors[i])))
			return resource_errors[i];
	return 0;
}

static bool calls_helper(const char *error_line, long helper)
{
	const char *const number = strrchr(error_line, '#');

	return number && strtol(number + 1, NULL, 10) == helper;
}

/*
 * Lockdown disables the helpers that read kernel memory, so the verifier reports them as unknown.
 */
static bool is_locked_down(const char *cause)
{
	AUTO_CLOSE const int fd = open(LOCKDOWN_FILE, O_RDONLY | O_CLOEXEC);
	char modes[64] = { 0 };

	if (fd >= 0 && read(fd, modes, sizeof(modes) - 1) > 0)
		return strstr(modes, "[confidentiality]");
	/* libbpf substitutes this older helper when bpf_probe_read_kernel() is missing. */
	return calls_helper(cause, BPF_FUNC_probe_read);
}

/* Whether libbpf or the verifier reported a missing tracepoint, function, field or helper. */
static bool is_missing_from_kernel(const char *cause, int error)
{
	static const char *const phrases[] = {
		"failed to find kernel BTF type ID",
		"not found in kernel",
		"invalid func unknown#",
		"failed to resolve CO-RE relocation",
	};

	for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
		if (strstr(cause, phrases[i]))
			return true;
	return error == -ENOSYS ||
	       (error == -ENOENT && (strstr(cause, "tracepoint") || strstr(cause, "kprobe")));
}

int load_error_report(struct probed_instance *instance, int error, const char *action)
{
	AUTO_FREE char *cause = copy_string(libbpf_warning[0] ? libbpf_warning : strerror(-error));
	const int resource_error = find_resource_error(error);

	if (resource_error)
		return probed_fail(instance, -resource_error, "cannot %s: %s", action,
				   strerror(resource_error));
	if (is_kernel_too_old())
		return probed_fail(
			instance, -EOPNOTSUPP,
			"this kernel lacks BPF task storage and atomic operations; use Linux 6.1 or later");
	if (is_locked_down(cause))
		return probed_fail(
			instance, -EPERM,
			"cannot %s: kernel lockdown is in confidentiality mode, which forbids reading kernel memory; boot with lockdown=integrity",
			action);
	if (error == -EPERM)
		return report_permission_error(instance, action);
	if (access(KERNEL_BTF, F_OK) && errno == ENOENT)
		return probed_fail(
			instance, -EOPNOTSUPP,
			"this kernel has no BTF (" KERNEL_BTF
			"); boot one built with CONFIG_DEBUG_INFO_BTF=y, and mount /sys");
	if (calls_helper(cause, PROBED_WRONG_ROWS))
		return probed_fail(
			instance, -EINVAL,
			"its BPF program counts in a metric that is no counter in its table, or observes in one that is no histogram");
	if (strstr(cause, "valid kernel BTF"))
		return probed_fail(instance, -ENOMEM,
				   "cannot read " KERNEL_BTF "; are memory or descriptors short?");
	if (is_missing_from_kernel(cause, error))
		error = -EOPNOTSUPP;
	return probed_fail(instance, error, "cannot %s: %s (PROBED_DEBUG=1 shows more)", action,
			   cause);
}
