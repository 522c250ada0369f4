// SPDX-License-Identifier: BSD-2-Clause

// A web service on the address given. /audited also syncs a journal in one request of twenty.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

var requests atomic.Uint64

func reply(w http.ResponseWriter, r *http.Request) {
	json.NewEncoder(w).Encode(map[string]any{"request": requests.Add(1), "time": time.Now()})
}

//go:noinline
func audit(journal *os.File) {
	journal.Write(make([]byte, 64<<10))
	journal.Sync()
}

func main() {
	journal, err := os.Create(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/plain", reply)
	http.HandleFunc("/audited", func(w http.ResponseWriter, r *http.Request) {
		if requests.Load()%20 == 0 {
			audit(journal)
		}
		reply(w, r)
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
