// SPDX-License-Identifier: BSD-2-Clause
// Computes in C and then sleeps in C, for the number of milliseconds in its argument.
package main

/*
#include <time.h>
#include <unistd.h>

// The clobbers overwrite the frame pointer and the register that holds the goroutine pointer.
__attribute__((noinline)) void compute_in_c(void)
{
	while (clock() < CLOCKS_PER_SEC / 2)
		for (volatile int i = 0; i < 1000000; i++)
#ifdef __x86_64__
			__asm__ volatile("xor %%ebp, %%ebp; xor %%r14d, %%r14d" ::: "rbp", "r14");
#else
			;
#endif
}

__attribute__((noinline)) int sleep_in_c(int ms)
{
	return usleep(ms * 1000) + 1;
}
*/
import "C"

import (
	"os"
	"strconv"
)

//go:noinline
func handleRequest(ms int) {
	C.compute_in_c()
	C.sleep_in_c(C.int(ms))
}

func main() {
	ms, _ := strconv.Atoi(os.Args[1])
	handleRequest(ms)
}
