// SPDX-License-Identifier: BSD-2-Clause
/* Checks that any process name round-trips through each sink's output format without injection. */
#include "../../sinks/csv/row.h"
#include "../../sinks/prometheus/accept.h"
#include "../../sinks/prometheus/exposition.h"
#include "../../sinks/statsd/lines.h"
#include "../../sinks/syslog/message.h"
#include "base/memory.h"
#include "base/utf8.h"

#include <jansson.h>
#include <setjmp.h>
#include <string.h>

/* cmocka.h requires several of the headers above. */
#include <cmocka.h>

#define ROUNDS 20000

static void make_name(struct probed_text *name)
{
	static const char *const fragments[] = {
		"a",	"x",	"_",	"__",	"2f",	    "5c", "1b",
		"\\",	"\\x",	"n",	"\"",	"'",	    "\n", "\r",
		"|",	":",	",",	";",	"=",	    "#",  "@",
		".",	"/",	" ",	"+",	"-",	    "}",  "\t",
		"\033", "\x7f", "\xff", "\xc2", "\xc2\x9b", "é",  "\xe2\x80\xa8",
	};
	AUTO_TEXT struct probed_text raw = { 0 };

	for (long left = 1 + lrand48() % 8; left; left--) {
		if (lrand48() % 8)
			probed_text_string(&raw, fragments[lrand48() % ARRAY_SIZE(fragments)]);
		else
			probed_text_char(&raw, (char)(1 + lrand48() % 255));
	}
	probed_text_truncate(name, 0);
	utf8_escape_invalid(name, raw.data);
}

static void check_random_names(void (*check)(const struct probed_record *record, const char *name))
{
	AUTO_TEXT struct probed_text name = { 0 };

	srand48(1);
	for (int i = 0; i < ROUNDS; i++) {
		make_name(&name);

		const struct probed_series series = {
			1,	  PROBED_COUNTER,
			"p",	  "calls",
			"Calls.", "",
			1,	  &(struct probed_label){ "who", name.data },
		};

		check(&(struct probed_record){ &series, .value = 7, .total = 7 }, name.data);
	}
}

static const char *skip_expected_prefix(const char *text, const char *start)
{
	if (strncmp(text, start, strlen(start)) != 0)
		fail_msg("expected \"%s\" at \"%s\"", start, text);
	return text + strlen(start);
}

static char parse_hex_byte(const char *digits)
{
	return (char)strtol((char[]){ digits[0], digits[1], '\0' }, NULL, 16);
}

static void assert_printable(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		assert_true((unsigned char)text[i] >= ' ' && text[i] != 0x7f);
	assert_null(memmem(text, length, "\xc2\x9b", 2));
}

static void check_csv(const struct probed_record *record, const char *name)
{
	AUTO_TEXT struct probed_text row = { 0 }, scratch = { 0 }, cell = { 0 };

	csv_format_row(&row, record, &scratch);
	assert_printable(row.data, row.length - 2);
	assert_null(strchr(row.data, ';'));

	const char *at =
		skip_expected_prefix(row.data, "1970-01-01T00:00:00.000Z,p,counter,calls,\"");

	for (; at[0] != '"' || at[1] == '"'; at += 1 + (*at == '"'))
		probed_text_char(&cell, *at);
	assert_string_equal(at, "\",,0,7,,,,,,,\r\n");

	json_t *const labels = json_loads(cell.data, 0, NULL);

	assert_int_equal(json_object_size(labels), 1);
	assert_string_equal(json_string_value(json_object_get(labels, "who")), name);
	json_decref(labels);
}

static void check_statsd_dialect(const struct probed_record *record, const char *name,
				 enum statsd_tags tags, const char *before, const char *after)
{
	AUTO(statsd_format_free) struct statsd_format format = { .tags = tags };
	AUTO_TEXT struct probed_text line = { 0 }, read = { 0 };

	statsd_format_record(&format, record, &line);

	const char *at = skip_expected_prefix(line.data, before);
	const char *const end = at + strcspn(at, tags ? ":|,;=#@ \n" : ":|,;=#@ \n./");

	assert_string_equal(end, after);
	assert_printable(at, end - at);
	if (strstr(at, "___")) {
		assert_int_equal(end - (tags ? at : line.data), tags ? 160 : 110);
		return;
	}
	for (; at < end; at += strncmp(at, "__", 2) ? 1 : 4)
		probed_text_char(&read, strncmp(at, "__", 2) ? *at : parse_hex_byte(at + 2));
	assert_string_equal(read.data, name);
}

static void check_statsd(const struct probed_record *record, const char *name)
{
	check_statsd_dialect(record, name, STATSD_NO_TAGS, "p.calls.", ":7|c\n");
	check_statsd_dialect(record, name, STATSD_DOGSTATSD, "p.calls:7|c|#who:", "\n");
	check_statsd_dialect(record, name, STATSD_INFLUX, "p.calls,who=", ":7|c\n");
	check_statsd_dialect(record, name, STATSD_GRAPHITE, "p.calls;who=", ":7|c\n");
}

static void check_syslog(const struct probed_record *record, const char *name)
{
	struct syslog_format format = { PROBED_TCP, 3, "host", 9 };
	AUTO_TEXT struct probed_text frame = { 0 }, read = { 0 };
	char *message;

	syslog_format_record(&format, record, &frame);
	probed_text_free(&format.message);
	assert_printable(frame.data, frame.length);

	const size_t octets = strtoul(frame.data, &message, 10);
	const char *at = skip_expected_prefix(
		message, " <30>1 1970-01-01T00:00:00.000Z host probed 9 counter - "
			 "probe=p type=counter name=calls interval_ns=0 value=7 who=");
	const bool quoted = *at == '"';

	assert_int_equal(octets, strlen(message + 1));
	for (at += quoted; *at && !strchr(quoted ? "\"" : " =\"", *at); at++) {
		const bool hex = *at == '\\' && *++at == 'x';

		probed_text_char(&read, hex ? parse_hex_byte(at + 1) : *at);
		at += hex ? 2 : 0;
	}
	assert_string_equal(at, quoted ? "\"" : "");
	assert_string_equal(read.data, name);
}

/* Decodes \xNN where it encodes an unprintable character or a backslash. */
static void unescape_hex(struct probed_text *read, const char *at)
{
	while (at && *at) {
		const unsigned char byte =
			!strncmp(at, "\\x", 2) && at[2] ? parse_hex_byte(at + 2) : 'a';
		int bytes = (byte < ' ' && strchr("01", at[2])) || !strncmp(at, "\\x5c", 4) ||
			    !strncmp(at, "\\x7f", 4);

		if (!strncmp(at, "\\xc2", 4) || !strncmp(at, "\\xd8", 4) ||
		    !strncmp(at, "\\xe2", 4))
			bytes = byte == 0xe2 ? 3 : 2;
		if (!bytes)
			probed_text_char(read, *at++);
		for (; bytes; bytes--, at += 4)
			probed_text_char(read, parse_hex_byte(at + 2));
	}
}

static void check_prometheus(const struct probed_record *record, const char *name)
{
	AUTO(exposition_free) struct exposition exposition;
	AUTO_TEXT struct probed_text body = { 0 }, value = { 0 }, read = { 0 };

	exposition_init(&exposition, &(struct probed_batch){ .count = 1, .records = &record },
			NULL);
	exposition_text.append(&exposition, &body);

	const char *at = skip_expected_prefix(body.data, "# HELP probed_calls_total Calls.\n"
							 "# TYPE probed_calls_total counter\n"
							 "probed_calls_total{probe=\"p\",who=\"");

	assert_printable(at, strlen(at) - 1);
	for (; *at != '"'; at++) {
		const bool escaped = *at == '\\';

		at += escaped;
		assert_true(!escaped || strchr("n\"\\", *at));
		probed_text_char(&value, escaped && *at == 'n' ? '\n' : *at);
	}
	assert_string_equal(at, "\"} 7\n");
	unescape_hex(&read, value.data);
	assert_string_equal(read.data, name);
}

static void test_csv_round_trip(void **state)
{
	check_random_names(check_csv);
}

static void test_statsd_round_trip(void **state)
{
	check_random_names(check_statsd);
}

static void test_syslog_round_trip(void **state)
{
	check_random_names(check_syslog);
}

static void test_prometheus_round_trip(void **state)
{
	check_random_names(check_prometheus);
}

static void test_csv_escapes_formulas_in_every_cell(void **state)
{
	const struct probed_series series = { .probe = "*p", .name = "n", .unit = "=1,\"" };
	AUTO_TEXT struct probed_text row = { 0 }, scratch = { 0 };

	csv_format_row(&row, &(struct probed_record){ &series }, &scratch);
	assert_non_null(strstr(row.data, ",\"'*p\",counter,n,\"{}\",\"'=1,\"\"\",0,"));
}

static void test_statsd_distinguishes_labels_with_equal_values(void **state)
{
	AUTO(statsd_format_free) struct statsd_format format = { 0 };
	AUTO_TEXT struct probed_text lines = { 0 };

	for (const char *const *label = PROBED_NAMES("comm", "abi", "com", "comm"); *label;
	     label++) {
		const struct probed_series series = {
			.probe = "p",
			.name = "n",
			.label_count = 1,
			.labels = &(struct probed_label){ *label, "i386" },
		};

		statsd_format_record(&format, &(struct probed_record){ &series }, &lines);
	}
	assert_string_equal(lines.data,
			    "p.n.i386:0|c\np.n.abi___i386:0|c\np.n.com___i386:0|c\np.n.i386:0|c\n");
}

static void test_statsd_weights_survive_truncation(void **state)
{
	AUTO(statsd_format_free) struct statsd_format format = { .distributions = true };
	AUTO_TEXT struct probed_text lines = { 0 };
	const struct probed_series series = { .type = PROBED_HISTOGRAM, .probe = "p", .name = "n" };

	for (uint64_t count = 2; count < 100000000000; count += 1 + count / 1000) {
		const struct probed_histogram histogram = { count, count, 1,
							    &(struct probed_bucket){ 9, count } };

		probed_text_truncate(&lines, 0);
		statsd_format_record(&format,
				     &(struct probed_record){ &series, .histogram = &histogram },
				     &lines);
		assert_int_equal((uint64_t)(1 / strtod(strchr(lines.data, '@') + 1, NULL)), count);
	}
}

/*
 * Uses memset(), because gcc takes minutes to instrument an equivalent range initializer for the
 * sanitizers.
 */
static const char *get_oversized_text(void)
{
	static char text[SYSLOG_MESSAGE_LIMIT + 1];

	return memset(text, ' ', SYSLOG_MESSAGE_LIMIT);
}

static void test_syslog_omits_oversized_label(void **state)
{
	const struct probed_label labels[] = { { "cgroup", get_oversized_text() }, { "cpu", "1" } };
	const struct probed_series series = { 1, PROBED_EVENT, "p", "n", "", "", 2, labels };
	struct syslog_format format = { PROBED_UDP, 3, "bad host", 9 };
	AUTO_TEXT struct probed_text message = { 0 };

	syslog_format_record(&format, &(struct probed_record){ &series }, &message);
	probed_text_free(&format.message);
	assert_string_equal(message.data,
			    "<28>1 1970-01-01T00:00:00.000Z - probed 9 event - probe=p "
			    "type=event name=n value=0 cpu=1 truncated=true");
}

static void test_csv_includes_event_stack(void **state)
{
	const struct probed_frame frames[] = { { "main" }, { "fsync" } };
	const struct probed_series series = {
		1, PROBED_EVENT, "p", "n", "", "", 0, NULL, 2, frames
	};
	AUTO_TEXT struct probed_text row = { 0 }, scratch = { 0 };

	csv_format_row(&row, &(struct probed_record){ &series }, &scratch);
	assert_non_null(strstr(row.data, ",\"{\"\"frames\"\":[\"\"main\"\",\"\"fsync\"\"]}\","));
}

static void test_syslog_truncates_oversized_stack(void **state)
{
	const struct probed_frame frames[] = { { get_oversized_text() },
					       { "a;b" },
					       { "new code" } };
	struct probed_series series = { 1, PROBED_EVENT, "p", "n", "", "", 0, NULL, 2, frames + 1 };
	struct syslog_format format = { PROBED_UDP, 3, "host", 9 };
	AUTO_TEXT struct probed_text whole = { 0 }, cut = { 0 };

	syslog_format_record(&format, &(struct probed_record){ &series }, &whole);
	series.frames = frames;
	series.frame_count = 3;
	syslog_format_record(&format, &(struct probed_record){ &series }, &cut);
	probed_text_free(&format.message);
	assert_string_equal(strstr(whole.data, "value="), "value=0 frames=\"a:b;new code\"");
	assert_string_equal(strstr(cut.data, "value="),
			    "value=0 frames=\"a:b;new code\" truncated=true");
}

#define PROTOBUF \
	"application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"

static void test_protobuf_is_sent_only_when_preferred(void **state)
{
	assert_true(is_protobuf_preferred(PROTOBUF));
	assert_true(is_protobuf_preferred("text/plain;q=0.5, " PROTOBUF "; q=0.7,*/*;q=0.1"));
	assert_false(is_protobuf_preferred("text/plain;version=0.0.4;q=0.5," PROTOBUF ";q=0.4"));
	assert_false(is_protobuf_preferred(PROTOBUF ";q=0"));
	assert_false(is_protobuf_preferred(PROTOBUF "x"));
	assert_false(is_protobuf_preferred("*/*"));
	assert_false(is_protobuf_preferred(""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_csv_round_trip),
		cmocka_unit_test(test_statsd_round_trip),
		cmocka_unit_test(test_syslog_round_trip),
		cmocka_unit_test(test_prometheus_round_trip),
		cmocka_unit_test(test_csv_escapes_formulas_in_every_cell),
		cmocka_unit_test(test_statsd_distinguishes_labels_with_equal_values),
		cmocka_unit_test(test_statsd_weights_survive_truncation),
		cmocka_unit_test(test_syslog_omits_oversized_label),
		cmocka_unit_test(test_csv_includes_event_stack),
		cmocka_unit_test(test_syslog_truncates_oversized_stack),
		cmocka_unit_test(test_protobuf_is_sent_only_when_preferred),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
