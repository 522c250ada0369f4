// SPDX-License-Identifier: BSD-2-Clause
#include "probe_runtime/object.h"

#include "base/memory.h"
#include "probe_runtime/load_error.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <probed/internal/layout.h>
#include <string.h>
#include <sys/mman.h>
#include <utlist.h>

struct mapping {
	void *address;
	size_t size;
	struct mapping *next;
};

struct bpf_map *object_find_map(const struct object *object, const char *name)
{
	return bpf_object__find_map_by_name(object->bpf, name);
}

static bool has_current_layout(const struct object *object)
{
	struct bpf_map *const map = object_find_map(object, ".rodata.probed");
	size_t size = 0;
	const struct probed_settings *const settings =
		map ? bpf_map__initial_value(map, &size) : NULL;

	return settings && size == sizeof(*settings) && settings->layout == PROBED_LAYOUT;
}

/* The compiler folds a non-volatile constant into the code, so setting one would have no effect. */
static bool is_volatile(const struct btf *btf, const struct btf_type *type)
{
	while (btf_is_var(type) || btf_is_const(type) || btf_is_typedef(type) || btf_is_array(type))
		type = btf__type_by_id(btf,
				       btf_is_array(type) ? btf_array(type)->type : type->type);
	return btf_is_volatile(type);
}

static const struct btf_var_secinfo *find_constant(const struct btf *btf, const char *name)
{
	const int id = btf ? btf__find_by_name_kind(btf, ".rodata", BTF_KIND_DATASEC) : -ENOENT;
	const struct btf_type *const section = id > 0 ? btf__type_by_id(btf, id) : NULL;

	for (int i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *const variable = &btf_var_secinfos(section)[i];
		const struct btf_type *const type = btf__type_by_id(btf, variable->type);

		if (!strcmp(btf__name_by_offset(btf, type->name_off), name))
			return is_volatile(btf, type) ? variable : NULL;
	}
	return NULL;
}

static int set_constant(struct object *object, const struct probed_option *option,
			const union value *value)
{
	const struct btf_var_secinfo *const variable =
		find_constant(bpf_object__btf(object->bpf), option->constant);
	struct bpf_map *const map = object_find_map(object, ".rodata");
	size_t size = 0;
	const void *const initial = map ? bpf_map__initial_value(map, &size) : NULL;
	AUTO_FREE char *constants = allocate(1, size);

	if (!variable || !initial || variable->size != option_get_size(option) ||
	    variable->offset + variable->size > size)
		return -EINVAL;
	memcpy(constants, initial, size);
	memcpy(constants + variable->offset, value, variable->size);
	return bpf_map__set_initial_value(map, constants, size);
}

int object_open(struct object *object, struct probed_instance *instance)
{
	const struct probed_plugin *const plugin = instance->plugin;
	LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "probed");

	load_error_reset();
	object->bpf = bpf_object__open_mem(plugin->bpf, plugin->bpf_end - plugin->bpf, &options);
	if (!object->bpf)
		return load_error_report(instance, -errno, "open its BPF object");
	if (!has_current_layout(object))
		return probed_fail(
			instance, -ENOEXEC,
			"the BPF object of %s has the maps of another ABI version; rebuild it against this version's SDK",
			instance->module->path);
	for (size_t i = 0; plugin->options[i].name; i++) {
		const struct probed_option *const option = &plugin->options[i];

		if (option->constant &&
		    set_constant(object, option, &instance->plugin_values.values[i]))
			return probed_fail(
				instance, -ENOEXEC,
				"%s is a faulty plugin: its BPF program has no const volatile %s of %zu bytes; tell its author",
				instance->module->path, option->constant, option_get_size(option));
	}
	return 0;
}

int object_load(struct object *object, struct probed_instance *instance)
{
	int error;

	load_error_reset();
	error = bpf_object__load(object->bpf);
	return error ? load_error_report(instance, error, "load its BPF programs") : 0;
}

void *object_mmap(struct object *object, const char *name)
{
	const struct bpf_map *const map = object_find_map(object, name);
	const size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	void *const address =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
	struct mapping *mapping;

	if (address == MAP_FAILED)
		return NULL;
	mapping = allocate(1, sizeof(*mapping));
	*mapping = (struct mapping){ address, size };
	LL_PREPEND(object->mappings, mapping);
	return address;
}

int object_attach(struct object *object, struct probed_instance *instance)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object->bpf) {
		struct bpf_link *link;

		if (!bpf_program__autoload(program) || !bpf_program__autoattach(program))
			continue;
		load_error_reset();
		link = bpf_program__attach(program);
		/* The section name has no attach point, so the plugin attaches this program. */
		if (!link && errno == EOPNOTSUPP &&
		    bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
			continue;
		if (!link)
			return load_error_report(instance, -errno, "attach its BPF programs");
		object->links = reallocate(object->links, object->link_count + 1, sizeof(void *));
		object->links[object->link_count++] = link;
	}
	return 0;
}

uint64_t object_take_misses(struct object *object)
{
	struct bpf_program *program;
	uint64_t misses = 0;

	bpf_object__for_each_program(program, object->bpf) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		if (!bpf_program__autoload(program) || program == object->skippable_program)
			continue;
		if (bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			return 0;
		misses += info.recursion_misses;
	}
	misses -= object->misses;
	object->misses += misses;
	return misses;
}

void object_close(struct object *object)
{
	struct mapping *mapping, *next;

	while (object->link_count)
		bpf_link__destroy(object->links[--object->link_count]);
	free(object->links);
	LL_FOREACH_SAFE(object->mappings, mapping, next) {
		munmap(mapping->address, mapping->size);
		free(mapping);
	}
	bpf_object__close(object->bpf);
}
