/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Views and their file formats. A view is one flame graph, the sum of some of a profile's sources.
 */
#ifndef VIEW_H
#define VIEW_H

#include "profile.h"

struct view {
	struct probed_text name;  /* file name without the extension */
	struct probed_text title; /* displayed on the page */
	const char *sample_type, *unit;
	/*
	 * True if the sources may overlap in time; each stack is then drawn under its probe's name.
	 */
	bool shows_probes;
	struct view *next;
	bool has_source[]; /* indexed by source ID */
};

/* Returns a list of views in display order. The views point into `profile`. */
struct view *views_new(const struct profile *profile);
void views_free(struct view *views);

/* Returns true if views_new() can produce a view called `name`. */
bool is_view_name(const char *name);

/* Returns the index of the first symbol of `stack` that is drawn in `view`. */
static inline size_t view_get_root_index(const struct view *view, const struct stack *stack)
{
	return view->shows_probes || stack->depth == 1 ? 0 : 1;
}

/* Each function appends a complete file to `out`. render_page() includes every view in `views`. */
void render_folded(struct probed_text *out, const struct profile *profile, const struct view *view);
void render_pprof(struct probed_text *out, const struct profile *profile, const struct view *view);
void render_page(struct probed_text *out, const struct profile *profile, const struct view *views);

#endif
