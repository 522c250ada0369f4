/* SPDX-License-Identifier: BSD-2-Clause */
/* The values of one option table, and their parsers. */
#ifndef OPTIONS_VALUES_H
#define OPTIONS_VALUES_H

#include "options/error_list.h"

#include <probed/option.h>
#include <probed/types.h>

union value {
	bool flag;
	uint64_t number;
	unsigned int choice;
	char *string;
	char **strings;
	struct probed_syscall_set syscalls;
	struct probed_port_set ports;
};

struct values {
	const struct probed_option *options;
	union value *values; /* one value per option; owns the strings */
	bool *is_set;	     /* for each option, false if it has its default */
};

/* The destination of one option's text, and of its errors. */
struct option_parser {
	const struct probed_option *option;
	union value *value;
	const char *location;
	struct error_list *errors;
};

/* Parses `text` as the option's value, or as one more element of its list. */
void option_parse(const struct option_parser *parser, const char *text);

/* Reports that `found`, shown between two `quote` strings, is not of the option's type. */
void option_reject(const struct option_parser *parser, const char *quote, const char *found);

/* Copies each value to its field in the struct `fields`, which borrows the strings. */
void values_store(const struct values *values, void *fields);

/* `a` and `b` must have the same option table. */
bool values_are_equal(const struct values *a, const struct values *b);

/* Returns NULL if the table has no option called `name`. */
const union value *values_find(const struct values *values, const char *name);

bool values_is_set(const struct values *values, const char *name);

void values_free(struct values *values);

const struct probed_option *option_find(const struct probed_option *options, const char *name);

bool option_is_list(const struct probed_option *option);

/* Returns the size of the option's field or BPF constant. */
size_t option_get_size(const struct probed_option *option);
bool option_is_numeric(const struct probed_option *option);
bool option_is_string(const struct probed_option *option);

/* Appends a description such as "a whole number, from 1 to 256" to `text`. */
void option_describe_type(const struct probed_option *option, struct probed_text *text);

#endif
