// SPDX-License-Identifier: BSD-2-Clause
#include "view.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static struct view *add_view(struct view **views, const struct profile *profile,
			     const char *sample_type, const char *unit)
{
	const struct source *source;
	size_t source_count;
	struct view *view;

	LL_COUNT(profile->sources, source, source_count);
	view = probed_allocate(1, sizeof(*view) + source_count * sizeof(bool));
	view->sample_type = sample_type;
	view->unit = unit;
	LL_APPEND(*views, view);
	return view;
}

/* Returns the first on-CPU source that has the same task filter as `offcpu`, or NULL. */
static const struct source *find_cpu_source(const struct profile *profile,
					    const struct source *offcpu)
{
	if (offcpu->kind != SOURCE_OFFCPU || !offcpu->filter)
		return NULL;
	for (const struct source *cpu = profile->sources; cpu; cpu = cpu->next)
		if (cpu->kind == SOURCE_CPU && cpu->filter && !strcmp(cpu->filter, offcpu->filter))
			return cpu;
	return NULL;
}

static void add_wall_views(struct view **views, const struct profile *profile)
{
	size_t pair_count = 0;

	for (const struct source *offcpu = profile->sources; offcpu; offcpu = offcpu->next)
		pair_count += find_cpu_source(profile, offcpu) != NULL;
	for (const struct source *offcpu = profile->sources; offcpu; offcpu = offcpu->next) {
		const struct source *const cpu = find_cpu_source(profile, offcpu);
		struct view *view;

		if (!cpu)
			continue;
		view = add_view(views, profile, "wall", "ns");
		view->has_source[cpu->id] = view->has_source[offcpu->id] = true;
		probed_text_string(&view->name, "wall");
		probed_text_string(&view->title, "Wall time");
		if (pair_count > 1) {
			probed_text_printf(&view->name, ".%s.%s", cpu->probe, offcpu->probe);
			probed_text_printf(&view->title, " (%s, %s)", cpu->probe, offcpu->probe);
		}
	}
}

static void add_time_view(struct view **views, const struct profile *profile, enum source_kind kind,
			  const char *name, const char *title)
{
	struct view *view = NULL;

	for (const struct source *source = profile->sources; source; source = source->next) {
		if (source->kind != kind)
			continue;
		if (view) {
			view->shows_probes = true;
		} else {
			view = add_view(views, profile, name, "ns");
			probed_text_string(&view->name, name);
			probed_text_string(&view->title, title);
		}
		view->has_source[source->id] = true;
	}
}

static void add_custom_view(struct view **views, const struct profile *profile,
			    const struct source *source)
{
	struct view *const view = add_view(views, profile, source->metric, source->unit);

	view->has_source[source->id] = true;
	probed_text_printf(&view->name, "metric.%s.%s", source->probe, source->metric);
	probed_text_printf(&view->title, "%s (%s)", source->metric, source->probe);
}

struct view *views_new(const struct profile *profile)
{
	struct view *views = NULL;

	add_wall_views(&views, profile);
	add_time_view(&views, profile, SOURCE_CPU, "cpu", "On CPU");
	add_time_view(&views, profile, SOURCE_OFFCPU, "offcpu", "Off CPU");
	for (const struct source *source = profile->sources; source; source = source->next)
		if (source->kind == SOURCE_CUSTOM)
			add_custom_view(&views, profile, source);
	return views;
}

void views_free(struct view *views)
{
	for (struct view *next; views; views = next) {
		next = views->next;
		probed_text_free(&views->name);
		probed_text_free(&views->title);
		free(views);
	}
}

bool is_view_name(const char *name)
{
	return !fnmatch("@(cpu|offcpu|wall|@(wall|metric).+([!.]).+([!.]))", name, FNM_EXTMATCH);
}
