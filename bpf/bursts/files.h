/* SPDX-License-Identifier: BSD-2-Clause */
/* Names the file that a thread waited for, while it is still open. */
#ifndef BPF_BURSTS_FILES_H
#define BPF_BURSTS_FILES_H

#include "layout.h"

#include <probed/bpf.h>

#define PATH_STEPS 24
#define FILES_REMEMBERED 1024

#define S_IFMT 0170000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFCHR 0020000

struct super_block {
	char s_id[32];
	void *s_bdev;
} PROBED_KERNEL_TYPE;

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	__u32 i_generation;
	struct super_block *i_sb;
} PROBED_KERNEL_TYPE;

struct qstr {
	__u32 hash;
	const unsigned char *name;
} PROBED_KERNEL_TYPE;

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
} PROBED_KERNEL_TYPE;

struct vfsmount {
	struct dentry *mnt_root;
} PROBED_KERNEL_TYPE;

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
} PROBED_KERNEL_TYPE;

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
} PROBED_KERNEL_TYPE;

struct file {
	struct path f_path;
	struct inode *f_inode;
} PROBED_KERNEL_TYPE;

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
} PROBED_KERNEL_TYPE;

struct files_struct {
	struct fdtable *fdt;
} PROBED_KERNEL_TYPE;

struct task_struct___files {
	struct files_struct *files;
} PROBED_KERNEL_TYPE;

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, FILES_REMEMBERED);
	__type(key, __u64);
	__type(value, struct file_name);
} files SEC(".maps");

static const struct file_name no_name;

/* The address of the file behind a task's descriptor, or 0. */
static __always_inline __u64 file_of(const struct task_struct___files *task, __u32 fd)
{
	const struct fdtable *const table = BPF_CORE_READ(task, files, fdt);
	__u64 file = 0;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline __u32 file_type(const struct file *file)
{
	return BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
}

static __always_inline bool file_is_on_disk(__u64 address)
{
	const struct file *const file = (void *)address;

	return file_type(file) == S_IFBLK || BPF_CORE_READ(file, f_inode, i_sb, s_bdev);
}

/* Global, so that the verifier looks at it once and not at each step of the path. */
__noinline int file_add_name(struct file_name *name, __u64 address)
{
	const struct dentry *const dentry = (void *)address;
	const __u64 length = name ? name->length : FILE_NAMES;
	long size;

	if (!name || length >= FILE_NAMES)
		return false;
	size = bpf_probe_read_kernel_str(name->names + length, FILE_NAME_MAX,
					 BPF_CORE_READ(dentry, d_name.name));
	if (size > 0)
		name->length = length + size;
	return size > 0;
}

/* The path is that of the thread's own mount namespace. */
static __always_inline void file_spell(const struct file *file, struct file_name *name)
{
	const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	const struct mount *mount = (void *)((__u64)BPF_CORE_READ(file, f_path.mnt) -
					     bpf_core_field_offset(struct mount, mnt));

	if (file_type(file) == S_IFBLK)
		bpf_probe_read_kernel_str(name->device, sizeof(name->device),
					  BPF_CORE_READ(dentry, d_name.name));
	else if (file_type(file) != S_IFCHR)
		BPF_CORE_READ_STR_INTO(&name->device, file, f_inode, i_sb, s_id);
	for (int step = 0; step < PATH_STEPS; step++) {
		const struct dentry *const parent = BPF_CORE_READ(dentry, d_parent);

		if (dentry != parent && dentry != BPF_CORE_READ(mount, mnt.mnt_root)) {
			if (!file_add_name(name, (__u64)dentry))
				return;
			dentry = parent;
		} else if (mount != BPF_CORE_READ(mount, mnt_parent)) {
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = BPF_CORE_READ(mount, mnt_parent);
		} else {
			name->rooted = true;
			return;
		}
	}
}

/* Returns its key in `files`, or 0 for what has no path, such as a socket. */
__noinline __u64 file_remember(__u64 address)
{
	const struct file *const file = (void *)address;
	const __u32 type = file_type(file);
	struct file_name *name;
	__u64 key;

	if (type != S_IFREG && type != S_IFBLK && type != S_IFDIR && type != S_IFCHR)
		return 0;
	/* Addresses and inode numbers are used again, but hardly with the same generation. */
	key = (__u64)BPF_CORE_READ(file, f_path.dentry) * PROBED_GOLDEN +
	      BPF_CORE_READ(file, f_inode, i_ino);
	key = key * PROBED_GOLDEN + BPF_CORE_READ(file, f_inode, i_generation);
	/* A rename changes none of those. */
	key = key * PROBED_GOLDEN + BPF_CORE_READ(file, f_path.dentry, d_name.hash);
	if (bpf_map_lookup_elem(&files, &key) ||
	    bpf_map_update_elem(&files, &key, &no_name, BPF_NOEXIST))
		return key;
	name = bpf_map_lookup_elem(&files, &key);
	if (name)
		file_spell(file, name);
	return key;
}

#endif
