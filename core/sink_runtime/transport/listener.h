/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SINK_RUNTIME_TRANSPORT_LISTENER_H
#define SINK_RUNTIME_TRANSPORT_LISTENER_H

#include "options/address.h"

/* Like probed_listen(), but creates a socket file with `mode`. Close with probed_unlisten(). */
int listener_open(const union endpoint *endpoint, mode_t mode);

#endif
