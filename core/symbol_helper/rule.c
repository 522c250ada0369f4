// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/rule.h"

#include "base/memory.h"

#include <dwarf.h>
#include <string.h>

#define STEPS_MAX 256
#define DEPTH_MAX 16

/* Non-DWARF operations, which pop the result of an expression. */
enum {
	SET_FRAME_ADDRESS = DW_OP_hi_user - 1,
	SET_REGISTER = DW_OP_hi_user,
};

struct program {
	size_t count; /* greater than STEPS_MAX if the program is invalid */
	struct rule_step steps[STEPS_MAX];
};

static void emit_step(struct program *program, uint8_t operation, uint64_t reg, uint64_t number)
{
	if (program->count < STEPS_MAX && reg < REGISTERS)
		program->steps[program->count++] = (struct rule_step){ operation, reg, number };
	else
		program->count = STEPS_MAX + 1;
}

/* Normalizes all constant pushes to DW_OP_constu and all register pushes to DW_OP_bregx. */
static void emit_operation(struct program *program, const Dwarf_Op *op)
{
	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		emit_step(program, DW_OP_constu, 0, op->atom - DW_OP_lit0);
		break;
	case DW_OP_const1u ... DW_OP_consts:
		emit_step(program, DW_OP_constu, 0, op->number);
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		emit_step(program, DW_OP_bregx, op->atom - DW_OP_breg0, op->number);
		break;
	case DW_OP_bregx:
		emit_step(program, DW_OP_bregx, op->number, op->number2);
		break;
	case DW_OP_regx:
		emit_step(program, DW_OP_bregx, op->number, 0);
		break;
	case DW_OP_stack_value:
		break;
	default:
		emit_step(program, op->atom, 0, op->number);
	}
}

static void emit_expression(struct program *program, const Dwarf_Op *ops, size_t count)
{
	for (size_t i = 0; i < count; i++)
		emit_operation(program, &ops[i]);
}

/* Returns false if the unwind tables mark `reg` as undefined. */
static bool emit_register(struct program *program, Dwarf_Frame *frame, int reg)
{
	Dwarf_Op space[3], *ops;
	size_t count;

	if (dwarf_frame_register(frame, reg, space, &ops, &count) != 0) {
		program->count = STEPS_MAX + 1;
		return true;
	}
	if (!count)
		return !ops;
	emit_expression(program, ops, count);
	if (ops[count - 1].atom != DW_OP_stack_value && ops[count - 1].atom != DW_OP_regx)
		emit_step(program, DW_OP_deref, 0, 0);
	emit_step(program, SET_REGISTER, reg, 0);
	return true;
}

static struct rule *finish_rule(const struct program *program, enum rule_kind kind)
{
	struct rule *rule;

	if (program->count > STEPS_MAX)
		return NULL;
	rule = allocate(1, sizeof(*rule) + program->count * sizeof(rule->steps[0]));
	*rule = (struct rule){ kind, program->count };
	memcpy(rule->steps, program->steps, program->count * sizeof(rule->steps[0]));
	return rule;
}

struct rule *rule_compile_layout(const struct frame_layout *layout, enum rule_kind kind)
{
	struct program program;

	program.count = 0;
	emit_step(&program, DW_OP_bregx, layout->frame_address.base, layout->frame_address.offset);
	emit_step(&program, SET_FRAME_ADDRESS, 0, 0);
	for (int reg = 0; reg < REGISTERS; reg++) {
		if (!layout->saved[reg].base)
			continue;
		emit_step(&program, DW_OP_bregx, layout->saved[reg].base,
			  layout->saved[reg].offset);
		emit_step(&program, DW_OP_deref, 0, 0);
		emit_step(&program, SET_REGISTER, reg, 0);
	}
	return finish_rule(&program, kind);
}

struct rule *rule_compile(Dwarf_CFI *tables, uint64_t address)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;
	bool is_signal_frame;
	struct program program;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_cfi_addrframe(tables, address, &frame) != 0 ||
	    dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != REGISTER_RETURN ||
	    dwarf_frame_cfa(frame, &ops, &count) != 0)
		return NULL;

	program.count = 0;
	emit_expression(&program, ops, count);
	emit_step(&program, SET_FRAME_ADDRESS, 0, 0);
	/*
	 * Other undefined registers keep their value, because libdw 0.188 reports an unmodified rbx
	 * as undefined.
	 */
	for (int reg = 0; reg < REGISTERS; reg++)
		if (!emit_register(&program, frame, reg) && reg == REGISTER_RETURN)
			return finish_rule(&program, RULE_OUTERMOST);
	return finish_rule(&program, is_signal_frame ? RULE_SIGNAL : RULE_CALL);
}

bool stack_read_word(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
	for (; stack; stack = stack->next) {
		const uint64_t offset = address - stack->address;

		if (offset < stack->size && stack->size - offset >= sizeof(*word)) {
			memcpy(word, stack->bytes + offset, sizeof(*word));
			return true;
		}
	}
	return false;
}

/*
 * Implements the binary operators that compilers, linkers and hand-written assembly use in unwind
 * tables.
 */
static bool apply_binary_operator(uint8_t operation, uint64_t *left, uint64_t right)
{
	switch (operation) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left = right < 64 ? *left << right : 0;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

struct evaluation {
	const struct stack_copy *stack;
	const struct registers *callee;
	struct registers caller;
	uint64_t frame_address;
	size_t depth;
	uint64_t values[DEPTH_MAX];
};

static bool push_value(struct evaluation *state, uint64_t value)
{
	if (state->depth == DEPTH_MAX)
		return false;
	state->values[state->depth++] = value;
	return true;
}

static bool execute_step(struct evaluation *state, const struct rule_step *step)
{
	uint64_t top;

	if (step->operation == DW_OP_constu)
		return push_value(state, step->number);
	if (step->operation == DW_OP_bregx)
		return push_value(state, state->callee->value[step->reg] + step->number);
	if (step->operation == DW_OP_call_frame_cfa)
		return push_value(state, state->frame_address);
	if (!state->depth)
		return false;

	top = state->values[--state->depth];
	switch (step->operation) {
	case DW_OP_plus_uconst:
		return push_value(state, top + step->number);
	case DW_OP_deref:
		return stack_read_word(state->stack, top, &top) && push_value(state, top);
	case DW_OP_drop:
		return true;
	case SET_FRAME_ADDRESS:
		state->frame_address = state->caller.value[REGISTER_SP] = top;
		state->depth = 0;
		return true;
	case SET_REGISTER:
		state->caller.value[step->reg] = top;
		state->depth = 0;
		return true;
	default:
		return state->depth && apply_binary_operator(step->operation,
							     &state->values[state->depth - 1], top);
	}
}

bool rule_apply(const struct rule *rule, const struct stack_copy *stack,
		struct registers *registers)
{
	struct evaluation state = { .stack = stack, .callee = registers, .caller = *registers };

	for (size_t i = 0; i < rule->step_count; i++)
		if (!execute_step(&state, &rule->steps[i]))
			return false;
	*registers = state.caller;
	if (rule->kind != RULE_SIGNAL)
		registers->value[REGISTER_PC] = registers->value[REGISTER_RETURN];
	return true;
}
