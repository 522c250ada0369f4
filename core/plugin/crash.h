/* SPDX-License-Identifier: BSD-2-Clause */
/* Logs the name of a plugin that crashes or calls exit(), and makes the exit status non-zero. */
#ifndef PLUGIN_CRASH_H
#define PLUGIN_CRASH_H

/* Call on the main thread, before any plugin is loaded. */
void crash_install_handlers(void);

/* Marks the next exit() call as intentional, so that no plugin is reported. */
void crash_allow_exit(void);

#endif
