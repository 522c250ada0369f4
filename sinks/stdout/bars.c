// SPDX-License-Identifier: BSD-2-Clause
#include "formats.h"

#include <sys/param.h>

#define BAR_WIDTH 40

/* The rows are bucket 0, one row per doubling, and the overflow bucket. */
#define ROWS (2 + (PROBED_BUCKETS - 2) / PROBED_BUCKETS_PER_DOUBLING)

/*
 * A histogram is bimodal if each population has the minimum count and percentage, and a row between
 * the populations is MIN_PEAK_TO_VALLEY times lower than both peaks.
 */
#define MIN_POPULATION 5
#define MIN_POPULATION_PERCENT 1
#define MIN_PEAK_TO_VALLEY 8

struct rows {
	uint64_t counts[ROWS];
	int first, last;
};

static int get_row_index(uint32_t bucket)
{
	return (int)(bucket + PROBED_BUCKETS_PER_DOUBLING - 1) / PROBED_BUCKETS_PER_DOUBLING;
}

static uint64_t get_row_edge(int row)
{
	return probed_bucket_edge(row * PROBED_BUCKETS_PER_DOUBLING);
}

struct population {
	uint64_t count, peak;
};

static struct population measure_population(const struct rows *rows, int first, int last)
{
	struct population population = { 0 };

	for (int row = first; row <= last; row++) {
		population.count += rows->counts[row];
		population.peak = MAX(population.peak, rows->counts[row]);
	}
	return population;
}

/*
 * Returns the cumulative count through the lowest row that separates two populations, or 0 if no
 * row does.
 */
static uint64_t find_bimodal_split(const struct rows *rows, uint64_t total)
{
	const uint64_t min_count = MAX(MIN_POPULATION, total * MIN_POPULATION_PERCENT / 100);
	uint64_t lower_count = 0, lowest_count = UINT64_MAX;

	for (int row = rows->first + 1; row < rows->last; row++) {
		const struct population below = measure_population(rows, rows->first, row - 1);
		const struct population above = measure_population(rows, row + 1, rows->last);
		const uint64_t count = rows->counts[row];

		if (MIN(below.count, above.count) >= min_count && count < lowest_count &&
		    count * MIN_PEAK_TO_VALLEY <= MIN(below.peak, above.peak)) {
			lowest_count = count;
			lower_count = below.count + count;
		}
	}
	return lower_count;
}

static void add_populations(struct probed_text *out, const struct probed_histogram *histogram,
			    uint64_t lower_count, const struct style *style)
{
	const double lower_percent = 100.0 * (double)lower_count / (double)histogram->count;

	set_colour(out, style, YELLOW);
	probed_text_printf(out, "    ! two populations: %.0f%% near ", lower_percent);
	probed_text_quantity(out, probed_histogram_percentile(histogram, lower_percent / 2), "ns");
	probed_text_printf(out, ", %.0f%% near ", 100 - lower_percent);
	probed_text_quantity(out, probed_histogram_percentile(histogram, (lower_percent + 100) / 2),
			     "ns");
	set_colour(out, style, PLAIN);
	probed_text_char(out, '\n');
}

/* Pads by character count, not byte count, because "µ" is two bytes. */
static void add_right_aligned(struct probed_text *out, uint64_t value, const char *unit, int width)
{
	struct probed_text text = { 0 };

	probed_text_quantity(&text, value, unit);
	for (size_t i = 0; i < text.length; i++)
		width += (text.data[i] & 0xc0) == 0x80;
	probed_text_printf(out, "%*s", width, text.data);
	probed_text_free(&text);
}

static void add_row(struct probed_text *out, int row, uint64_t count, uint64_t peak,
		    const struct style *style)
{
	const int length = (int)((double)count * BAR_WIDTH / (double)peak);

	add_right_aligned(out, row ? get_row_edge(row - 1) : 0, "ns", 11);
	probed_text_string(out, " .. ");
	if (row < ROWS - 1)
		add_right_aligned(out, get_row_edge(row), "ns", 7);
	else
		probed_text_string(out, "       ");
	add_right_aligned(out, count, "", 14);
	if (count) {
		probed_text_string(out, "  ");
		set_colour(out, style, CYAN);
		for (int i = 0; i < MAX(length, 1); i++)
			probed_text_string(out, length ? "█" : "▏");
		set_colour(out, style, PLAIN);
	}
	probed_text_char(out, '\n');
}

void text_format_bars(struct probed_text *out, const struct probed_histogram *histogram,
		      const struct style *style)
{
	struct rows rows = { .first = ROWS };
	uint64_t lower_count, peak;

	for (size_t i = 0; i < histogram->bucket_count; i++) {
		rows.last = get_row_index(histogram->buckets[i].index);
		rows.first = MIN(rows.first, rows.last);
		rows.counts[rows.last] += histogram->buckets[i].count;
	}
	lower_count = find_bimodal_split(&rows, histogram->count);
	if (lower_count && probed_histogram_has_percentiles(histogram))
		add_populations(out, histogram, lower_count, style);

	peak = measure_population(&rows, rows.first, rows.last).peak;
	for (int row = rows.first; row <= rows.last; row++) {
		/* Consecutive empty rows collapse into one line. */
		if (rows.counts[row] || (rows.counts[row - 1] && rows.counts[row + 1]))
			add_row(out, row, rows.counts[row], peak, style);
		else if (rows.counts[row - 1])
			probed_text_string(out, "            ..\n");
	}
}
