/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protocol between the daemon and the symbol helper: one reply per request, over a stream
 * socket. The helper's only state is its open files, identified by numbers that the daemon assigns,
 * so the helper can be restarted at any time. The daemon validates every reply.
 */
#ifndef SYMBOLIZE_PROTOCOL_H
#define SYMBOLIZE_PROTOCOL_H

#include <probed/text.h>

/* The file descriptors that the helper inherits. */
enum {
	HELPER_SOCKET = 3,
	/* a shared uint32_t: the number of the file being parsed, read after a crash */
	HELPER_CURRENT_FILE_FD = 4,
};

#define HELPER_TIMEOUT_SECONDS 5
#define MESSAGE_MAX (16 << 20)
#define STACK_DEPTH_MAX 512
#define SYMBOL_NAME_MAX 512
#define REGISTER_WORDS 34

/* Reserved file numbers, which need no open request. */
enum {
	FILE_NONE,	 /* anonymous memory, such as JIT-compiled code */
	FILE_UNREADABLE, /* the file could not be opened */
	FILE_VDSO,
	FILE_FIRST,
};

enum request_type {
	REQUEST_OPEN_BINARY,   /* passes a descriptor; reply: struct debug_file_info */
	REQUEST_OPEN_DEBUG,    /* passes a descriptor; fails if made for another binary */
	REQUEST_OPEN_PERF_MAP, /* passes a descriptor */
	REQUEST_CLOSE,
	REQUEST_GET_NAMES,     /* body: uint64_t file offsets or perf map addresses; reply: names */
	REQUEST_FIND_FUNCTION, /* body: a function name; reply: its uint64_t file offset */
	REQUEST_UNWIND,	       /* body: unwind_requests; reply: one unwind_reply per request */
};

/* A message header, followed by `size` bytes. At startup the helper sends one unsolicited reply. */
struct message {
	int32_t code; /* a request's type; in a reply, 0 or a negative errno */
	uint32_t file;
	uint64_t size;
};

/* Identifies a binary's separate debug file. Both fields are empty if the binary has a .symtab. */
struct debug_file_info {
	char build_id[130]; /* in hexadecimal */
	char link[256];
};

struct code_range {
	uint64_t start, end;
	uint64_t offset; /* file offset of `start` */
	uint64_t file;
};

/*
 * Followed by `range_count` code_ranges in ascending order, the stack copy, the goroutine stack
 * copy and `python_frame_count` probed_python_frames.
 */
struct unwind_request {
	uint64_t registers[REGISTER_WORDS]; /* in the layout of the kernel's pt_regs */
	uint64_t stack_address;
	uint32_t stack_size; /* a multiple of 8 */
	uint32_t range_count;
	uint64_t perf_map;
	/* For a Go thread on its system stack, the suspended goroutine; otherwise zeros. */
	uint64_t goroutine_stack_address, goroutine_stack_size, goroutine_pc, goroutine_sp;
	uint32_t python_layout, python_frame_count;
};

/* Followed by `frame_count` unwind_frames, innermost first. */
struct unwind_reply {
	uint32_t frame_count;
	uint16_t complete;
	uint16_t has_unsupported_python;
};

enum frame_type {
	FRAME_NATIVE,
	FRAME_JIT,
	FRAME_SIGNAL, /* a signal trampoline */
	FRAME_GAP,    /* a marker: the previous frame's caller may be missing */
	FRAME_PYTHON, /* the name is followed by the source path, in the same encoding */
};

/* Followed by the frame's NUL-terminated name. */
struct unwind_frame {
	uint64_t address; /* for FRAME_NATIVE, the function's start address if known */
	uint32_t range;
	uint32_t type;
};

/*
 * Appends `name` as a C string, truncated to SYMBOL_NAME_MAX. NULL is encoded as the empty string,
 * which means unknown.
 */
void append_name(struct probed_text *message, const char *name);

/* The unread part of a message. */
struct cursor {
	const char *next;
	size_t remaining;
};

/* These functions return NULL or false if too few bytes remain in `cursor`. */
const void *cursor_read_bytes(struct cursor *cursor, size_t size);
bool cursor_copy_bytes(struct cursor *cursor, void *destination, size_t size);
const char *cursor_read_string(struct cursor *cursor);
const char *cursor_read_name(struct cursor *cursor); /* also fails if longer than SYMBOL_NAME_MAX */

/*
 * `fd` is a descriptor to pass, or -1. Both functions return 0 or a negative errno, which is -EPIPE
 * at end of stream.
 */
int message_send(int socket, const struct message *header, const void *body, int fd);
int message_receive(int socket, struct message *header, struct probed_text *body, int *fd);

#endif
