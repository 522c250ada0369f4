/* SPDX-License-Identifier: BSD-2-Clause */
/* A test controls the preloaded faults.so through the shared file $FAULTS. */
#ifndef STRESS_FAULTS_H
#define STRESS_FAULTS_H

struct faults {
	/* Decremented by each fallible call of a reload. The call that reaches 0 fails. */
	volatile int countdown;
	char failed[32]; /* name of the call that failed */
};

#endif
