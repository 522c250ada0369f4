/* SPDX-License-Identifier: BSD-2-Clause */
/* One table of options per plugin drives parsing, validation, `describe` and the manual. */
#ifndef PROBED_OPTION_H
#define PROBED_OPTION_H

#include <stddef.h>
#include <stdint.h>

/*
 * Each comment gives the C type of the option's field. Strings are valid for the instance's
 * lifetime.
 */
enum probed_option_type {
	PROBED_OPTION_BOOL,	/* bool */
	PROBED_OPTION_NUMBER,	/* uint64_t */
	PROBED_OPTION_DURATION, /* uint64_t, in nanoseconds */
	PROBED_OPTION_STRING,	/* const char *; NULL if unset */
	PROBED_OPTION_STRINGS,	/* const char *const *, NULL-terminated; NULL if unset */
	PROBED_OPTION_CHOICE,	/* unsigned int, an index into `choices` */
	PROBED_OPTION_CHOICES,	/* uint64_t, a bit for each of `choices` */
	PROBED_OPTION_SYSCALLS, /* struct probed_syscall_set */
	PROBED_OPTION_ADDRESS,	/* const char *; a server address, as in net.h */
	PROBED_OPTION_LISTEN,	/* const char *; a listen address, unique among instances */
	PROBED_OPTION_PORTS,	/* struct probed_port_set */
};

enum probed_option_flag {
	PROBED_OPTION_REQUIRED = 1 << 0,
};

/* An option table ends with a zeroed entry. */
struct probed_option {
	const char *name;
	const char *help;
	enum probed_option_type type;
	uint32_t flags;
	const char *fallback; /* the default in config syntax, without quotes; NULL for zero */
	uint64_t min, max;    /* for numbers and durations; a `max` of 0 means no limit */
	const char *const *choices;
	/* The destinations of the value. Set `field`, `constant` or both. */
	size_t field;	      /* PROBED_FIELD() of the instance's state */
	const char *constant; /* a `const volatile` of the BPF program, of the field's size */
};

#define PROBED_FIELD(state, member) (offsetof(state, member) + 1)
#define PROBED_NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

#endif
