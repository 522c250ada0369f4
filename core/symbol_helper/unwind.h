/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SYMBOL_HELPER_UNWIND_H
#define SYMBOL_HELPER_UNWIND_H

#include "symbolize/protocol.h"

/*
 * Consumes one struct unwind_request and its payload from `requests`, and appends the reply to
 * `replies`.
 */
int unwind_stack(struct cursor *requests, struct probed_text *replies);

#endif
