// SPDX-License-Identifier: BSD-2-Clause
/*
 * A plugin of the next major ABI, whose descriptor shares only the version field with the current
 * ABI.
 */
#include <probed/plugin.h>

PROBED_API const struct probed_plugin probed_plugin = { .abi_major = PROBED_ABI_MAJOR + 1 };
