/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's executable mappings and their backing files. */
#ifndef SYMBOLIZE_MAPPING_H
#define SYMBOLIZE_MAPPING_H

#include "symbolize/binary_cache.h"

/*
 * The backing file of a mapping. Reference-counted, because a forked child shares this struct with
 * its parent.
 */
struct mapped_file {
	unsigned int reference_count;
	uint64_t device, inode;
	uint64_t mapped_at; /* upper bound on the time of the mmap */
	/*
	 * The last process through which an open was attempted. An open through an exited child may
	 * fail where an open through its parent succeeds.
	 */
	pid_t last_attempt_pid;
	struct file *file; /* NULL until opened successfully */
	char path[];
};

struct mapping {
	uint64_t start, end, offset;
	struct mapped_file *mapped_file; /* NULL for anonymous memory */
};

/* Sorted by address, without overlaps. Zero-initialize this struct before use. */
struct mappings {
	struct mapping *list;
	size_t count;
};

/* `path` is in the format of /proc/PID/maps. Returns NULL for anonymous memory. */
struct mapped_file *mapped_file_new(uint64_t device, uint64_t inode, const char *path,
				    uint64_t mapped_at);
void mapped_file_release(struct mapped_file *mapped_file);

/* Parses a line of /proc/PID/maps. Returns false unless `line` describes an executable mapping. */
bool mapping_parse(const char *line, uint64_t now, struct mapping *mapping);

/* `task` is any thread of the process. */
int mappings_read(struct mappings *mappings, pid_t task);

bool mappings_has_file_at(const struct mappings *mappings, uint64_t address);

/* Replaces the ranges that `mapping` overlaps, and takes ownership of its mapped_file reference. */
void mappings_add(struct mappings *mappings, struct mapping mapping);
void mappings_remove(struct mappings *mappings, uint64_t start, uint64_t end);
struct mappings mappings_copy(const struct mappings *mappings);
void mappings_clear(struct mappings *mappings);

/*
 * Opens the backing file of `mapping`, unless the last attempt also used `pid`. `pid` and `tid` may
 * have exited.
 */
void mapping_open_file(const struct mapping *mapping, struct binary_cache *cache, pid_t pid,
		       pid_t tid);

/* Returns the file number that identifies the backing file in helper requests. */
uint32_t mapping_get_file_number(const struct mapping *mapping);

/* Appends "file+0xOFFSET", the fallback name of a function without a symbol. */
void format_file_offset(struct probed_text *text, const char *path, uint64_t offset);

#endif
