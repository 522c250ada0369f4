/* SPDX-License-Identifier: BSD-2-Clause */
/* Applies a configuration to a pipeline. Start-up is a reload of an empty pipeline. */
#ifndef DAEMON_RELOAD_H
#define DAEMON_RELOAD_H

#include "daemon/pipeline.h"

/*
 * The reload is atomic: every step that can fail runs before the running instances are changed. On
 * success, the pipeline takes ownership of the instances that it starts from `config`.
 *
 * The main loop runs while BPF objects load and unload, so this function must not be called from a
 * loop callback. After main_loop_cancel_waits() it fails without adding to `errors`.
 */
bool reload_pipeline(struct pipeline *pipeline, struct config *config, struct error_list *errors);

#endif
