// SPDX-License-Identifier: BSD-2-Clause
#include "plugin/instance.h"

#include "base/log.h"
#include "base/memory.h"

#include <string.h>

struct probed_instance *instance_new(const char *name, const char *location)
{
	struct probed_instance *const instance = allocate(1, sizeof(*instance));

	instance->name = copy_string(name);
	instance->location = location ? copy_string(location) : NULL;
	return instance;
}

bool instance_is_equal(const struct probed_instance *a, const struct probed_instance *b)
{
	return a->module == b->module && !strcmp(a->name, b->name) &&
	       values_are_equal(&a->common_values, &b->common_values) &&
	       values_are_equal(&a->plugin_values, &b->plugin_values);
}

int instance_open(struct probed_instance *instance, struct event_base *loop)
{
	instance->loop = loop;
	instance->lifecycle = INSTANCE_OPEN;
	return instance->plugin->open ? CALL_HOOK(instance, open) : 0;
}

void instance_close(struct probed_instance *instance)
{
	if (atomic_exchange(&instance->lifecycle, INSTANCE_CLOSED) != INSTANCE_CLOSED &&
	    instance->plugin->close)
		CALL_HOOK(instance, close);
	while (instance->watches)
		probed_cancel(instance->watches);
}

char *instance_take_failure(struct probed_instance *instance, int error)
{
	return TAKE(instance->failure, (struct probed_text){ 0 }).data
		       ?: copy_string(strerror(-error));
}

void instance_report_failure(struct probed_instance *instance, int error, struct error_list *errors)
{
	AUTO_FREE char *failure = instance_take_failure(instance, error);

	error_list_add(errors, instance->location, "%s: %s", instance->name, failure);
}

void instance_free(struct probed_instance *instance)
{
	if (!instance)
		return;
	instance_close(instance);
	values_free(&instance->plugin_values);
	values_free(&instance->common_values);
	module_release(instance->module);
	probed_text_free(&instance->failure);
	free(instance->state);
	free(instance->location);
	free(instance->name);
	free(instance);
}

void *probed_state(struct probed_instance *self)
{
	return self->state;
}

const char *probed_name(const struct probed_instance *self)
{
	return self->name;
}

void probed_log(const struct probed_instance *self, enum probed_level level, const char *format,
		...)
{
	AUTO_TEXT struct probed_text message = { 0 };
	va_list args;

	va_start(args, format);
	probed_text_vprintf(&message, format, args);
	va_end(args);
	log_line(level, "%s: %s", self->name, message.data);
}

int probed_fail(struct probed_instance *self, int error, const char *format, ...)
{
	va_list args;

	probed_text_truncate(&self->failure, 0);
	va_start(args, format);
	probed_text_vprintf(&self->failure, format, args);
	va_end(args);
	return error;
}

void probed_drop(struct probed_instance *self, uint64_t count)
{
	self->dropped += count;
}

bool probed_has_option(const struct probed_instance *self, const char *name)
{
	return values_is_set(&self->plugin_values, name);
}
