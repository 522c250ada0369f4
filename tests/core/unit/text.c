// SPDX-License-Identifier: BSD-2-Clause
#include "base/memory.h"
#include "base/utf8.h"
#include "unit.h"

#include <jansson.h>
#include <probed/plugin.h>
#include <string.h>

#define assert_formats(expected, function, ...)                 \
	do {                                                    \
		AUTO_TEXT struct probed_text formatted = { 0 }; \
		function(&formatted, __VA_ARGS__);              \
		assert_string_equal(formatted.data, expected);  \
	} while (0)

static void test_quantities_have_three_digits(void **state)
{
	assert_formats("999 ns", probed_text_quantity, 999, "ns");
	assert_formats("1.00 µs", probed_text_quantity, 1000, "ns");
	assert_formats("10.0 µs", probed_text_quantity, 9999, "ns");
	assert_formats("1.00 ms", probed_text_quantity, 999999, "ns");
	assert_formats("3600 s", probed_text_quantity, 3600 * PROBED_SECOND, "ns");
	assert_formats("4.00 KiB", probed_text_quantity, 4096, "bytes");
	assert_formats("0", probed_text_quantity, 0, "");
	assert_formats("1,002,030", probed_text_quantity, 1002030, "");
	assert_formats("18,446,744,073,709,551,615", probed_text_quantity, UINT64_MAX, "");
	assert_formats("18446744073709551615", probed_text_number, UINT64_MAX);
}

static void test_times_are_utc_with_milliseconds(void **state)
{
	assert_formats("1970-01-01T00:00:00.000Z", probed_text_time, 0);
	assert_formats("2027-01-02T10:00:10.007Z", probed_text_time, 1798884010007999999);
	assert_formats("2027-01-02T10:00:10.007Z", probed_text_time, 1798884010007000000);
}

static void test_control_characters_are_escaped(void **state)
{
	assert_formats("\\x1b[2J\\x0a\\x7f", probed_text_printable, "\033[2J\n\177");
	assert_formats("\\xc2\\x9b é \\xff", probed_text_printable, "\xc2\x9b é \xff");
	assert_formats("\"\\\"\\\\\\u009b\\u2028\"", probed_text_json, "\"\\\xc2\x9b\xe2\x80\xa8");
	assert_formats("a\\xc3 \\xed\\xa0\\x80 \\xc0\\x80 é", utf8_escape_invalid,
		       "a\xc3 \xed\xa0\x80 \xc0\x80 é");
}

static void test_any_name_round_trips_through_json(void **state)
{
	uint64_t seed = 4;

	for (int round = 0; round < 20000; round++) {
		AUTO_TEXT struct probed_text valid = { 0 }, json = { 0 };
		char name[16] = { 0 };
		json_t *parsed;

		for (size_t i = 0; i + 1 < sizeof(name); i++)
			name[i] = (char)(1 + get_next_random(&seed) % 255);
		utf8_escape_invalid(&valid, name);
		probed_text_json(&json, valid.data);
		for (size_t i = 0; i < json.length; i++)
			assert_true((unsigned char)json.data[i] >= ' ' && json.data[i] != '\177');
		parsed = json_loads(json.data, JSON_DECODE_ANY, NULL);
		assert_non_null(parsed);
		assert_string_equal(json_string_value(parsed), valid.data);
		json_decref(parsed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_quantities_have_three_digits),
		cmocka_unit_test(test_times_are_utc_with_milliseconds),
		cmocka_unit_test(test_control_characters_are_escaped),
		cmocka_unit_test(test_any_name_round_trips_through_json),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
