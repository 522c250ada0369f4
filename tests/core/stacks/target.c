// SPDX-License-Identifier: BSD-2-Clause
/* An optimised program without frame pointers. Usage: target MODE MILLISECONDS [ARGUMENT...] */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000L
/* Prevents inlining, cloning, identical code folding and tail calls, so that each frame appears. */
#define FRAME __attribute__((noinline, used)) static
#define THEN_RETURN() (sink = __LINE__ * 1000 + __COUNTER__)

static volatile long sink;
static long duration;
static char **arguments;

static long read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static void sleep_ns(long ns)
{
	nanosleep(&(struct timespec){ ns / (1000 * MS), ns % (1000 * MS) }, NULL);
}

#define FOR_CPU_TIME(ns)                                                  \
	for (const long end = read_clock(CLOCK_THREAD_CPUTIME_ID) + (ns); \
	     read_clock(CLOCK_THREAD_CPUTIME_ID) < end;)

FRAME void spin_cpu(long ns)
{
	FOR_CPU_TIME(ns)
	for (int i = 0; i < 100000; i++)
		sink = i;
}

#define LINK(name, callee)       \
	FRAME void name(long ns) \
	{                        \
		callee(ns);      \
		THEN_RETURN();   \
	}
#define FIVE_LINKS(n, callee)        \
	LINK(link##n##4, callee)     \
	LINK(link##n##3, link##n##4) \
	LINK(link##n##2, link##n##3) \
	LINK(link##n##1, link##n##2) \
	LINK(link##n##0, link##n##1)

FIVE_LINKS(9, spin_cpu)
FIVE_LINKS(8, link90)
FIVE_LINKS(7, link80)
FIVE_LINKS(6, link70)
FIVE_LINKS(5, link60)
FIVE_LINKS(4, link50)
FIVE_LINKS(3, link40)
FIVE_LINKS(2, link30)
FIVE_LINKS(1, link20)
FIVE_LINKS(0, link10)
LINK(spin_major_part, spin_cpu)
LINK(spin_minor_part, spin_cpu)
LINK(sleep_long, sleep_ns)
LINK(sleep_short, sleep_ns)

static void call_as_cplusplus(long ns) __asm__("_ZN4shop4CartIiE5totalEl");
static void call_as_rust(long ns) __asm__("_ZN5crate6module4work17h0123456789abcdefE");
static void call_as_rust_v0(long ns) __asm__("_RNvNtCs1234_7mycrate3foo3bar");
LINK(call_as_rust_v0, spin_cpu)
LINK(call_as_rust, call_as_rust_v0)
LINK(call_as_cplusplus, call_as_rust)

FRAME void run_chain(void)
{
	link00(duration);
	THEN_RETURN();
}

FRAME void run_split(void)
{
	for (int i = 0; i < 4; i++) {
		spin_major_part(duration * 3 / 16);
		spin_minor_part(duration / 16);
	}
}

FRAME void call_mangled(void)
{
	call_as_cplusplus(duration);
}

/* Prints the sleep duration and exits, so the stack is captured just before process exit. */
FRAME void sleep_once(void)
{
	const long start = read_clock(CLOCK_MONOTONIC);

	sleep_long(duration);
	printf("%ld\n", read_clock(CLOCK_MONOTONIC) - start);
}

/* Excludes CPU time, which is a significant part of a short sleep under a hypervisor. */
static long read_off_cpu_clock(void)
{
	return read_clock(CLOCK_MONOTONIC) - read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* Alternates long and short sleeps, which exposes the bias of a periodic sampler. */
FRAME void alternate_sleeps(void)
{
	long spent[2] = { 0 };

	for (int is_short = 0; spent[0] + spent[1] < duration; is_short ^= 1) {
		const long start = read_off_cpu_clock();

		if (is_short)
			sleep_short(MS / 10);
		else
			sleep_long(MS / 2);
		spent[is_short] += read_off_cpu_clock() - start;
	}
	printf("%ld %ld\n", spent[0], spent[1]);
}

FRAME void descend_stack(long depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		descend_stack(depth - 1);
	else
		spin_cpu(duration);
	THEN_RETURN();
}

FRAME void run_recursion(void)
{
	descend_stack(strtol(arguments[0], NULL, 10));
}

FRAME void read_clocks(void)
{
	FOR_CPU_TIME(duration)
	for (int i = 0; i < 10000; i++)
		sink = read_clock(CLOCK_MONOTONIC) + time(NULL);
}

FRAME void on_signal(int signal)
{
	spin_cpu(duration);
	sink = signal;
}

FRAME void raise_signal(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	raise(SIGUSR1);
	THEN_RETURN();
}

FRAME void *run_chain_in_thread(void *unused)
{
	run_chain();
	return unused;
}

FRAME void thread(void)
{
	pthread_t other;

	pthread_create(&other, NULL, run_chain_in_thread, NULL);
	pthread_exit(NULL);
}

FRAME void *sleep_in_thread(void *unused)
{
	sleep_long(duration);
	return unused;
}

FRAME void start_sleepers(void)
{
	pthread_t other;

	for (long i = strtol(arguments[0], NULL, 10); i > 0; i--)
		pthread_create(&other, NULL, sleep_in_thread, NULL);
	puts("ready");
	fflush(stdout);
	pause();
}

/* Loads, calls and unloads each library in sequence, usually at the same address. */
FRAME void call_libraries(void)
{
	for (char **path = arguments; *path; path++) {
		void *const library = dlopen(*path, RTLD_NOW);
		void (*const *const entry)(void (*)(long), long) = dlsym(library, "entry");

		(*entry)(spin_cpu, duration);
		dlclose(library);
	}
}

/* Executes copies of this program, each of which exits within a few milliseconds. */
FRAME void spawn_children(void)
{
	for (long i = 0; i < duration / (2 * MS); i++) {
		if (fork() == 0)
			_exit(execl(arguments[-3], arguments[-3], "run_chain", "2", NULL));
		wait(NULL);
	}
}

/*
 * Machine code for a function with a frame pointer and no unwind tables, which calls its second
 * argument.
 */
#ifdef __x86_64__
static const uint8_t compiled[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3 };
#else
static const uint32_t compiled[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0 };
#endif

/* Runs `compiled` under each perf map name in sequence, like a JIT compiler that reuses memory. */
__attribute__((optimize("no-omit-frame-pointer"))) FRAME void run_jit_code(void)
{
	char *const code =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
	char path[32];
	FILE *map;

	memcpy(code, compiled, sizeof(compiled));
	__builtin___clear_cache(code, code + sizeof(compiled));
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	for (char **name = arguments; *name; name++) {
		fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(compiled), *name);
		fflush(map);
		((void (*)(long, void (*)(long)))code)(duration, spin_cpu);
		sleep_ns(duration);
	}
	fclose(map);
}

#define MODE(name)          \
	{                   \
#name, name \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = { MODE(run_chain),	    MODE(run_split),	    MODE(call_mangled),
		      MODE(sleep_once),	    MODE(alternate_sleeps), MODE(run_recursion),
		      MODE(read_clocks),    MODE(raise_signal),	    MODE(thread),
		      MODE(start_sleepers), MODE(call_libraries),   MODE(spawn_children),
		      MODE(run_jit_code) };

	for (size_t i = 0; argc > 2 && i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (strcmp(argv[1], modes[i].name) != 0)
			continue;
		duration = strtol(argv[2], NULL, 10) * MS;
		arguments = &argv[3];
		modes[i].run();
		return EXIT_SUCCESS;
	}
	return EXIT_FAILURE;
}
