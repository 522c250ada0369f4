/* SPDX-License-Identifier: BSD-2-Clause */
/* Collects configuration errors, so that all of them are reported together. */
#ifndef OPTIONS_ERROR_LIST_H
#define OPTIONS_ERROR_LIST_H

#include <probed/text.h>

/* Zero-initialize this struct before use. */
struct error_list {
	size_t count;
	struct probed_text lines;    /* escaped, newline-terminated error messages */
	struct probed_text warnings; /* in the format of `lines`, for `probed reload` */
};

/* `location` is "FILE:LINE", or NULL. */
PROBED_PRINTF(3, 4)
void error_list_add(struct error_list *errors, const char *location, const char *format, ...);
/* Logs a warning immediately and appends it to `warnings`. Does not increment `count`. */
PROBED_PRINTF(3, 4)
void error_list_warn(struct error_list *errors, const char *location, const char *format, ...);
/* Returns true once further errors would not be shown, so that validation can stop. */
bool error_list_is_full(const struct error_list *errors);
void error_list_log(const struct error_list *errors);
void error_list_free(struct error_list *errors);

/* The distance between two names that are one edit apart. */
#define SUGGESTION_EDIT_COST 3

/* Finds the candidate most similar to `input`. Set `input` and zero the other fields first. */
struct suggestion {
	const char *input;
	const char *best; /* one of the candidates, or NULL if there were none */
	size_t distance;
};

void suggestion_add_candidate(struct suggestion *suggestion, const char *candidate);

#endif
