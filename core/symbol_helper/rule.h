/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Unwind rules: programs, compiled from the unwind tables, that compute the caller's registers at
 * an instruction.
 */
#ifndef SYMBOL_HELPER_RULE_H
#define SYMBOL_HELPER_RULE_H

#include "symbol_helper/machine.h"

#include <elfutils/libdw.h>

struct registers {
	uint64_t value[REGISTERS];
};

struct stack_copy {
	uint64_t address;
	size_t size;
	const char *bytes;
	const struct stack_copy *next; /* another stack of the same thread, or NULL */
};

/* A DWARF operation with its operand. */
struct rule_step {
	uint8_t operation;
	uint8_t reg;
	uint64_t number;
};

enum rule_kind {
	RULE_CALL,
	RULE_INFERRED,		 /* inferred from instructions; validate the return address */
	RULE_INFERRED_TAIL_CALL, /* like RULE_INFERRED, but the jump may be a switch dispatch */
	RULE_SIGNAL,		 /* a signal trampoline; the "caller" was interrupted */
	RULE_INJECTED_CALL,	 /* an ordinary function whose caller was interrupted */
	RULE_HIDDEN_CALL,	 /* a placeholder for an already reported frame */
	/* The kinds below do not use `steps`. */
	RULE_OUTERMOST,
	RULE_UNKNOWN_CALLER,
	RULE_FRAME_POINTER,
	RULE_GO_SYSTEM_STACK, /* the caller is on the goroutine's stack after a stack switch */
	/* Like RULE_GO_SYSTEM_STACK, but without a goroutine this frame is the scheduler's root. */
	RULE_GO_STACK_GROWTH,
};

/* A stack machine program that computes the caller's registers. */
struct rule {
	enum rule_kind kind;
	size_t step_count;
	struct rule_step steps[];
};

/*
 * Returns NULL if `tables` has no usable entry for `address`. The caller frees the rule with
 * free().
 */
struct rule *rule_compile(Dwarf_CFI *tables, uint64_t address);

/*
 * The value of register `base` plus `offset`. Register 0 is never a base, so base 0 means no
 * location.
 */
struct location {
	uint8_t base;
	int64_t offset;
};

struct frame_layout {
	struct location frame_address;	  /* the caller's stack pointer */
	struct location saved[REGISTERS]; /* save location per register; base 0 if unchanged */
};

struct rule *rule_compile_layout(const struct frame_layout *layout, enum rule_kind kind);

/*
 * Replaces `registers` with the caller's registers. Returns false if the rule reads outside
 * `stack`.
 */
bool rule_apply(const struct rule *rule, const struct stack_copy *stack,
		struct registers *registers);

bool stack_read_word(const struct stack_copy *stack, uint64_t address, uint64_t *word);

#endif
