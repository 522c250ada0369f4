// SPDX-License-Identifier: BSD-2-Clause
#include "daemon/status.h"

#include "base/memory.h"
#include "model/self_metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MAX_COLUMNS 9
#define TEXT_COLUMNS 3

/*
 * `cells` is in row-major order. The first TEXT_COLUMNS are left-aligned, the rest right-aligned.
 */
struct table {
	size_t column_count;
	char **cells;
};

struct report {
	const struct probed_batch *totals;
	struct table table;
	struct probed_text notes;
};

static void add_text(struct table *table, const char *cell)
{
	strings_append(&table->cells, copy_string(cell));
}

static void add_quantity(struct table *table, uint64_t value, const char *unit)
{
	struct probed_text cell = { 0 };

	probed_text_quantity(&cell, value, unit);
	strings_append(&table->cells, cell.data);
}

static void add_rate(struct table *table, uint64_t count, uint64_t ns)
{
	add_quantity(table, (uint64_t)((double)count * PROBED_SECOND / (double)ns + 0.5), "");
}

static double compute_percentage(uint64_t numerator, uint64_t denominator)
{
	return 100.0 * (double)numerator / (double)denominator;
}

static void begin_table(struct table *table, const char *const *headings)
{
	*table = (struct table){ 0 };
	while (headings[table->column_count])
		add_text(table, headings[table->column_count++]);
}

static void end_table(struct table *table, struct probed_text *text)
{
	int widths[MAX_COLUMNS] = { 0 };

	for (size_t i = 0; table->cells[i]; i++)
		widths[i % table->column_count] =
			MAX(widths[i % table->column_count], (int)strlen(table->cells[i]));
	for (size_t i = 0; table->cells[i]; i++) {
		const size_t column = i % table->column_count;

		probed_text_printf(text, "%s%*s", column ? "  " : "\n",
				   column < TEXT_COLUMNS ? -widths[column] : widths[column],
				   table->cells[i]);
	}
	probed_text_char(text, '\n');
	strings_free(table->cells);
}

/* Returns whether `series` is the self metric `name`, with `label_value` as its first label. */
static bool is_self_series(const struct probed_series *series, const char *name,
			   const char *label_value)
{
	return !strcmp(series->probe, SELF_NAME) && !strcmp(series->name, name) &&
	       !strcmp(series->labels[0].value, label_value);
}

static uint64_t get_total(const struct report *report, const char *name, const char *label_value)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < report->totals->count; i++)
		if (is_self_series(report->totals->records[i]->series, name, label_value))
			sum += report->totals->records[i]->total;
	return sum;
}

static void add_note(struct report *report, const char *label_value, const char *note)
{
	probed_text_printf(&report->notes, "%s: ", label_value);
	probed_text_printable(&report->notes, note);
	probed_text_char(&report->notes, '\n');
}

static void add_loss_note(struct report *report, const char *probe)
{
	AUTO_TEXT struct probed_text note = { 0 };

	for (size_t i = 0; i < report->totals->count; i++) {
		const struct probed_record *const record = report->totals->records[i];

		if (record->total && is_self_series(record->series, "lost", probe))
			probed_text_printf(&note, "%s %" PRIu64 " (%s)", note.length ? "," : "lost",
					   record->total, record->series->labels[1].value);
	}
	if (note.length)
		add_note(report, probe, note.data);
}

static void add_identity(struct table *table, const struct probed_instance *instance,
			 const char *state)
{
	add_text(table, instance->name);
	add_text(table, instance->plugin->name);
	add_text(table, state);
}

static void add_unknown(struct table *table, int count)
{
	while (count--)
		add_text(table, "-");
}

static void add_probe(struct report *report, const struct probe *probe, bool sampled)
{
	const struct overhead *const overhead = &probe->overhead;
	struct table *const table = &report->table;

	add_identity(table, probe->instance, "running");
	if (sampled && overhead->window_ns) {
		add_rate(table, overhead->sample.runs, overhead->window_ns);
		strings_append(&table->cells,
			       format_string("%.3f%%", compute_percentage(overhead->sample.ns,
									  overhead->window_ns)));
	} else {
		add_unknown(table, 2);
	}
	add_quantity(table, overhead->memory, "bytes");
	add_quantity(table, get_total(report, "lost", probe->instance->name), "");
	add_loss_note(report, probe->instance->name);
}

static void describe_probes(struct report *report, const struct overhead_monitor *monitor,
			    struct probed_text *text)
{
	const struct pipeline *const pipeline = monitor->pipeline;

	begin_table(&report->table,
		    PROBED_NAMES("PROBE", "PLUGIN", "STATE", "EVENTS/S", "CPU", "MEMORY", "LOST"));
	for (size_t i = 0; i < pipeline->probe_count; i++)
		add_probe(report, pipeline->probes[i], !monitor->error);
	for (const struct unsupported_probe *unsupported = pipeline->unsupported_probes;
	     unsupported; unsupported = unsupported->next) {
		add_text(&report->table, unsupported->name);
		add_text(&report->table, unsupported->plugin);
		add_text(&report->table, "unsupported");
		add_unknown(&report->table, 4);
		add_note(report, unsupported->name, unsupported->reason);
	}
	end_table(&report->table, text);
	if (monitor->error)
		add_note(report, "EVENTS/S and CPU",
			 monitor->error == -EPERM ? "the kernel's BPF statistics need CAP_SYS_ADMIN"
						  : strerror(-monitor->error));
}

static void add_sink(struct report *report, struct sink *sink)
{
	const struct probed_instance *const instance = sink_get_instance(sink);
	const struct sink_health health = sink_get_health(sink);
	struct table *const table = &report->table;

	add_identity(table, instance,
		     health.is_stuck ? "stuck"
		     : health.outage ? "failing"
				     : "running");
	add_rate(table, health.written, health.age_ns);
	strings_append(&table->cells,
		       format_string("%.3f%%", compute_percentage(health.cpu_ns, health.age_ns)));
	add_quantity(table, health.queued, "");
	add_quantity(table, get_total(report, "sink_dropped", instance->name), "");
	add_quantity(table, get_total(report, "sink_errors", instance->name), "");
	if (health.outage)
		add_note(report, instance->name, health.outage);
	free(health.outage);
}

static void describe_sinks(struct report *report, const struct pipeline *pipeline,
			   struct probed_text *text)
{
	begin_table(&report->table, PROBED_NAMES("SINK", "PLUGIN", "STATE", "RECORDS/S", "CPU",
						 "QUEUED", "DROPPED", "ERRORS"));
	for (size_t i = 0; i < pipeline->sink_count; i++)
		add_sink(report, pipeline->sinks[i]);
	end_table(&report->table, text);
}

static void describe_daemon(const struct report *report, const struct overhead_monitor *monitor,
			    uint64_t uptime_ns, struct probed_text *text)
{
	const uint64_t seconds = uptime_ns / PROBED_SECOND;

	probed_text_printf(text, "uptime   %" PRIu64 ":%02d:%02d\n", seconds / 3600,
			   (int)(seconds / 60 % 60), (int)(seconds % 60));
	probed_text_printf(text, "reloads  %" PRIu64 " ok, %" PRIu64 " refused\n",
			   get_total(report, "reloads", "ok"),
			   get_total(report, "reloads", "refused"));
	probed_text_printf(text, "cost     %.3f%% of a CPU since the start, ",
			   compute_percentage(monitor->daemon_cpu_ns, uptime_ns));
	probed_text_quantity(text, monitor->daemon_memory, "bytes");
	probed_text_string(text, ", sinks included\n");
}

void status_describe(const struct overhead_monitor *monitor, const char *config_name,
		     uint64_t uptime_ns, struct probed_text *text)
{
	struct report report = { .totals = pipeline_get_current_totals(monitor->pipeline) };

	probed_text_printf(text, "daemon   probed " PACKAGE_VERSION ", pid %d\nconfig   ",
			   getpid());
	probed_text_printable(text, config_name);
	probed_text_char(text, '\n');
	describe_daemon(&report, monitor, uptime_ns, text);
	describe_probes(&report, monitor, text);
	describe_sinks(&report, monitor->pipeline, text);
	if (report.notes.length)
		probed_text_printf(text, "\n%s", report.notes.data);
	probed_text_free(&report.notes);
	probed_batch_release(report.totals);
}
