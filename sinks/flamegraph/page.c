// SPDX-License-Identifier: BSD-2-Clause
/* The interactive page: page.html, with PLACEHOLDER replaced by the profile as JSON. */
#include "view.h"

#include <probed/json.h>
#include <stdio.h>
#include <string.h>

#define PLACEHOLDER "\"PROFILE\""

__asm__(".pushsection .rodata\npage_template: .incbin \"page.html\"\n.byte 0\n.popsection");
extern const char page_template[] __attribute__((visibility("hidden")));

/* Escapes '<', because HTML parses "</script" and "<!--" even inside a script's string literals. */
static void add_string(struct probed_json *json, const char *key, const char *string)
{
	struct probed_text *const out = probed_json_begin_value(json, key);
	struct probed_text printable = { 0 }, quoted = { 0 };

	probed_text_printable(&printable, string);
	probed_text_json(&quoted, printable.data ?: "");
	for (const char *c = quoted.data; *c; c++) {
		if (*c == '<')
			probed_text_string(out, "\\u003c");
		else
			probed_text_char(out, *c);
	}
	probed_text_free(&quoted);
	probed_text_free(&printable);
}

static void add_symbols(struct probed_json *json, const struct profile *profile)
{
	static const char *const kinds[] = {
		[PROBED_FRAME_USER] = "user",	  [PROBED_FRAME_KERNEL] = "kernel",
		[PROBED_FRAME_JIT] = "jit",	  [PROBED_FRAME_MARK] = "mark",
		[PROBED_FRAME_SCRIPT] = "script",
	};

	probed_json_break_line(json);
	probed_json_begin_array(json, "symbols");
	for (const struct symbol *symbol = profile->symbols; symbol; symbol = symbol->hh.next) {
		probed_json_break_line(json);
		probed_json_begin_array(json, NULL);
		probed_json_add_string(json, NULL,
				       symbol->is_label ? "label" : kinds[symbol->kind]);
		add_string(json, NULL, symbol->name);
		add_string(json, NULL, symbol->file);
		probed_json_end_array(json);
	}
	probed_json_end_array(json);
}

static void add_stacks(struct probed_json *json, const struct profile *profile)
{
	probed_json_break_line(json);
	probed_json_begin_array(json, "stacks");
	for (const struct stack *stack = profile->stacks; stack; stack = stack->hh.next) {
		probed_json_break_line(json);
		probed_json_begin_array(json, NULL);
		probed_json_add_number(json, NULL, stack->source->id);
		probed_json_add_number(json, NULL, stack->value);
		for (size_t i = 0; i < stack->depth; i++)
			probed_json_add_number(json, NULL, stack->symbols[i]->id);
		probed_json_end_array(json);
	}
	probed_json_end_array(json);
}

/* The `sources` object maps each source ID of `view` to 1 for off-CPU time and 0 otherwise. */
static void add_sources(struct probed_json *json, const struct profile *profile,
			const struct view *view)
{
	probed_json_begin_object(json, "sources");
	for (const struct source *source = profile->sources; source; source = source->next) {
		char id[sizeof("4294967295")];

		if (!view->has_source[source->id])
			continue;
		snprintf(id, sizeof(id), "%u", source->id);
		probed_json_add_number(json, id, source->kind == SOURCE_OFFCPU);
	}
	probed_json_end_object(json);
}

static void add_views(struct probed_json *json, const struct profile *profile,
		      const struct view *views)
{
	probed_json_break_line(json);
	probed_json_begin_array(json, "views");
	for (const struct view *view = views; view; view = view->next) {
		probed_json_break_line(json);
		probed_json_begin_object(json, NULL);
		add_string(json, "title", view->title.data);
		add_string(json, "unit", view->unit);
		probed_json_add_number(json, "showsProbes", view->shows_probes);
		add_sources(json, profile, view);
		probed_json_end_object(json);
	}
	probed_json_end_array(json);
}

void render_page(struct probed_text *out, const struct profile *profile, const struct view *views)
{
	const char *const placeholder = strstr(page_template, PLACEHOLDER);
	struct probed_json json = { out };

	probed_text_bytes(out, page_template, placeholder - page_template);
	probed_json_begin_object(&json, NULL);
	probed_json_add_time(&json, "start", profile->start_ns);
	probed_json_add_number(&json, "duration", profile->end_ns - profile->start_ns);
	add_views(&json, profile, views);
	add_symbols(&json, profile);
	add_stacks(&json, profile);
	probed_json_end_object(&json);
	probed_text_string(out, placeholder + strlen(PLACEHOLDER));
}
