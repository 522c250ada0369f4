/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An ELF binary. Instructions are identified by file offset, which is independent of the load
 * address.
 */
#ifndef SYMBOL_HELPER_IMAGE_H
#define SYMBOL_HELPER_IMAGE_H

#include "symbol_helper/python.h"
#include "symbol_helper/rule.h"
#include "symbolize/protocol.h"

#include <uthash.h>

/* The cached symbol and unwind rule of one instruction. */
struct site {
	uint64_t offset;
	uint64_t function; /* file offset of the function's start; `offset` if unknown */
	char *name;	   /* NULL if unknown */
	struct rule *rule; /* NULL if unknown */
	UT_hash_handle hh;
};

struct image;

/* Both functions return NULL for a non-ELF file. The caller may close `fd` afterwards. */
struct image *image_open(int fd);
struct image *image_open_vdso(void);
void image_close(struct image *image);

void image_get_debug_file_info(const struct image *image, struct debug_file_info *debug_info);
int image_add_debug_file(struct image *image, int fd);

/*
 * The returned site is valid until image_clear_cache(), which frees all derived data. For a return
 * address, `offset` refers to the preceding byte, which is in the call instruction.
 */
const struct site *image_get_site(struct image *image, uint64_t offset, bool is_return_address);
void image_clear_cache(struct image *image);

enum call_site {
	CALL_SITE_NONE,
	CALL_SITE_ORDINARY,
	CALL_SITE_OUTERMOST, /* matches the call in a thread's outermost function */
};

/* Returns CALL_SITE_NONE unless the byte at `offset` is the last byte of a call instruction. */
enum call_site image_classify_call_site(struct image *image, uint64_t offset);

enum probed_python_layout image_get_python_layout(struct image *image);

int image_find_function(struct image *image, const char *name, uint64_t *offset);

#endif
