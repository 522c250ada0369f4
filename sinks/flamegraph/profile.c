// SPDX-License-Identifier: BSD-2-Clause
#include "profile.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/*
 * The label for a task's state when a wait began. The label is drawn as the leaf, so that equal
 * stacks still merge.
 */
#define STATE_LABEL "state"

_Static_assert(offsetof(struct stack, symbols) == offsetof(struct stack, source) + sizeof(void *),
	       "a stack's hash key is contiguous");

static const struct probed_frame overflow_frame = { "[other]", "", PROBED_FRAME_MARK };

/* Returns a new reference. */
static struct symbol *intern_symbol(struct profile *profile, const struct probed_frame *frame,
				    bool is_label)
{
	struct probed_text *const key = &profile->key;
	const size_t name_size = strlen(frame->name) + 1;
	struct symbol *symbol;

	probed_text_truncate(key, 0);
	probed_text_char(key, (char)(frame->kind * 2 + is_label));
	probed_text_bytes(key, frame->name, name_size);
	probed_text_string(key, frame->file);
	HASH_FIND(hh, profile->symbols, key->data, key->length, symbol);
	if (symbol) {
		symbol->reference_count++;
		return symbol;
	}

	symbol = probed_allocate(1, sizeof(*symbol) + key->length + 1);
	memcpy(symbol->key, key->data, key->length);
	symbol->reference_count = 1;
	symbol->kind = frame->kind;
	symbol->is_label = is_label;
	symbol->name = symbol->key + 1;
	symbol->file = symbol->name + name_size;
	HASH_ADD_KEYPTR(hh, profile->symbols, symbol->key, key->length, symbol);
	return symbol;
}

static void push_label(struct profile *profile, struct stack *stack, const char *name,
		       const char *value)
{
	stack->symbols[stack->depth++] = intern_symbol(
		profile, &(struct probed_frame){ value, name, PROBED_FRAME_MARK }, true);
}

static void push_series(struct profile *profile, struct stack *stack,
			const struct probed_series *series)
{
	const char *state = NULL;

	for (size_t i = 0; i < series->label_count; i++) {
		if (!strcmp(series->labels[i].name, STATE_LABEL))
			state = series->labels[i].value;
		else
			push_label(profile, stack, series->labels[i].name, series->labels[i].value);
	}
	for (size_t i = 0; i < series->frame_count; i++)
		stack->symbols[stack->depth++] = intern_symbol(profile, &series->frames[i], false);
	if (state)
		push_label(profile, stack, STATE_LABEL, state);
}

static void free_stack(struct profile *profile, struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		struct symbol *const symbol = stack->symbols[i];

		/* NOLINTBEGIN(clang-analyzer-*): false positives on uthash and reference counts */
		if (!--symbol->reference_count) {
			HASH_DEL(profile->symbols, symbol);
			free(symbol);
		}
		/* NOLINTEND(clang-analyzer-*) */
	}
	free(stack);
}

static void remove_stack(struct profile *profile, struct stack *stack)
{
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): false positive in uthash */
	HASH_DEL(profile->stacks, stack);
	free_stack(profile, stack);
}

/* Finds or adds the stack that has the labels and frames of `series`. */
static struct stack *get_stack(struct profile *profile, struct source *source,
			       const struct probed_series *series)
{
	static const char *const probe_labels[] = { [SOURCE_CPU] = "cpu_probe",
						    [SOURCE_OFFCPU] = "offcpu_probe",
						    [SOURCE_CUSTOM] = "probe" };
	const size_t symbols_size =
		(1 + series->label_count + series->frame_count) * sizeof(void *);
	const size_t key_size = sizeof(void *) + symbols_size;
	struct stack *const stack = probed_allocate(1, sizeof(*stack) + symbols_size);
	const char *const key = (char *)stack + offsetof(struct stack, source);
	struct stack *existing;

	stack->source = source;
	push_label(profile, stack, probe_labels[source->kind], source->probe);
	push_series(profile, stack, series);
	HASH_FIND(hh, profile->stacks, key, key_size, existing);
	if (existing) {
		free_stack(profile, stack);
		return existing;
	}
	HASH_ADD_KEYPTR(hh, profile->stacks, key, key_size, stack);
	return stack;
}

static char *copy_string(const char *string)
{
	const size_t size = strlen(string) + 1;

	return memcpy(probed_allocate(size, 1), string, size);
}

static enum source_kind get_source_kind(const struct probed_series *series)
{
	if (strcmp(series->unit, "ns") != 0)
		return SOURCE_CUSTOM;
	if (!strcmp(series->name, "cpu_stacks"))
		return SOURCE_CPU;
	return strcmp(series->name, "offcpu_stacks") ? SOURCE_CUSTOM : SOURCE_OFFCPU;
}

static struct source *get_source(struct profile *profile, const struct probed_series *series)
{
	struct source *source;
	uint32_t id = 0;

	for (source = profile->sources; source; source = source->next, id++)
		if (!strcmp(source->probe, series->probe) && !strcmp(source->metric, series->name))
			return source;
	source = probed_allocate(1, sizeof(*source));
	*source = (struct source){
		.id = id,
		.kind = get_source_kind(series),
		.probe = copy_string(series->probe),
		.metric = copy_string(series->name),
		.unit = copy_string(series->unit),
		.filter = copy_string(series->filter),
	};
	LL_APPEND(profile->sources, source);
	return source;
}

/* Evicts from the source that has the most stacks. Returns false if only "[other]" is left. */
static bool evict_stack(struct profile *profile)
{
	const struct probed_series overflow = { .frame_count = 1, .frames = &overflow_frame };
	struct source *largest = profile->sources;
	struct stack *stack;

	for (struct source *source = largest; source; source = source->next)
		if (source->heavy_hitters.count > largest->heavy_hitters.count)
			largest = source;
	if (!largest || !largest->heavy_hitters.count)
		return false;
	stack = (struct stack *)((char *)probed_heavy_hitters_evict(&largest->heavy_hitters) -
				 offsetof(struct stack, heavy_hitter));
	get_stack(profile, largest, &overflow)->value += stack->value;
	remove_stack(profile, stack);
	return true;
}

static bool is_overflow_series(const struct probed_series *series)
{
	return !series->label_count && series->frame_count == 1 &&
	       series->frames[0].kind == overflow_frame.kind &&
	       !strcmp(series->frames[0].name, overflow_frame.name);
}

static bool is_over_limit(const struct profile *profile)
{
	return HASH_COUNT(profile->stacks) > PROFILE_MAX_STACKS ||
	       HASH_COUNT(profile->symbols) > PROFILE_MAX_SYMBOLS;
}

void profile_add(struct profile *profile, const struct probed_record *record)
{
	const struct probed_series *const series = record->series;
	struct source *const source = get_source(profile, series);
	struct stack *const stack = get_stack(profile, source, series);

	if (source->filter && strcmp(source->filter, series->filter) != 0) {
		free(source->filter);
		source->filter = NULL;
	}
	stack->value += record->value;
	/* The core's "[other]" stack accumulates evicted values, so that stack is never evicted. */
	if (!is_overflow_series(series))
		probed_heavy_hitters_add(&source->heavy_hitters, &stack->heavy_hitter,
					 record->value);
	while (is_over_limit(profile) && evict_stack(profile))
		;
}

void profile_number_symbols(struct profile *profile)
{
	uint32_t id = 0;

	for (struct symbol *symbol = profile->symbols; symbol; symbol = symbol->hh.next)
		symbol->id = id++;
}

void profile_clear(struct profile *profile)
{
	struct source *source, *next;

	while (profile->stacks)
		remove_stack(profile, profile->stacks);
	LL_FOREACH_SAFE(profile->sources, source, next) {
		probed_heavy_hitters_free(&source->heavy_hitters);
		free(source->probe);
		free(source->metric);
		free(source->unit);
		free(source->filter);
		free(source);
	}
	probed_text_free(&profile->key);
	*profile = (struct profile){ 0 };
}
