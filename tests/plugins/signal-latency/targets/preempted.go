// SPDX-License-Identifier: BSD-2-Clause

// Has the collector preempt a busy goroutine, until the file in its argument exists.
package main

import (
	"os"
	"runtime"
)

func main() {
	runtime.GOMAXPROCS(2)
	go func() {
		for a, b := 0, 0; ; a, b = a+1, b+2 {
			if b != 2*a {
				panic("a register changed")
			}
		}
	}()
	for {
		runtime.GC()
		if _, err := os.Stat(os.Args[1]); err == nil {
			return
		}
	}
}
