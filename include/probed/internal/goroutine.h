/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the goroutine that a thread of a Go program is running. C code, the vDSO and much of the
 * runtime run on the thread's system stack, while their callers are on the goroutine's stack. Both
 * the BPF runtime and the daemon use this header.
 *
 * No symbols are needed: runtime.g and runtime.m are recognized by their pointers to each other.
 */
#ifndef PROBED_INTERNAL_GOROUTINE_H
#define PROBED_INTERNAL_GOROUTINE_H

#include <probed/internal/stack_layout.h>

/* Word indexes in runtime.g, which are the same in every Go version. */
enum {
	PROBED_GO_STACK_LOW,
	PROBED_GO_STACK_HIGH,
	PROBED_GO_THREAD = 6,
	PROBED_GO_SAVED_SP,
	PROBED_GO_SAVED_PC,
};

/* In runtime.m, g0 is the first word. The index of curg depends on the version. */
#define PROBED_GO_FIRST_CURRENT 23
#define PROBED_GO_LAST_CURRENT 25

#define PROBED_GO_INLINE static inline __attribute__((always_inline))

/* Returns the word at `address` in the thread's memory, or 0. */
typedef __u64 probed_word_reader(void *context, __u64 address);

PROBED_GO_INLINE __u64 probed_go_read_word(probed_word_reader *reader, void *context, __u64 pointer,
					   __u64 index)
{
	/* A failed read costs a page fault, so implausible pointers are not followed. */
	if (pointer % sizeof(pointer) || pointer < 1 << 16 || pointer >> 48)
		return 0;
	return reader(context, pointer + index * sizeof(pointer));
}

/* Returns the runtime.m of `candidate`, or 0 if `candidate` is not a runtime.g. */
PROBED_GO_INLINE __u64 probed_go_find_thread(probed_word_reader *reader, void *context,
					     __u64 candidate)
{
	const __u64 thread = probed_go_read_word(reader, context, candidate, PROBED_GO_THREAD);
	const __u64 system = probed_go_read_word(reader, context, thread, 0);

	return probed_go_read_word(reader, context, system, PROBED_GO_THREAD) == thread ? thread
											: 0;
}

/*
 * Fills in `found`, which the caller has zeroed. `g_register` is the register in which Go code
 * keeps the current runtime.g. C code may have overwritten that register, but x86-64 also has a
 * thread-local copy.
 */
PROBED_GO_INLINE void probed_go_find_goroutine(probed_word_reader *reader, void *context,
					       __u64 g_register, __u64 thread_pointer, __u64 sp,
					       struct probed_goroutine *found)
{
	const __u64 thread =
		probed_go_find_thread(reader, context, g_register)
			?: probed_go_find_thread(
				   reader, context,
				   probed_go_read_word(reader, context, thread_pointer - 8, 0));
	__u64 goroutine = 0, low, first;

	for (int i = PROBED_GO_FIRST_CURRENT; thread && !goroutine && i <= PROBED_GO_LAST_CURRENT;
	     i++) {
		goroutine = probed_go_read_word(reader, context, thread, i);
		if (probed_go_read_word(reader, context, goroutine, PROBED_GO_THREAD) != thread)
			goroutine = 0;
	}
	low = probed_go_read_word(reader, context, goroutine, PROBED_GO_STACK_LOW);
	found->stack_top = probed_go_read_word(reader, context, goroutine, PROBED_GO_STACK_HIGH);
	if (found->stack_top <= low || (sp >= low && sp < found->stack_top))
		return;
	found->sp = probed_go_read_word(reader, context, goroutine, PROBED_GO_SAVED_SP);
	found->pc = probed_go_read_word(reader, context, goroutine, PROBED_GO_SAVED_PC);
	/* A vDSO call does not save its stack pointer in runtime.g, so the copy may start lower. */
	first = found->stack_top - (PROBED_GOROUTINE_PAGES - 1) * PROBED_STACK_PAGE;
	if (found->sp >= low && found->sp < first)
		first = found->sp;
	found->first_page = (first < low ? low : first) & -PROBED_STACK_PAGE;
}

#endif
