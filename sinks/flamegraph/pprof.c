// SPDX-License-Identifier: BSD-2-Clause
/*
 * Writes pprof's profile.proto, gzipped. Each symbol produces a function, a location and two
 * strings.
 */
#include "pprof.pb-c.h"
#include "view.h"

#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define DEFAULT_MEMORY_LEVEL 8

enum {
	STRING_EMPTY,
	STRING_TYPE,
	STRING_UNIT,
	FIRST_SYMBOL_STRING
};

struct symbol_messages {
	Pprof__Function function;
	Pprof__Location location;
	Pprof__Line line, *lines;
	Pprof__Label label;
	struct probed_text name, file;
};

struct sample {
	Pprof__Sample sample;
	int64_t value;
};

/* Names are escaped, because pprof prints names unmodified, including to a terminal. */
static void add_symbol(Pprof__Profile *message, struct symbol_messages *messages,
		       const struct symbol *symbol)
{
	const int64_t name = FIRST_SYMBOL_STRING + 2 * (int64_t)symbol->id, file = name + 1;
	const uint64_t id = symbol->id + 1;

	*messages =
		(struct symbol_messages){ PPROF__FUNCTION__INIT, PPROF__LOCATION__INIT,
					  PPROF__LINE__INIT, &messages->line, PPROF__LABEL__INIT };
	probed_text_printable(&messages->name, symbol->name);
	probed_text_printable(&messages->file, symbol->file);
	message->string_table[name] = messages->name.data;
	message->string_table[file] = messages->file.data;
	messages->label.key = file;
	messages->label.str = name;
	if (symbol->is_label)
		return;
	messages->function.id = messages->location.id = messages->line.function_id = id;
	messages->function.name = name;
	messages->function.filename = file;
	messages->location.mapping_id = 1;
	messages->location.n_line = 1;
	messages->location.line = &messages->lines;
	message->function[message->n_function++] = &messages->function;
	message->location[message->n_location++] = &messages->location;
}

static void add_sample(Pprof__Profile *message, struct sample *sample, const struct stack *stack,
		       struct symbol_messages *symbol_messages)
{
	Pprof__Sample *const fields = &sample->sample;

	*sample = (struct sample){ PPROF__SAMPLE__INIT, (int64_t)stack->value };
	fields->n_value = 1;
	fields->value = &sample->value;
	fields->location_id = probed_allocate(stack->depth, sizeof(uint64_t));
	fields->label = probed_allocate(stack->depth, sizeof(void *));
	for (size_t i = stack->depth; i-- > 0;) {
		const struct symbol *const symbol = stack->symbols[i];

		if (symbol->is_label)
			fields->label[fields->n_label++] = &symbol_messages[symbol->id].label;
		else
			fields->location_id[fields->n_location_id++] = symbol->id + 1;
	}
	message->sample[message->n_sample++] = fields;
}

static void add_gzipped(struct probed_text *out, const Pprof__Profile *message)
{
	const size_t size = pprof__profile__get_packed_size(message), start = out->length;
	uint8_t *const packed = probed_allocate(size, 1);
	z_stream stream = { .next_in = packed, .avail_in = pprof__profile__pack(message, packed) };

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, DEFAULT_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort(); /* out of memory, as in probed_allocate() */
	stream.avail_out = deflateBound(&stream, size);
	stream.next_out = (uint8_t *)probed_text_extend(out, stream.avail_out);
	deflate(&stream, Z_FINISH);
	probed_text_truncate(out, start + stream.total_out);
	deflateEnd(&stream);
	free(packed);
}

static const char *get_pprof_unit(const char *unit)
{
	if (!strcmp(unit, "ns"))
		return "nanoseconds";
	return *unit ? unit : "count";
}

static void add_header_and_pack(struct probed_text *out, Pprof__Profile message,
				const struct profile *profile, const struct view *view)
{
	Pprof__ValueType type = PPROF__VALUE_TYPE__INIT, *type_list = &type;
	/* The mapping sets has_functions, so that pprof does not search for a binary. */
	Pprof__Mapping mapping = PPROF__MAPPING__INIT, *mapping_list = &mapping;

	message.string_table[STRING_EMPTY] = "";
	message.string_table[STRING_TYPE] = (char *)view->sample_type;
	message.string_table[STRING_UNIT] = (char *)get_pprof_unit(view->unit);
	type.type = STRING_TYPE;
	type.unit = STRING_UNIT;
	mapping.id = 1;
	mapping.has_functions = true;
	message.n_sample_type = message.n_mapping = 1;
	message.sample_type = &type_list;
	message.mapping = &mapping_list;
	message.time_nanos = (int64_t)profile->start_ns;
	message.duration_nanos = (int64_t)(profile->end_ns - profile->start_ns);
	add_gzipped(out, &message);
}

static void free_message(Pprof__Profile *message)
{
	for (size_t i = 0; i < message->n_sample; i++) {
		free(message->sample[i]->location_id);
		free(message->sample[i]->label);
	}
	free(message->sample);
	free(message->location);
	free(message->function);
	free(message->string_table);
}

void render_pprof(struct probed_text *out, const struct profile *profile, const struct view *view)
{
	const size_t symbol_count = HASH_COUNT(profile->symbols),
		     stack_count = HASH_COUNT(profile->stacks);
	struct symbol_messages *const symbol_messages =
		probed_allocate(symbol_count, sizeof(*symbol_messages));
	struct sample *const samples = probed_allocate(stack_count, sizeof(*samples));
	Pprof__Profile message = PPROF__PROFILE__INIT;

	message.n_string_table = FIRST_SYMBOL_STRING + 2 * symbol_count;
	message.string_table = probed_allocate(message.n_string_table, sizeof(char *));
	message.function = probed_allocate(symbol_count, sizeof(void *));
	message.location = probed_allocate(symbol_count, sizeof(void *));
	message.sample = probed_allocate(stack_count, sizeof(void *));
	for (const struct symbol *symbol = profile->symbols; symbol; symbol = symbol->hh.next)
		add_symbol(&message, &symbol_messages[symbol->id], symbol);
	for (const struct stack *stack = profile->stacks; stack; stack = stack->hh.next)
		if (view->has_source[stack->source->id])
			add_sample(&message, &samples[message.n_sample], stack, symbol_messages);
	add_header_and_pack(out, message, profile, view);

	free_message(&message);
	for (size_t i = 0; i < symbol_count; i++) {
		probed_text_free(&symbol_messages[i].name);
		probed_text_free(&symbol_messages[i].file);
	}
	free(samples);
	free(symbol_messages);
}
