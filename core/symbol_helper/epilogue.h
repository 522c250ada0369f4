/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Infers unwind rules for x86-64 code without unwind tables, such as musl. Simulating the
 * instructions from the program counter to a return yields the locations of the return address and
 * the saved registers. The simulation needs neither a symbol nor the function's start address.
 */
#ifndef SYMBOL_HELPER_EPILOGUE_H
#define SYMBOL_HELPER_EPILOGUE_H

#include "symbol_helper/rule.h"

#include <gelf.h>

/* Returns NULL if no return is reachable from `address`. The caller frees the rule with free(). */
struct rule *epilogue_infer_rule(Elf *elf, uint64_t address, bool is_return_address);

/* Returns true if a call instruction ends at `address`. */
bool epilogue_is_after_call(Elf *elf, uint64_t address);

/*
 * Returns true if the call that ends at `address` is in the entry point or follows an instruction
 * that clears the frame pointer.
 */
bool epilogue_is_after_outermost_call(Elf *elf, uint64_t address);

#endif
