// SPDX-License-Identifier: BSD-2-Clause
/* Runs Boehm collections, which suspend a second thread, until the file argv[1] exists. */
#define GC_THREADS
#include <gc.h>
#include <unistd.h>

static void *pause_forever(void *unused)
{
	while (pause())
		;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	GC_INIT();
	pthread_create(&thread, NULL, pause_forever, NULL);
	while (access(argv[argc - 1], F_OK) != 0)
		GC_gcollect();
	return 0;
}
