// SPDX-License-Identifier: BSD-2-Clause
#include "options/syscalls.h"

#include "base/memory.h"
#include "options/error_list.h"

#include <probed/plugin.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>

static const struct abi {
	const char *name;
	uint32_t architecture;
	int number_base;
} abis[] = {
#ifdef __x86_64__
	[PROBED_SYSCALL_NATIVE] = { "", SCMP_ARCH_X86_64 },
	[PROBED_SYSCALL_COMPAT] = { "i386", SCMP_ARCH_X86 },
	[PROBED_SYSCALL_X32] = { "x32", SCMP_ARCH_X32, 0x40000000 },
#else
	[PROBED_SYSCALL_NATIVE] = { "", SCMP_ARCH_AARCH64 },
	[PROBED_SYSCALL_COMPAT] = { "arm", SCMP_ARCH_ARM },
#endif
};

#define WORD_COUNT (ARRAY_SIZE(abis) * PROBED_SYSCALL_NUMBERS)

static const struct abi *get_abi(uint64_t word)
{
	return &abis[word % WORD_COUNT / PROBED_SYSCALL_NUMBERS];
}

void probed_text_syscall(struct probed_text *text, uint64_t word)
{
	const struct abi *const abi = get_abi(word);
	const int number = (int)(word % PROBED_SYSCALL_NUMBERS);
	AUTO_FREE char *name =
		seccomp_syscall_resolve_num_arch(abi->architecture, abi->number_base + number);

	if (number == PROBED_SYSCALL_INVALID)
		probed_text_string(text, "invalid");
	else if (name)
		probed_text_string(text, name);
	else
		probed_text_printf(text, "syscall_%d", number);
}

void probed_text_signal(struct probed_text *text, unsigned int number)
{
	/* sigabbrev_np() returns the alias "POLL" for SIGIO. */
	const char *const name = number == SIGIO ? "IO" : sigabbrev_np((int)number);

	if (name)
		probed_text_printf(text, "SIG%s", name);
	else
		probed_text_printf(text, "SIGRT%u", number);
}

void syscall_format_abi(uint64_t word, struct probed_text *text)
{
	probed_text_string(text, get_abi(word)->name);
}

void syscall_format_errno(uint64_t word, struct probed_text *text)
{
	const char *const name =
		word == PROBED_ERRNO_INTERRUPTED ? "interrupted" : strerrorname_np((int)word);

	if (name)
		probed_text_string(text, name);
	else
		probed_text_number(text, word);
}

/* libseccomp's lookup by name returns pseudo numbers for syscalls that i386 multiplexes. */
static const char *const *get_all_names(void)
{
	static const char *names[WORD_COUNT];
	static struct probed_text text;

	if (text.data)
		return names;
	for (size_t word = 0; word < WORD_COUNT; word++) {
		probed_text_syscall(&text, word);
		probed_text_char(&text, '\0');
	}
	names[0] = text.data;
	for (size_t word = 1; word < WORD_COUNT; word++)
		names[word] = strchr(names[word - 1], '\0') + 1;
	return names;
}

bool syscall_set_add(struct probed_syscall_set *set, const char *name, const char **nearest)
{
	const char *const *const names = get_all_names();
	struct suggestion suggestion = { .input = name };
	bool found = false;

	set->restricted = true;
	for (size_t word = 0; word < WORD_COUNT; word++) {
		if (!strcmp(names[word], name)) {
			set->members[word / 64] |= 1ULL << word % 64;
			found = true;
		}
	}
	for (size_t word = 0; !found && word < PROBED_SYSCALL_NUMBERS; word++)
		suggestion_add_candidate(&suggestion, names[word]);
	if (!found)
		*nearest = suggestion.best;
	return found;
}
