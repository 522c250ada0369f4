// SPDX-License-Identifier: BSD-2-Clause
#include "base/privilege.h"

#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <string.h>

#define BIT(capability) (1ULL << (capability))

/* docs/operating.md lists the purpose of each capability. */
#define PROBE_CAPABILITIES                                                            \
	(BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_SYS_ADMIN) | BIT(CAP_SYS_PTRACE) | \
	 BIT(CAP_CHECKPOINT_RESTORE) | BIT(CAP_SYSLOG) | BIT(CAP_DAC_READ_SEARCH) |   \
	 BIT(CAP_IPC_LOCK) | BIT(CAP_NET_BIND_SERVICE))

/* Root keeps unrestricted file access. Dropping it gains nothing, as root owns the system files. */
#define ROOT_FILE_ACCESS (BIT(CAP_DAC_OVERRIDE) | BIT(CAP_DAC_READ_SEARCH))

static cap_t raised_state, lowered_state, dropped_state;
static _Thread_local int depth;

static uint64_t get_permitted_set(void)
{
	cap_t current = check_allocation(cap_get_proc());
	uint64_t set = 0;

	for (cap_value_t capability = 0; capability <= CAP_LAST_CAP; capability++) {
		cap_flag_value_t value = CAP_CLEAR;

		cap_get_flag(current, capability, CAP_PERMITTED, &value);
		set |= value == CAP_SET ? BIT(capability) : 0;
	}
	cap_free(current);
	return set;
}

/* The inheritable set is left empty, which makes the kernel clear the ambient set too. */
static cap_t make_state(uint64_t permitted, uint64_t effective)
{
	cap_t state = check_allocation(cap_init());

	for (cap_value_t capability = 0; capability <= CAP_LAST_CAP; capability++) {
		if (permitted & BIT(capability))
			cap_set_flag(state, CAP_PERMITTED, 1, &capability, CAP_SET);
		if (effective & BIT(capability))
			cap_set_flag(state, CAP_EFFECTIVE, 1, &capability, CAP_SET);
	}
	return state;
}

static void set_state(cap_t state)
{
	const int error = errno;

	if (state && cap_set_proc(state))
		log_error("cannot change capabilities: %s", strerror(errno));
	errno = error;
}

void privilege_limit(void)
{
	const uint64_t permitted = get_permitted_set();
	const uint64_t always_effective = geteuid() == 0 ? permitted & ROOT_FILE_ACCESS : 0;
	/* Under root, the symbol helper changes its uid, so killing the helper needs CAP_KILL. */
	const uint64_t retained =
		(permitted & (PROBE_CAPABILITIES | (geteuid() == 0 ? BIT(CAP_KILL) : 0))) |
		always_effective;

	raised_state = make_state(retained, retained);
	lowered_state = make_state(retained, always_effective);
	dropped_state = make_state(always_effective, always_effective);
	set_state(lowered_state);
}

void privilege_drop(void)
{
	set_state(dropped_state);
}

bool privilege_is_permitted(cap_value_t capability)
{
	const uint64_t implied_by_admin =
		BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_CHECKPOINT_RESTORE);

	return get_permitted_set() &
	       (BIT(capability) | (BIT(capability) & implied_by_admin ? BIT(CAP_SYS_ADMIN) : 0));
}

int privilege_raise(void)
{
	if (!depth)
		set_state(raised_state);
	return depth++;
}

void privilege_lower(const int *outer_depth)
{
	depth = *outer_depth;
	if (!depth)
		set_state(lowered_state);
}

int privilege_suspend(void)
{
	if (depth)
		set_state(lowered_state);
	return TAKE(depth, 0);
}

void privilege_resume(const int *outer_depth)
{
	depth = *outer_depth;
	if (depth)
		set_state(raised_state);
}
