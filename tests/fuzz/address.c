// SPDX-License-Identifier: BSD-2-Clause
/* Checks that an accepted address survives a format and parse round trip. */
#include "options/address.h"
#include "base/memory.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = check_allocation(strndup((const char *)data, size));
	struct address address, reparsed;
	union endpoint endpoint;

	if (!address_parse_listen(text, &endpoint))
		assert(endpoint.any.sa_family && endpoint_overlaps(&endpoint, &endpoint));
	if (address_parse(text, PROBED_UDP, &address))
		return 0;
	if (address.transport == PROBED_LOCAL) {
		assert(!strcmp(address.endpoint.local.sun_path, text));
		return 0;
	}

	const bool v6 = address.endpoint.any.sa_family == AF_INET6;
	AUTO_FREE char *formatted = format_string("%s%s%s:%u", v6 ? "[" : "", address.host,
						  v6 ? "]" : "", address.port);

	assert(!address_parse(formatted, address.transport, &reparsed));
	assert(!strcmp(address.host, reparsed.host) && address.port == reparsed.port);
	assert(endpoint_is_equal(&address.endpoint, &reparsed.endpoint));
	return 0;
}
