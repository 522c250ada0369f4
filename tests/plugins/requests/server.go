// SPDX-License-Identifier: BSD-2-Clause

// Answers GET /MILLISECONDS after that delay.
package main

import (
	"log"
	"net/http"
	"os"
	"strconv"
	"time"
)

func handleRequest(response http.ResponseWriter, request *http.Request) {
	delay, _ := strconv.Atoi(request.URL.Path[1:])
	time.Sleep(time.Duration(delay) * time.Millisecond)
	response.Write([]byte("done."))
}

func main() {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Args[1], http.HandlerFunc(handleRequest)))
}
