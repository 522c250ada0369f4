// SPDX-License-Identifier: BSD-2-Clause
/* Checks that protobuf is selected only if the Accept header names it. */
#include "../../sinks/prometheus/accept.h"
#include "base/memory.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *header = check_allocation(strndup((const char *)data, size));

	assert(!is_protobuf_preferred(header) || strcasestr(header, "vnd.google.protobuf"));
	return 0;
}
