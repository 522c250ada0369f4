// SPDX-License-Identifier: BSD-2-Clause
/*
 * Raises SIGUSR1 until the file argv[1] exists. When loaded as a JNI library, also catches SIGPIPE.
 */
#include <signal.h>
#include <unistd.h>

#define JNI_VERSION_1_8 0x10008

int JNI_OnLoad(void);

static volatile sig_atomic_t caught;

static void catch_signal(int signal)
{
	caught = signal;
}

int JNI_OnLoad(void)
{
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = catch_signal }, NULL);
	return JNI_VERSION_1_8;
}

int main(int argc, char **argv)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = catch_signal }, NULL);
	while (access(argv[argc - 1], F_OK) != 0) {
		raise(SIGUSR1);
		usleep(1000);
	}
	return caught != SIGUSR1;
}
