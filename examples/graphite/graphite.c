// SPDX-License-Identifier: BSD-2-Clause
#include <ctype.h>
#include <probed/net.h>

/* Appends one line: probed.PROBE.NAME.LABEL_VALUES.SUFFIX VALUE SECONDS */
static void add_line(struct probed_text *text, const struct probed_record *record,
		     const char *suffix, uint64_t value)
{
	probed_text_printf(text, "probed.%s.%s.", record->series->probe, record->series->name);
	for (size_t i = 0; i < record->series->label_count; i++) {
		/* Label values are untrusted, so escape dots, spaces and newlines. */
		for (const char *c = record->series->labels[i].value; *c; c++)
			probed_text_printf(text, isalnum(*c) || *c == '_' ? "%c" : "%%%02X",
					   (unsigned char)*c);
		probed_text_char(text, '.');
	}
	probed_text_printf(text, "%s %ju %llu\n", suffix, value, record->time_ns / PROBED_SECOND);
}

/* Graphite keeps one value per time step, so send totals; deltas could overwrite each other. */
static void encode_record(struct probed_instance *self, const struct probed_record *record,
			  struct probed_text *text)
{
	add_line(text, record, record->series->type == PROBED_GAUGE ? "value" : "total",
		 record->total);
	if (record->histogram) {
		add_line(text, record, "sum_ns", record->total_histogram->sum_ns);
		add_line(text, record, "p99_ns",
			 probed_histogram_percentile(record->histogram, 99));
	}
}

static int graphite_open(struct probed_instance *self)
{
	struct probed_client *const client = probed_state(self);
	const struct probed_peer_spec server = {
		.address = client->address,
		.transport = PROBED_TCP,
		.encode = encode_record,
	};

	return probed_peer_open(self, &server, &client->peer);
}

static const struct probed_option options[] = {
	{
		.name = "address",
		.help = "Carbon's plaintext port; a bare host:port is TCP.",
		.type = PROBED_OPTION_ADDRESS,
		.fallback = "127.0.0.1:2003",
		.field = PROBED_FIELD(struct probed_client, address),
	},
	{ 0 },
};

PROBED_SINK("graphite", .summary = "Sends metrics to Graphite", .types = PROBED_METRIC_TYPES,
	    .state_size = sizeof(struct probed_client), .options = options, .open = graphite_open,
	    .write = probed_client_write, .close = probed_client_close);
