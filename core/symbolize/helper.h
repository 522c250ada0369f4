/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's connection to one helper process. The helper is killed when the thread that started
 * the helper exits.
 */
#ifndef SYMBOLIZE_HELPER_H
#define SYMBOLIZE_HELPER_H

#include "symbolize/protocol.h"

#include <sys/types.h>

/* Zero-initialize this struct before use. */
struct helper {
	pid_t pid; /* 0 if no helper is running */
	int socket;
	const volatile uint32_t *current_file;
	struct probed_text reply;
};

const char *helper_get_path(void);

/* Returns 0 or a negative errno. */
int helper_start(struct helper *helper);

struct helper_exit_status {
	uint32_t current_file; /* number of the file being parsed, or FILE_NONE */
	bool killed;	       /* terminated by SIGKILL, not by a crash */
};

struct helper_exit_status helper_stop(struct helper *helper);

/*
 * Returns the reply's code and stores its body in helper->reply. Returns -EIO if the helper crashed
 * or timed out.
 */
int helper_send_request(struct helper *helper, const struct message *request, const void *body,
			int fd);

#endif
