// SPDX-License-Identifier: BSD-2-Clause
/*
 * The speed of a shared machine varies by more than a probe costs. The CPU frequency drifts, so
 * batch times are normalized to cycles. Another process may use the SMT sibling, so a batch counts
 * only if the sibling was idle before and after the batch. No tracer affects either calibration.
 */
#include "bench.h"

#include <math.h>

#define BATCH_NS (500 * US)
#define SERVICE_BATCH_NS (5 * MS)
#define STEPS_PER_CLOCK_READ 32

/* A core counts as unshared if its contention is within CONTENTION_TOLERANCE of this quantile. */
#define BASELINE_QUANTILE 0.01
#define CONTENTION_TOLERANCE 1.04

#define MAX_BATCHES (1 << 20)

struct core_state {
	double chain_ns;   /* proportional to the cycle time */
	double contention; /* lowest while the SMT sibling is idle */
};

struct timing {
	unsigned int contender;
	double ns; /* per event */
	struct core_state core;
};

/* This struct is in memory shared with the workload. */
struct batch {
	const struct load *load;
	struct progress progress;
	struct core_state core;
};

struct runner {
	struct process *work;
	struct batch *batch;
	size_t count;
	struct timing timings[MAX_BATCHES];
};

/* Times a chain of dependent multiplications, which an SMT sibling barely slows down. */
static double time_dependent_multiplications(void)
{
	const uint64_t start_ns = get_time_ns();
	uint64_t product = start_ns;

	for (int i = 0; i < 5000; i++) {
		product *= product;
		__asm__ volatile("" : "+r"(product));
	}
	return (double)(get_time_ns() - start_ns);
}

/* Times NOPs that saturate the core's issue width, so a busy SMT sibling halves their speed. */
static double time_nops(void)
{
	const uint64_t start_ns = get_time_ns();

	for (int i = 0; i < 500; i++)
		__asm__ volatile(".rept 128; nop; .endr");
	return (double)(get_time_ns() - start_ns);
}

static struct core_state measure_core_state(void)
{
	const double chain_ns =
		fmin(time_dependent_multiplications(), time_dependent_multiplications());

	return (struct core_state){ chain_ns, time_nops() / chain_ns };
}

static struct progress run_steps(const struct load *load)
{
	const uint64_t start_ns = get_time_ns();
	struct progress progress = { 0 };

	while ((progress.ns = get_time_ns() - start_ns) < BATCH_NS) {
		for (int i = 0; i < STEPS_PER_CLOCK_READ; i++)
			load->step();
		progress.events += (uint64_t)STEPS_PER_CLOCK_READ * load->events_per_step;
	}
	return progress;
}

static struct progress measure_service(const struct load *load)
{
	static struct progress latest;
	const struct progress before = latest;

	sleep_for_ns(SERVICE_BATCH_NS);
	latest = load->progress();
	return (struct progress){ latest.events - before.events, latest.ns - before.ns };
}

static void run_batches(void *context)
{
	struct batch *batch = context;
	const struct load *load = batch->load;

	set_comm("probed-bench");
	pin_to_cpu(WORKLOAD_CPU);
	if (load->begin)
		load->begin();
	for (;; wait_at_barrier()) {
		const struct core_state before = measure_core_state();
		struct core_state after;

		batch->progress = load->progress ? measure_service(load) : run_steps(load);
		after = measure_core_state();
		batch->core = (struct core_state){ (before.chain_ns + after.chain_ns) / 2,
						   fmax(before.contention, after.contention) };
	}
}

struct runner *runner_start(const struct load *load)
{
	struct runner *runner = allocate_zeroed(sizeof(*runner));

	if (load->prepare)
		load->prepare();
	runner->batch = allocate_shared(sizeof(*runner->batch));
	runner->batch->load = load;
	runner->work = workload_start(run_batches, runner->batch);
	return runner;
}

pid_t runner_get_pid(const struct runner *runner)
{
	return runner->work->pid;
}

/* Blocks until the batch completes, because polling would generate additional events. */
static void run_batch(const struct runner *runner)
{
	char token;

	workload_release(runner->work);
	assert_int_equal(read(runner->work->channel, &token, 1), 1);
}

void runner_measure(struct runner *runner, unsigned int contender, uint64_t ns,
		    const char *const *program_ids)
{
	const struct batch *batch = runner->batch;

	for (uint64_t events = 0; events <= batch->load->warm_up_events;
	     events += batch->progress.events)
		run_batch(runner);
	for (const uint64_t end = get_time_ns() + ns; get_time_ns() < end;) {
		const uint64_t before = program_ids ? get_program_time_ns(program_ids) : 0;
		uint64_t elapsed_ns;

		run_batch(runner);
		elapsed_ns = program_ids ? get_program_time_ns(program_ids) - before
					 : batch->progress.ns;
		assert_true(runner->count < MAX_BATCHES);
		runner->timings[runner->count++] = (struct timing){
			contender, (double)elapsed_ns / (double)batch->progress.events, batch->core
		};
	}
}

static int compare_doubles(const void *a, const void *b)
{
	const double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

static double compute_quantile(double *values, size_t count, double fraction)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return count ? values[(size_t)(fraction * (double)count)] : NAN;
}

struct result runner_get_result(const struct runner *runner, unsigned int contender)
{
	const struct timing *timings = runner->timings;
	static double values[MAX_BATCHES];
	double median_chain_ns, max_contention;
	size_t count = 0;

	for (size_t i = 0; i < runner->count; i++)
		values[i] = timings[i].core.chain_ns;
	median_chain_ns = compute_quantile(values, runner->count, 0.5);
	for (size_t i = 0; i < runner->count; i++)
		values[i] = timings[i].core.contention;
	max_contention =
		compute_quantile(values, runner->count, BASELINE_QUANTILE) * CONTENTION_TOLERANCE;

	for (size_t i = 0; i < runner->count; i++)
		if (timings[i].contender == contender &&
		    timings[i].core.contention <= max_contention)
			values[count++] =
				timings[i].ns * median_chain_ns / timings[i].core.chain_ns;
	return (struct result){ compute_quantile(values, count, 0.5), count };
}
