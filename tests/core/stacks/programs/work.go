// SPDX-License-Identifier: BSD-2-Clause
// Spends half a second of CPU time in the kind of work that its argument names.
package main

import (
	"os"
	"runtime/debug"
	"syscall"
	"time"
)

var sum int
var block []byte

//go:noinline
func framelessLeaf() {
	for i := 0; i < 1000000; i++ {
		sum += i
	}
}

//go:noinline
func callLeaf() {
	framelessLeaf()
	sum++
}

// The runtime calls the vDSO on the system stack.
//
//go:noinline
func readClock() {
	for i := 0; i < 10000; i++ {
		sum += time.Now().Nanosecond()
	}
}

// The runtime allocates and releases large blocks on the system stack.
//
//go:noinline
func allocateLarge() {
	for i := 0; i < 2000; i++ {
		block = make([]byte, 40000)
	}
}

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	work := map[string]func(){"leaf": callLeaf, "clock": readClock, "allocate": allocateLarge}[os.Args[1]]
	debug.SetGCPercent(400)
	for getCPUTime() < time.Second/2 {
		work()
	}
}
