// SPDX-License-Identifier: BSD-2-Clause
#include "plugin/module.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"
#include "plugin/descriptor.h"
#include "plugin/hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <utlist.h>

static struct module *loaded_modules;

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       timespec_get_ns(a->st_mtim) == timespec_get_ns(b->st_mtim) &&
	       timespec_get_ns(a->st_ctim) == timespec_get_ns(b->st_ctim);
}

/* The owner of the probed executable is trusted, since that user can already replace it. */
static bool is_trusted_owner(uid_t owner)
{
	struct stat program;

	return owner == 0 || owner == geteuid() ||
	       (!stat("/proc/self/exe", &program) && owner == program.st_uid);
}

/* Returns the chmod class that can write `file` but not the executable: 'o', 'g' or 0. */
static char find_untrusted_writers(const struct stat *file)
{
	struct stat program;

	if (file->st_mode & S_IWOTH)
		return 'o';
	if (!stat("/proc/self/exe", &program) && program.st_mode & S_IWGRP &&
	    program.st_gid == file->st_gid)
		return '\0';
	return file->st_mode & S_IWGRP ? 'g' : '\0';
}

static bool check_write_permission(const char *plugin_path, const char *relation, const char *path,
				   const struct stat *file, struct probed_text *error_message)
{
	const char writers = find_untrusted_writers(file);

	if (writers)
		probed_text_printf(error_message, "%s is %s-writable%s; run chmod %s-w %s",
				   plugin_path, writers == 'o' ? "world" : "group", relation,
				   writers == 'o' ? "go" : "g", path);
	return !writers;
}

/* Checks ownership and permissions, because a plugin runs with the daemon's privileges. */
static bool check_file_permissions(const char *path, const struct stat *file,
				   struct probed_text *error_message)
{
	AUTO_FREE char *directory_path = path_resolve_relative(path, "");
	struct stat directory;

	if (!S_ISREG(file->st_mode)) {
		probed_text_printf(error_message,
				   "%s is not a plugin: it is not a regular file; remove it", path);
		return false;
	}
	if (!is_trusted_owner(file->st_uid)) {
		probed_text_printf(error_message,
				   "%s belongs to user %u, who could change it; run chown root %s",
				   path, file->st_uid, path);
		return false;
	}
	return check_write_permission(path, "", path, file, error_message) &&
	       (stat(directory_path, &directory) || directory.st_mode & S_ISVTX ||
		check_write_permission(path, " through its directory", directory_path, &directory,
				       error_message));
}

/* Plugins are loaded from a memfd copy, so the file can be overwritten, replaced or deleted. */
static int copy_to_memory(const char *path, int fd)
{
	AUTO_CLOSE int copy = memfd_create(basename(path), MFD_CLOEXEC);
	ssize_t sent;

	if (copy < 0)
		return -errno;
	while ((sent = sendfile(copy, fd, NULL, INT32_MAX)) > 0)
		;
	return sent ? -errno : TAKE(copy, -1);
}

/* Returns NULL, or the reason that `fd` is invalid. dlopen() crashes on a truncated file. */
static const char *validate_elf(int fd)
{
	const char *validation_error = NULL;
	size_t segments = 0, size = 0;
	GElf_Phdr segment;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (elf_kind(elf) != ELF_K_ELF)
		validation_error = "it is not a shared object";
	else if (!elf_rawfile(elf, &size) || elf_getphdrnum(elf, &segments))
		validation_error = "the file is truncated";
	for (size_t i = 0; !validation_error && i < segments; i++)
		if (!gelf_getphdr(elf, (int)i, &segment) ||
		    segment.p_offset + segment.p_filesz > size)
			validation_error = "the file is truncated";
	elf_end(elf);
	return validation_error;
}

static bool report_load_error(const struct module *module, int error,
			      struct probed_text *error_message)
{
	probed_text_printf(error_message, "cannot load %s: %s", module->path, strerror(error));
	return false;
}

static bool open_copy(struct module *module, int fd, struct probed_text *error_message)
{
	const struct probed_plugin *descriptor;
	AUTO_FREE char *name = NULL;
	const char *validation_error;

	module->copy_fd = copy_to_memory(module->path, fd);
	if (module->copy_fd < 0)
		return report_load_error(module, -module->copy_fd, error_message);
	validation_error = validate_elf(module->copy_fd);
	if (!validation_error) {
		IN_PLUGIN_CODE(module->path, basename(module->path), "constructor");

		name = path_format_descriptor(module->copy_fd);
		module->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	}
	descriptor = module->handle ? dlsym(module->handle, "probed_plugin") : NULL;
	if (descriptor)
		return descriptor_import(&module->plugin, descriptor, module->path, error_message);

	if (!validation_error) {
		errno = 0;
		validation_error = module->handle ? "it defines no probed_plugin" : dlerror();
		/* dlerror() sets errno. */
		if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
			return report_load_error(module, errno, error_message);
		if (!strncmp(validation_error, name, strlen(name)))
			validation_error += strlen(name) + strlen(": ");
	}
	probed_text_printf(
		error_message,
		"%s is not a plugin that this probed can load: %s; rebuild it against this version's SDK",
		module->path, validation_error);
	return false;
}

struct module *module_load(const char *path, struct probed_text *error_message)
{
	AUTO_CLOSE const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct module *module;
	struct stat file;

	if (fd < 0 || fstat(fd, &file)) {
		probed_text_printf(error_message, "cannot read %s: %s", path, strerror(errno));
		return NULL;
	}
	if (!check_file_permissions(path, &file, error_message))
		return NULL;
	LL_FOREACH(loaded_modules, module) {
		if (is_same_file(&module->identity, &file)) {
			module->references++;
			return module;
		}
	}
	module = allocate(1, sizeof(*module));
	*module = (struct module){ .path = copy_string(path), .identity = file, .references = 1 };
	LL_PREPEND(loaded_modules, module);
	if (open_copy(module, fd, error_message))
		return module;
	module_release(module);
	return NULL;
}

/*
 * The dynamic loader identifies the plugin by its /proc/self/fd path. If the code stays resident
 * after dlclose(), as C++ code can, `copy_fd` stays open; otherwise dlopen() would return this
 * plugin for the next file with the same descriptor number.
 */
static void unload_module(struct module *module)
{
	AUTO_FREE char *name = path_format_descriptor(module->copy_fd);

	if (module->handle) {
		IN_PLUGIN_CODE(module->path, basename(module->path), "destructor");

		dlclose(module->handle);
		if (dlopen(name, RTLD_NOW | RTLD_NOLOAD))
			return;
	}
	close_pointee(&module->copy_fd);
}

void module_release(struct module *module)
{
	if (!module || --module->references)
		return;
	LL_DELETE(loaded_modules, module);
	descriptor_free(&module->plugin);
	unload_module(module);
	free(module->path);
	free(module);
}
