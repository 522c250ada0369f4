// SPDX-License-Identifier: BSD-2-Clause
/* Folded stacks: "root;...;leaf VALUE". The format has no escapes. */
#include "view.h"

#include <ctype.h>
#include <string.h>

static void add_symbol(struct probed_text *out, const struct symbol *symbol)
{
	const size_t start = out->length;

	if (symbol->is_label)
		probed_text_printf(out, "[%s=", symbol->file);
	probed_text_printable(out, symbol->name);
	for (char *c = out->data + start; (c = strchr(c, ';'));)
		*c = ':';
	if (symbol->is_label)
		probed_text_char(out, ']');
	else if (symbol->kind == PROBED_FRAME_KERNEL)
		probed_text_string(out, "_[k]");
	else if (symbol->kind == PROBED_FRAME_JIT)
		probed_text_string(out, "_[j]");
}

/* A line that ends in two numbers would be read as a differential profile. */
static void join_trailing_number(struct probed_text *out)
{
	char *c = out->data + out->length - 1;

	while (c > out->data && (isdigit(*c) || *c == '.'))
		c--;
	if (*c == ' ')
		*c = '_';
}

void render_folded(struct probed_text *out, const struct profile *profile, const struct view *view)
{
	for (const struct stack *stack = profile->stacks; stack; stack = stack->hh.next) {
		const size_t root = view_get_root_index(view, stack);

		if (!view->has_source[stack->source->id])
			continue;
		for (size_t i = root; i < stack->depth; i++) {
			if (i > root)
				probed_text_char(out, ';');
			add_symbol(out, stack->symbols[i]);
		}
		join_trailing_number(out);
		probed_text_char(out, ' ');
		probed_text_number(out, stack->value);
		probed_text_char(out, '\n');
	}
}
