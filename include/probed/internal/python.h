/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies the CPython frames of a thread, which are on the heap and so are not in the stack copy.
 * Both the BPF runtime and the daemon use this header.
 *
 * No symbols are needed: CPython stores each PyThreadState under a pthread key, and the state holds
 * its thread's pthread_t. Names are copied with the frames, so they remain valid after a code
 * object is freed or the process exits. The symbol helper checks the layout against the binary's
 * version.
 */
#ifndef PROBED_INTERNAL_PYTHON_H
#define PROBED_INTERNAL_PYTHON_H

#include <probed/internal/stack_layout.h>

#define PROBED_PYTHON_INLINE static inline __attribute__((always_inline))

/* Byte offsets in CPython's structs. A name without a version applies to 3.11 through 3.14. */
enum {
	PROBED_PYTHON_STATE_CFRAME = 56, /* before 3.13 */
	PROBED_PYTHON_STATE_FRAME = 72,	 /* from 3.13 */
	PROBED_PYTHON_STATE_THREAD = 152,
	PROBED_PYTHON_3_12_STATE_THREAD = 136,
	PROBED_PYTHON_3_11_CFRAME_FRAME = 8,
	PROBED_PYTHON_3_11_CFRAME_PREVIOUS = 16,
	PROBED_PYTHON_FRAME_CODE = 0,
	PROBED_PYTHON_FRAME_PREVIOUS = 8,
	PROBED_PYTHON_3_11_FRAME_CODE = 32,
	PROBED_PYTHON_3_11_FRAME_PREVIOUS = 48,
	PROBED_PYTHON_CODE_FILENAME = 112,
	PROBED_PYTHON_STRING_LENGTH = 16,
	PROBED_PYTHON_STRING_ASCII_DATA = 40,
	PROBED_PYTHON_STRING_UNICODE_DATA = 56,
	PROBED_PYTHON_3_11_STRING_ASCII_DATA = 48,
	PROBED_PYTHON_3_11_STRING_UNICODE_DATA = 72,
};

/* The bits of PyASCIIObject.state. */
#define PROBED_PYTHON_STRING_WIDTH(state) ((state) >> 2 & 7)
#define PROBED_PYTHON_STRING_COMPACT 0x20
#define PROBED_PYTHON_STRING_ASCII 0x40
/* From 3.14, the low bits of a frame's code pointer are a reference tag. */
#define PROBED_PYTHON_TAG_MASK 3ULL

/*
 * Byte offsets in the x86-64 `struct pthread`. glibc embeds the values of the first 32 keys, each
 * after a sequence number. musl points to an array of values, from a word that is zero in glibc.
 */
#define PROBED_GLIBC_KEY_VALUES 0x310
#define PROBED_MUSL_KEY_VALUES 0x80
#define PROBED_KEY_CHUNK_WORDS 4 /* any more exceeds the BPF stack limit of Linux 6.1 */
#define PROBED_KEY_CHUNKS 16

/* Reads `size` bytes of the thread's memory. On failure, fills `bytes` with zeros and returns
 * false. */
typedef bool probed_memory_reader(void *context, __u64 address, void *bytes, __u32 size);

/* A failed read costs a page fault, so implausible pointers are not followed. */
PROBED_PYTHON_INLINE bool probed_python_is_pointer(__u64 pointer)
{
	return pointer % sizeof(pointer) == 0 && pointer >= 1 << 16 && !(pointer >> 48);
}

/* Returns the word at `offset` in the struct at `pointer`, or 0. */
PROBED_PYTHON_INLINE __u64 probed_python_read_field(probed_memory_reader *reader, void *context,
						    __u64 pointer, __u64 offset)
{
	__u64 word = 0;

	if (probed_python_is_pointer(pointer))
		reader(context, pointer + offset, &word, sizeof(word));
	return word;
}

#define PROBED_PYTHON_FIELD(pointer, offset) \
	probed_python_read_field(reader, context, pointer, offset)

/* For 3.11: makes `cframe` the _PyCFrame that executes cursor->frame. */
PROBED_PYTHON_INLINE void probed_python_enter_cframe(probed_memory_reader *reader, void *context,
						     struct probed_python_cursor *cursor,
						     __u64 cframe)
{
	cursor->cframe = cframe;
	cursor->caller_frame =
		PROBED_PYTHON_FIELD(PROBED_PYTHON_FIELD(cframe, PROBED_PYTHON_3_11_CFRAME_PREVIOUS),
				    PROBED_PYTHON_3_11_CFRAME_FRAME);
}

/* Sets `cursor` to the innermost frame and returns true, if `state` is the thread's PyThreadState.
 */
PROBED_PYTHON_INLINE bool probed_python_open_state(probed_memory_reader *reader, void *context,
						   __u64 state, __u64 thread_pointer,
						   struct probed_python_cursor *cursor)
{
	if (PROBED_PYTHON_FIELD(state, PROBED_PYTHON_STATE_THREAD) == thread_pointer) {
		const __u64 cframe = PROBED_PYTHON_FIELD(state, PROBED_PYTHON_STATE_CFRAME);

		/* From 3.13, the offset of `cframe` holds two small integers. */
		cursor->frame = PROBED_PYTHON_FIELD(cframe, PROBED_PYTHON_3_11_CFRAME_FRAME);
		if (cursor->frame) {
			cursor->layout = PROBED_PYTHON_3_11;
			probed_python_enter_cframe(reader, context, cursor, cframe);
		} else {
			cursor->layout = PROBED_PYTHON_3_13;
			cursor->frame = PROBED_PYTHON_FIELD(state, PROBED_PYTHON_STATE_FRAME);
		}
	} else if (PROBED_PYTHON_FIELD(state, PROBED_PYTHON_3_12_STATE_THREAD) == thread_pointer) {
		cursor->layout = PROBED_PYTHON_3_12;
		cursor->frame = PROBED_PYTHON_FIELD(
			PROBED_PYTHON_FIELD(state, PROBED_PYTHON_STATE_CFRAME), 0);
	}
	return cursor->frame;
}

/* Returns the address of the thread's pthread key values, or 0 if their location is unknown. */
PROBED_PYTHON_INLINE __u64 probed_python_find_key_values(probed_memory_reader *reader,
							 void *context, __u64 thread_pointer)
{
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
	if (probed_python_is_pointer(thread_pointer))
		return PROBED_PYTHON_FIELD(thread_pointer, PROBED_MUSL_KEY_VALUES)
			       ?: thread_pointer + PROBED_GLIBC_KEY_VALUES;
#endif
	return 0;
}

/* Like probed_python_open_state(), for each word in chunk `index` of `key_values`. */
PROBED_PYTHON_INLINE bool probed_python_search_chunk(probed_memory_reader *reader, void *context,
						     __u64 key_values, __u64 index,
						     __u64 thread_pointer,
						     struct probed_python_cursor *cursor)
{
	__u64 values[PROBED_KEY_CHUNK_WORDS];

	reader(context, key_values + index * sizeof(values), values, sizeof(values));
	for (int i = 0; i < PROBED_KEY_CHUNK_WORDS; i++)
		if (values[i] &&
		    probed_python_open_state(reader, context, values[i], thread_pointer, cursor))
			return true;
	return false;
}

PROBED_PYTHON_INLINE bool probed_python_has_frame(const struct probed_python_cursor *cursor)
{
	return cursor->frame || cursor->cframe;
}

/* Moves `cursor` to the caller, and returns the `address` of the probed_python_frame that it left.
 */
PROBED_PYTHON_INLINE __u64 probed_python_advance(probed_memory_reader *reader, void *context,
						 struct probed_python_cursor *cursor)
{
	const __u64 frame = cursor->frame, cframe = cursor->cframe;

	if (cframe && (!frame || frame == cursor->caller_frame)) {
		probed_python_enter_cframe(
			reader, context, cursor,
			frame ? PROBED_PYTHON_FIELD(cframe, PROBED_PYTHON_3_11_CFRAME_PREVIOUS)
			      : 0);
		return cframe;
	}
	cursor->frame = PROBED_PYTHON_FIELD(frame, cursor->layout == PROBED_PYTHON_3_11
							   ? PROBED_PYTHON_3_11_FRAME_PREVIOUS
							   : PROBED_PYTHON_FRAME_PREVIOUS);
	return frame;
}

PROBED_PYTHON_INLINE __u64 probed_python_get_data_offset(__u32 layout, __u8 state)
{
	if (state & PROBED_PYTHON_STRING_ASCII)
		return layout == PROBED_PYTHON_3_11 ? PROBED_PYTHON_3_11_STRING_ASCII_DATA
						    : PROBED_PYTHON_STRING_ASCII_DATA;
	return layout == PROBED_PYTHON_3_11 ? PROBED_PYTHON_3_11_STRING_UNICODE_DATA
					    : PROBED_PYTHON_STRING_UNICODE_DATA;
}

/* Copies the str at `object`. A long string loses its start, since the end is more specific. */
PROBED_PYTHON_INLINE void probed_python_copy_string(probed_memory_reader *reader, void *context,
						    __u32 layout, __u64 object,
						    struct probed_python_string *string)
{
	struct {
		__u64 length, hash;
		__u8 state;
	} header;
	__u64 full_size, size;

	string->size = 0;
	if (!probed_python_is_pointer(object) ||
	    !reader(context, object + PROBED_PYTHON_STRING_LENGTH, &header, sizeof(header)) ||
	    !(header.state & PROBED_PYTHON_STRING_COMPACT))
		return;
	string->width = PROBED_PYTHON_STRING_WIDTH(header.state);
	size = full_size = header.length * string->width;
	/* The barrier makes the compiler compare the register that it passes to `reader`. */
	__asm__ volatile("" : "+r"(size));
	if (size > sizeof(string->data))
		size = sizeof(string->data);
	string->is_truncated = size < full_size;
	object += probed_python_get_data_offset(layout, header.state) + full_size - size;
	if (reader(context, object, string->data, size))
		string->size = size;
}

/* Copies the frame at `cursor` to `copy`, and moves `cursor` to the caller. */
PROBED_PYTHON_INLINE void probed_python_copy_frame(probed_memory_reader *reader, void *context,
						   struct probed_python_cursor *cursor,
						   struct probed_python_frame *copy)
{
	const __u64 frame = cursor->frame;
	const __u64 code_offset = cursor->layout == PROBED_PYTHON_3_11
					  ? PROBED_PYTHON_3_11_FRAME_CODE
					  : PROBED_PYTHON_FRAME_CODE;
	struct {
		__u64 filename, name, qualname;
	} strings = { 0 };
	__u64 code = 0;

	copy->address = probed_python_advance(reader, context, cursor);
	if (copy->address == frame)
		code = PROBED_PYTHON_FIELD(frame, code_offset) & ~PROBED_PYTHON_TAG_MASK;
	if (probed_python_is_pointer(code))
		reader(context, code + PROBED_PYTHON_CODE_FILENAME, &strings, sizeof(strings));
	probed_python_copy_string(reader, context, cursor->layout, strings.qualname, &copy->name);
	probed_python_copy_string(reader, context, cursor->layout, strings.filename, &copy->file);
}

#undef PROBED_PYTHON_FIELD

#endif
