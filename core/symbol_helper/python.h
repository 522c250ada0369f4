/* SPDX-License-Identifier: BSD-2-Clause */
/* Identifies CPython binaries, and decodes the frames that were copied from a thread. */
#ifndef SYMBOL_HELPER_PYTHON_H
#define SYMBOL_HELPER_PYTHON_H

#include "symbolize/protocol.h"

#include <gelf.h>
#include <probed/internal/python_layout.h>

#define PYTHON_INTERPRETER_LOOP "_PyEval_EvalFrameDefault"

/* Returns PROBED_PYTHON_NONE unless `elf` contains a supported CPython interpreter. */
enum probed_python_layout python_detect_layout(Elf *elf);

/*
 * `frames` holds struct probed_python_frame, innermost first. Returns the number of frames before
 * the first whose address is in the range from `start` to `end`, or -ENOENT.
 */
int python_find_entry_frame(struct cursor frames, uint64_t start, uint64_t end);

/*
 * Consumes one frame, and sets `name` to "QUALNAME (BASENAME)" and `file` to the source path. Both
 * are empty if the frame's name was unreadable. Returns false for a frame that the interpreter
 * itself hides, or at the end of `frames`.
 */
bool python_decode_frame(struct cursor *frames, struct probed_text *name, struct probed_text *file);

#endif
