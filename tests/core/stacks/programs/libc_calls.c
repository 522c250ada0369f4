// SPDX-License-Identifier: BSD-2-Clause
/* Runs the C library calls that argv[1] selects. Built against glibc and musl. */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline, used))

static volatile int result;

NOT_INLINED static void *sleep_briefly(void *unused)
{
	for (int i = 0; i < 10; i++)
		result += usleep(20000);
	return NULL;
}

NOT_INLINED static void sleep_in_thread(void)
{
	pthread_t thread;

	result += pthread_create(&thread, NULL, sleep_briefly, NULL) || pthread_join(thread, NULL);
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(a, b);
}

NOT_INLINED static void format_and_sort(void)
{
	static char lines[500][32];

	while (clock() < CLOCKS_PER_SEC / 2) {
		for (int i = 0; i < 500; i++)
			snprintf(lines[i], sizeof(lines[i]), "%f %x", i * 7919 % 500 / 3.0, i);
		qsort(lines, 500, sizeof(lines[0]), compare_strings);
		free(strdup(lines[result & 1]));
	}
}

NOT_INLINED static void spawn_processes(void)
{
	char *const argv[] = { "/bin/true", NULL };
	pid_t child;

	for (int i = 0; i < 100; i++)
		result += posix_spawn(&child, argv[0], NULL, NULL, argv, NULL) ||
			  waitpid(child, NULL, 0) < 0;
}

static void *return_at_once(void *unused)
{
	return NULL;
}

NOT_INLINED static void spawn_threads(void)
{
	pthread_t thread;

	while (clock() < CLOCKS_PER_SEC / 2)
		result += pthread_create(&thread, NULL, return_at_once, NULL) ||
			  pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "sleep"))
		sleep_in_thread();
	else if (!strcmp(argv[1], "sort"))
		format_and_sort();
	else if (!strcmp(argv[1], "processes"))
		spawn_processes();
	else
		spawn_threads();
	return result < 0;
}
