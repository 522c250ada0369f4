// SPDX-License-Identifier: BSD-2-Clause
#include "symbol_helper/epilogue.h"

#include "base/memory.h"
#include "symbol_helper/elf_file.h"

#include <capstone/capstone.h>
#include <string.h>
#include <sys/param.h>

#define MAX_INSTRUCTIONS 8192
#define MAX_BRANCHES 1024
#define VISITED_BITS (1 << 17)
#define MAX_CALL_SIZE 8
#define DIRECT_CALL_SIZE 5
#define DIRECT_CALL_OPCODE 0xe8
#define WORD_SIZE 8
/* In _start and clone, the first call is within this many bytes of `xor %ebp,%ebp`. */
#define OUTERMOST_CALL_DISTANCE 32
#define ENTRY_CODE_SIZE 64

/* Callee-saved registers, by their x86-64 DWARF numbers. */
static const x86_reg saved_registers[] = {
	[3] = X86_REG_RBX,  [6] = X86_REG_RBP,	[12] = X86_REG_R12,
	[13] = X86_REG_R13, [14] = X86_REG_R14, [15] = X86_REG_R15,
};

/* One control-flow path. Locations are relative to the register values at the start of the path. */
struct path {
	uint64_t address;
	struct location sp, fp; /* fp.base is 0 once the value is unknown */
	struct frame_layout layout;
	uint32_t pushed; /* bitmask of the registers pushed on this path */
	bool has_call;
	struct location sp_at_call;
};

struct search {
	Elf *elf;
	bool stops_at_calls;
	size_t instruction_count, branch_count;
	bool has_indirect_jump;
	struct path at_indirect_jump;		  /* the state at the first indirect jump */
	uint8_t visited[VISITED_BITS / CHAR_BIT]; /* indexed by the low bits of the address */
	struct path branches[MAX_BRANCHES];
};

enum outcome {
	CONTINUES,
	RETURNS,
	JUMPS_INDIRECTLY, /* no return was found, but the jump may be a tail call */
	FAILS,
};

static csh decoder;

/* The returned instruction is valid until the next call. */
static const cs_insn *decode_instruction(Elf *elf, uint64_t address)
{
	static cs_insn *instruction;
	size_t size;
	const uint8_t *bytes = elf_file_get_bytes(elf, address, &size);

	if (!decoder && MACHINE == EM_X86_64 && !cs_open(CS_ARCH_X86, CS_MODE_64, &decoder)) {
		cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
		instruction = check_allocation(cs_malloc(decoder));
	}
	return instruction && bytes && cs_disasm_iter(decoder, &bytes, &size, &address, instruction)
		       ? instruction
		       : NULL;
}

static bool is_register(const cs_x86_op *operand, x86_reg name)
{
	return operand->type == X86_OP_REG && operand->reg == name;
}

/* Returns the DWARF register number, or 0 if `operand` is not a callee-saved register. */
static unsigned int find_saved_register(const cs_x86_op *operand)
{
	for (unsigned int number = 1; number < ARRAY_SIZE(saved_registers); number++)
		if (saved_registers[number] && is_register(operand, saved_registers[number]))
			return number;
	return 0;
}

static void pop_register(struct path *path, unsigned int number)
{
	if (path->pushed & 1U << number)
		path->pushed &= ~(1U << number);
	else if (number)
		path->layout.saved[number] = path->sp;
	if (number == REGISTER_FP)
		path->fp = (struct location){ 0 };
	path->sp.offset += WORD_SIZE;
}

static struct location get_register(const struct path *path, x86_reg name)
{
	return name == X86_REG_RSP   ? path->sp
	       : name == X86_REG_RBP ? path->fp
				     : (struct location){ 0 };
}

/* Returns the value that `instruction` assigns to its first operand, with base 0 if unknown. */
static struct location evaluate_assignment(const struct path *path, const cs_insn *instruction)
{
	const cs_x86_op *const operands = instruction->detail->x86.operands;
	struct location value = { 0 };

	if (instruction->id == X86_INS_MOV && operands[1].type == X86_OP_REG) {
		value = get_register(path, operands[1].reg);
	} else if (instruction->id == X86_INS_LEA && !operands[1].mem.index) {
		value = get_register(path, operands[1].mem.base);
		value.offset += operands[1].mem.disp;
	} else if ((instruction->id == X86_INS_ADD || instruction->id == X86_INS_SUB) &&
		   operands[1].type == X86_OP_IMM) {
		value = get_register(path, operands[0].reg);
		value.offset += (instruction->id == X86_INS_ADD ? 1 : -1) *
				(int64_t)(int32_t)operands[1].imm;
	}
	return value;
}

static void track_assignment(struct path *path, const cs_insn *instruction)
{
	const cs_x86 *const x86 = &instruction->detail->x86;
	const cs_x86_op *const target = &x86->operands[0];

	if (!x86->op_count || !(target->access & CS_AC_WRITE) || instruction->id == X86_INS_TEST)
		return;
	if (is_register(target, X86_REG_RSP))
		path->sp = evaluate_assignment(path, instruction);
	else if (is_register(target, X86_REG_RBP))
		path->fp = evaluate_assignment(path, instruction);
	else if (is_register(target, X86_REG_EBP))
		path->fp = (struct location){ 0 };
}

static void add_branch(struct search *search, const struct path *path, uint64_t target)
{
	if (search->branch_count == MAX_BRANCHES)
		return;
	search->branches[search->branch_count] = *path;
	search->branches[search->branch_count++].address = target;
}

/*
 * The stack pointer is aligned at a call and therefore misaligned at a return. A path that returns
 * with an aligned stack pointer has run past a noreturn call into the next function.
 */
static enum outcome check_return(const struct path *path)
{
	if (!path->sp.base || (path->sp.base == REGISTER_SP && path->sp.offset < 0))
		return FAILS;
	return path->has_call && path->sp_at_call.base == path->sp.base &&
			       (path->sp.offset - path->sp_at_call.offset) % STACK_ALIGNMENT == 0
		       ? FAILS
		       : RETURNS;
}

static enum outcome follow_jump(struct search *search, struct path *path,
				const cs_insn *instruction)
{
	const cs_x86_op *const target = &instruction->detail->x86.operands[0];

	if (target->type == X86_OP_IMM)
		add_branch(search, path, target->imm);
	if (instruction->id != X86_INS_JMP)
		return CONTINUES;
	/* A RIP-relative jump is a tail call through the global offset table. */
	if (target->type == X86_OP_MEM && target->mem.base == X86_REG_RIP)
		return check_return(path);
	if (target->type != X86_OP_IMM && !search->has_indirect_jump &&
	    check_return(path) == RETURNS) {
		search->has_indirect_jump = true;
		search->at_indirect_jump = *path;
	}
	return FAILS;
}

static bool mark_visited(struct search *search, uint64_t address)
{
	const size_t bit = address % VISITED_BITS;

	if (isset(search->visited, bit) || ++search->instruction_count > MAX_INSTRUCTIONS)
		return false;
	setbit(search->visited, bit);
	return true;
}

// NOLINTBEGIN(misc-no-recursion): a search that stops at calls starts no other
static enum outcome find_return(Elf *elf, struct path *path, bool stops_at_calls);

/*
 * A compiler need not align the stack to call a leaf function in the same file, and such a call
 * does return.
 */
static void record_call(Elf *elf, struct path *path)
{
	const cs_insn *const call = decode_instruction(elf, path->address - DIRECT_CALL_SIZE);
	struct path callee = { .sp = { REGISTER_SP } };

	if (call && call->bytes[0] == DIRECT_CALL_OPCODE) {
		callee.address = call->detail->x86.operands[0].imm;
		if (find_return(elf, &callee, true) == RETURNS)
			return;
	}
	path->has_call = true;
	path->sp_at_call = path->sp;
}

static enum outcome follow_instruction(struct search *search, struct path *path)
{
	const cs_insn *const instruction = mark_visited(search, path->address)
						   ? decode_instruction(search->elf, path->address)
						   : NULL;
	const cs_x86_op *const operand = instruction ? &instruction->detail->x86.operands[0] : NULL;

	if (!instruction)
		return FAILS;
	path->address += instruction->size;
	switch (instruction->id) {
	case X86_INS_RET:
		return check_return(path);
	case X86_INS_HLT:
	case X86_INS_INT3:
	case X86_INS_UD2:
		return FAILS;
	case X86_INS_CALL:
		if (search->stops_at_calls)
			return FAILS;
		record_call(search->elf, path);
		return CONTINUES;
	case X86_INS_PUSH:
		path->pushed |= 1U << find_saved_register(operand);
		path->sp.offset -= WORD_SIZE;
		return CONTINUES;
	case X86_INS_POP:
		pop_register(path, find_saved_register(operand));
		return CONTINUES;
	case X86_INS_LEAVE:
		path->sp = path->fp;
		pop_register(path, REGISTER_FP);
		return CONTINUES;
	default:
		if (cs_insn_group(decoder, instruction, CS_GRP_JUMP))
			return follow_jump(search, path, instruction);
		track_assignment(path, instruction);
		return CONTINUES;
	}
}

/*
 * Searches breadth-first for the nearest return. On success, `path` holds the state at that return.
 */
static enum outcome find_return(Elf *elf, struct path *path, bool stops_at_calls)
{
	AUTO_FREE struct search *search = check_allocation(malloc(sizeof(*search)));

	memset(search, 0, offsetof(struct search, branches));
	search->elf = elf;
	search->stops_at_calls = stops_at_calls;
	add_branch(search, path, path->address);
	for (size_t next = 0; next < search->branch_count; next++) {
		enum outcome outcome;

		*path = search->branches[next];
		while ((outcome = follow_instruction(search, path)) == CONTINUES)
			;
		if (outcome == RETURNS)
			return RETURNS;
	}
	*path = search->at_indirect_jump;
	return search->has_indirect_jump ? JUMPS_INDIRECTLY : FAILS;
}
// NOLINTEND(misc-no-recursion)

struct rule *epilogue_infer_rule(Elf *elf, uint64_t address, bool is_return_address)
{
	struct path path = { address, .sp = { REGISTER_SP }, .fp = { REGISTER_FP } };
	enum outcome outcome;

	if (is_return_address)
		record_call(elf, &path);
	outcome = find_return(elf, &path, false);
	if (outcome == FAILS)
		return NULL;
	path.layout.saved[REGISTER_RETURN] = path.sp;
	path.layout.frame_address = (struct location){ path.sp.base, path.sp.offset + WORD_SIZE };
	return rule_compile_layout(&path.layout,
				   outcome == RETURNS ? RULE_INFERRED : RULE_INFERRED_TAIL_CALL);
}

bool epilogue_is_after_call(Elf *elf, uint64_t address)
{
	for (size_t size = 2; size <= MAX_CALL_SIZE; size++) {
		const cs_insn *const instruction = decode_instruction(elf, address - size);

		if (instruction && instruction->id == X86_INS_CALL && instruction->size == size)
			return true;
	}
	return false;
}

bool epilogue_is_after_outermost_call(Elf *elf, uint64_t address)
{
	static const uint8_t clear_frame_pointer[] = { 0x31, 0xed };
	GElf_Ehdr header;

	if (gelf_getehdr(elf, &header) && address - header.e_entry <= ENTRY_CODE_SIZE)
		return true;
	for (size_t distance = 1; distance <= OUTERMOST_CALL_DISTANCE; distance++) {
		size_t size;
		const uint8_t *const bytes = elf_file_get_bytes(elf, address - distance, &size);

		if (size >= sizeof(clear_frame_pointer) &&
		    !memcmp(bytes, clear_frame_pointer, sizeof(clear_frame_pointer)))
			return true;
	}
	return false;
}
