// SPDX-License-Identifier: BSD-2-Clause
/*
 * Unwinds a stack copy, using each address's unwind rule, or frame pointers in JIT-compiled code.
 */
#include "symbol_helper/unwind.h"

#include "base/memory.h"
#include "symbol_helper/files.h"

#include <errno.h>
#include <string.h>

/*
 * The maximum frame size, in words, of a noreturn function called by a thread's outermost function.
 */
#define MAX_STARTUP_FRAME_WORDS 24

enum progress {
	WALK_CONTINUES,
	WALK_COMPLETE,
	WALK_TRUNCATED
};

struct walk {
	struct unwind_request request;
	const struct code_range *ranges;
	struct stack_copy stack, goroutine_stack;
	struct registers registers;
	bool interrupted; /* the program counter is not a return address */
	bool has_resumed_goroutine;
	struct cursor python_frames; /* the frames that are not yet in `reply` */
	bool is_callee_interpreter_loop;
	struct unwind_reply result;
	struct probed_text *reply;
};

static int compare_to_range(const void *key, const void *element)
{
	const struct code_range *const range = element;
	const uint64_t address = *(const uint64_t *)key;

	return (address >= range->end) - (address < range->start);
}

static const struct code_range *find_range(const struct walk *walk, uint64_t address)
{
	return bsearch(&address, walk->ranges, walk->request.range_count, sizeof(*walk->ranges),
		       compare_to_range);
}

static void add_frame(struct walk *walk, const struct unwind_frame *frame, const char *name)
{
	if (walk->result.frame_count == STACK_DEPTH_MAX)
		return;
	probed_text_bytes(walk->reply, frame, sizeof(*frame));
	append_name(walk->reply, name);
	walk->result.frame_count++;
}

static const struct site *find_site(const struct walk *walk, const struct code_range *range,
				    uint64_t address)
{
	/* A 32-bit process maps a different vDSO from the helper's. */
	struct image *const image = range->file == FILE_VDSO && is_32_bit(walk->request.registers)
					    ? NULL
					    : files_get_image(range->file);

	return image ? image_get_site(image, address - range->start + range->offset,
				      !walk->interrupted)
		     : NULL;
}

static bool is_inferred(const struct rule *rule)
{
	return rule->kind == RULE_INFERRED || rule->kind == RULE_INFERRED_TAIL_CALL;
}

static void add_code_frame(struct walk *walk, const struct code_range *range, uint64_t address,
			   const struct site *site)
{
	struct unwind_frame frame = { .address = address, .range = range - walk->ranges };
	const struct rule *const rule = site ? site->rule : NULL;
	const char *name = site ? site->name : NULL;

	if (rule && rule->kind == RULE_HIDDEN_CALL)
		return;
	if (rule && !is_inferred(rule)) {
		frame.address -= site->offset - site->function;
		frame.type = rule->kind == RULE_SIGNAL ? FRAME_SIGNAL : FRAME_NATIVE;
	} else if (!name) {
		struct perf_map *const map = files_get_perf_map(walk->request.perf_map);

		name = map ? perf_map_find_name(map, address) : NULL;
		frame.type = name || range->file == FILE_NONE ? FRAME_JIT : FRAME_NATIVE;
	}
	add_frame(walk, &frame, name);
}

/* The helper cannot read JIT-compiled code, so every address in such code is accepted. */
static enum call_site classify_return_address(const struct walk *walk, uint64_t address)
{
	const struct code_range *const range = find_range(walk, address - 1);
	struct image *const image = range ? files_get_image(range->file) : NULL;

	if (image)
		return image_classify_call_site(image, address - 1 - range->start + range->offset);
	return range && range->file == FILE_NONE ? CALL_SITE_ORDINARY : CALL_SITE_NONE;
}

/* On failure, walk->registers is unchanged. */
static bool apply_rule(struct walk *walk, const struct rule *rule)
{
	struct registers caller = walk->registers;

	if (!rule_apply(rule, &walk->stack, &caller))
		return false;
	/* Only an interrupted function can have an empty frame; otherwise SP must increase. */
	if (!walk->interrupted && caller.value[REGISTER_SP] <= walk->registers.value[REGISTER_SP])
		return false;
	if (rule->kind == RULE_INFERRED_TAIL_CALL && caller.value[REGISTER_SP] % STACK_ALIGNMENT)
		return false;
	if (is_inferred(rule) &&
	    classify_return_address(walk, caller.value[REGISTER_PC]) == CALL_SITE_NONE)
		return false;
	walk->registers = caller;
	walk->interrupted = rule->kind == RULE_SIGNAL || rule->kind == RULE_INJECTED_CALL;
	return true;
}

static bool is_in_copy(const struct stack_copy *stack, uint64_t address)
{
	return address - stack->address < stack->size;
}

static enum progress follow_frame_pointer(struct walk *walk)
{
	uint64_t *const value = walk->registers.value;
	const uint64_t fp = value[REGISTER_FP];
	const bool changes_stack = is_in_copy(&walk->goroutine_stack, fp) &&
				   !is_in_copy(&walk->goroutine_stack, value[REGISTER_SP]);

	if ((fp < value[REGISTER_SP] && !changes_stack) || fp % sizeof(fp) ||
	    !stack_read_word(&walk->stack, fp, &value[REGISTER_FP]) ||
	    !stack_read_word(&walk->stack, fp + sizeof(fp), &value[REGISTER_PC]))
		return WALK_TRUNCATED;
	value[REGISTER_SP] = fp + 2 * sizeof(fp);
	walk->interrupted = false;
	return WALK_CONTINUES;
}

/* The Go runtime saved the goroutine's PC and SP when switching to the system stack. */
static enum progress resume_goroutine(struct walk *walk)
{
	if (!walk->request.goroutine_pc || walk->has_resumed_goroutine)
		return WALK_TRUNCATED;
	walk->registers.value[REGISTER_PC] = walk->request.goroutine_pc;
	walk->registers.value[REGISTER_SP] = walk->request.goroutine_sp;
	walk->interrupted = walk->has_resumed_goroutine = true;
	return WALK_CONTINUES;
}

/*
 * A C library's startup function never returns, so no rule can be inferred. The function is
 * recognized by its caller: the first return address above SP must be in the thread's outermost
 * function.
 */
static bool add_outermost_caller(struct walk *walk)
{
	for (uint64_t i = 0, address; i < MAX_STARTUP_FRAME_WORDS; i++) {
		enum call_site call_site;
		const struct code_range *range;

		if (!stack_read_word(&walk->stack,
				     walk->registers.value[REGISTER_SP] + i * sizeof(i), &address))
			break;
		call_site = classify_return_address(walk, address);
		if (call_site == CALL_SITE_ORDINARY)
			break;
		if (call_site == CALL_SITE_NONE)
			continue;
		range = find_range(walk, --address);
		walk->interrupted = false;
		add_code_frame(walk, range, address, find_site(walk, range, address));
		return true;
	}
	return false;
}

/* Unwinds one frame of file-backed code that has no usable rule. */
static enum progress unwind_without_rule(struct walk *walk)
{
	const bool is_innermost = walk->result.frame_count == 1;

	if (is_innermost && is_new_thread(walk->request.registers))
		return WALK_COMPLETE;
	if (!walk->interrupted &&
	    classify_return_address(walk, walk->registers.value[REGISTER_PC]) ==
		    CALL_SITE_OUTERMOST &&
	    !walk->registers.value[REGISTER_FP])
		return WALK_COMPLETE;
	if (add_outermost_caller(walk))
		return WALK_COMPLETE;
	if (follow_frame_pointer(walk) != WALK_CONTINUES)
		return WALK_TRUNCATED;
	/*
	 * If the function set up no frame pointer, FP was its caller's, and one frame has been
	 * skipped.
	 */
	add_frame(walk, &(struct unwind_frame){ .type = FRAME_GAP }, NULL);
	return WALK_CONTINUES;
}

static enum progress follow_rule(struct walk *walk, const struct rule *rule)
{
	const uint64_t *const value = walk->registers.value;

	switch (rule->kind) {
	case RULE_OUTERMOST:
		return WALK_COMPLETE;
	case RULE_UNKNOWN_CALLER:
		return WALK_TRUNCATED;
	case RULE_FRAME_POINTER:
		return follow_frame_pointer(walk);
	case RULE_GO_SYSTEM_STACK:
		return is_in_copy(&walk->stack, value[REGISTER_FP]) ? WALK_TRUNCATED
								    : resume_goroutine(walk);
	case RULE_GO_STACK_GROWTH:
		return walk->request.goroutine_pc ? resume_goroutine(walk) : WALK_COMPLETE;
	case RULE_INFERRED:
	case RULE_INFERRED_TAIL_CALL:
		return apply_rule(walk, rule) ? WALK_CONTINUES : unwind_without_rule(walk);
	default:
		return apply_rule(walk, rule) ? WALK_CONTINUES : WALK_TRUNCATED;
	}
}

static void add_python_frames(struct walk *walk, size_t count)
{
	AUTO_TEXT struct probed_text name = { 0 }, file = { 0 };

	while (count-- && walk->result.frame_count < STACK_DEPTH_MAX) {
		if (!python_decode_frame(&walk->python_frames, &name, &file))
			continue;
		add_frame(walk, &(struct unwind_frame){ .type = FRAME_PYTHON }, name.data);
		append_name(walk->reply, file.data);
	}
}

/* Returns true if the copy of the Python frames ends before the next entry frame. */
static bool is_python_copy_exhausted(const struct walk *walk)
{
	return walk->request.python_frame_count == PROBED_PYTHON_MAX_FRAMES &&
	       python_find_entry_frame(walk->python_frames, walk->stack.address,
				       walk->stack.address + walk->stack.size) < 0;
}

/*
 * Adds the Python frames that the native frame at `site` executes. That frame is identified by the
 * entry frame among its locals, because a stripped binary has no name for the loop's cold code.
 */
static enum progress merge_python_frames(struct walk *walk, struct image *image,
					 const struct site *site)
{
	const enum probed_python_layout layout = image_get_python_layout(image);
	const bool is_named_loop = site->name && !strcmp(site->name, PYTHON_INTERPRETER_LOOP);
	struct registers caller = walk->registers;
	int count;

	walk->is_callee_interpreter_loop = is_named_loop;
	walk->result.has_unsupported_python |= is_named_loop && (!layout || MACHINE != EM_X86_64);
	if (!layout || layout != walk->request.python_layout || !site->rule ||
	    !rule_apply(site->rule, &walk->stack, &caller))
		return WALK_CONTINUES;
	count = python_find_entry_frame(walk->python_frames, walk->registers.value[REGISTER_SP],
					caller.value[REGISTER_SP]);
	if (count >= 0) {
		walk->is_callee_interpreter_loop = true;
		add_python_frames(walk, count);
		cursor_read_bytes(&walk->python_frames, sizeof(struct probed_python_frame));
	} else if (is_named_loop && is_python_copy_exhausted(walk)) {
		add_python_frames(walk, walk->python_frames.remaining /
						sizeof(struct probed_python_frame));
		return WALK_TRUNCATED;
	}
	return WALK_CONTINUES;
}

/* With `-X perf`, CPython calls the interpreter loop through one generated stub per function. */
static bool is_python_trampoline(const struct walk *walk, const struct code_range *range,
				 uint64_t address, bool is_callee_loop)
{
	struct perf_map *map;
	const char *name;

	if (MACHINE != EM_X86_64 || range->file != FILE_NONE || !walk->request.python_frame_count)
		return false;
	if (is_callee_loop)
		return true;
	map = files_get_perf_map(walk->request.perf_map);
	name = map ? perf_map_find_name(map, address) : NULL;
	return name && !strncmp(name, "py::", strlen("py::"));
}

/*
 * The stub pushes at most one word, which is padding or the frame pointer, so the stack's alignment
 * locates the return address. The stub gets no frame, because the Python frame has the same name.
 */
static enum progress skip_python_trampoline(struct walk *walk)
{
	uint64_t *const value = walk->registers.value;
	const uint64_t return_slot = value[REGISTER_SP] | sizeof(uint64_t);

	if (value[REGISTER_FP] == value[REGISTER_SP])
		return follow_frame_pointer(walk);
	if (!stack_read_word(&walk->stack, return_slot, &value[REGISTER_PC]))
		return WALK_TRUNCATED;
	value[REGISTER_SP] = return_slot + sizeof(uint64_t);
	walk->interrupted = false;
	return WALK_CONTINUES;
}

static enum progress unwind_frame(struct walk *walk)
{
	/*
	 * A return address may point to the next function, so look up the preceding byte, which is
	 * in the call.
	 */
	const uint64_t address =
		(walk->registers.value[REGISTER_PC] & CODE_ADDRESS_MASK) - !walk->interrupted;
	const struct code_range *const range = find_range(walk, address);
	const struct site *const site = range ? find_site(walk, range, address) : NULL;
	const bool is_callee_loop = TAKE(walk->is_callee_interpreter_loop, false);
	enum progress progress;

	if (!range || walk->result.frame_count == STACK_DEPTH_MAX)
		return WALK_TRUNCATED;
	if (is_python_trampoline(walk, range, address, is_callee_loop))
		return skip_python_trampoline(walk);
	progress = site ? merge_python_frames(walk, files_get_image(range->file), site)
			: WALK_CONTINUES;
	add_code_frame(walk, range, address, site);
	if (progress != WALK_CONTINUES)
		return progress;
	if (is_32_bit(walk->request.registers) || (range->file != FILE_NONE && !site))
		return WALK_TRUNCATED;
	if (site)
		return site->rule ? follow_rule(walk, site->rule) : unwind_without_rule(walk);
	/*
	 * The ABIs mark the outermost frame with FP 0. In the innermost frame, FP more likely holds
	 * a variable.
	 */
	if (!walk->registers.value[REGISTER_FP] && walk->result.frame_count > 1)
		return WALK_COMPLETE;
	return follow_frame_pointer(walk);
}

static bool read_stack_copy(struct cursor *requests, uint64_t address, uint64_t size,
			    struct stack_copy *copy)
{
	*copy = (struct stack_copy){ address, size, cursor_read_bytes(requests, size) };
	return copy->bytes && size % sizeof(uint64_t) == 0;
}

int unwind_stack(struct cursor *requests, struct probed_text *replies)
{
	struct walk walk = { .interrupted = true, .reply = replies };
	const struct unwind_request *const request = &walk.request;
	const size_t result_offset = replies->length;
	enum progress progress;

	if (!cursor_copy_bytes(requests, &walk.request, sizeof(walk.request)))
		return -EBADMSG;
	walk.ranges = cursor_read_bytes(requests, request->range_count * sizeof(*walk.ranges));
	if (!walk.ranges ||
	    !read_stack_copy(requests, request->stack_address, request->stack_size, &walk.stack) ||
	    !read_stack_copy(requests, request->goroutine_stack_address,
			     request->goroutine_stack_size, &walk.goroutine_stack))
		return -EBADMSG;
	walk.python_frames.remaining =
		request->python_frame_count * sizeof(struct probed_python_frame);
	walk.python_frames.next = cursor_read_bytes(requests, walk.python_frames.remaining);
	if (!walk.python_frames.next)
		return -EBADMSG;
	walk.stack.next = &walk.goroutine_stack;
	for (unsigned int i = 0; i < REGISTERS; i++)
		walk.registers.value[i] = get_saved_register(request->registers, i);

	probed_text_bytes(replies, &walk.result, sizeof(walk.result));
	do
		progress = unwind_frame(&walk);
	while (progress == WALK_CONTINUES);
	walk.result.complete = progress == WALK_COMPLETE;
	memcpy(replies->data + result_offset, &walk.result, sizeof(walk.result));
	return 0;
}
