// Command workload is what the end-to-end tests run as tasks: `workload serve` or `workload executor`.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

// warmUp is how long a server takes to listen, so that one which is listed too early fails requests.
const warmUp = 200 * time.Millisecond

func main() {
	roles := map[string]func(){"serve": serve, "executor": execute}
	if len(os.Args) != 2 || roles[os.Args[1]] == nil {
		log.Fatal("usage: workload serve|executor")
	}
	roles[os.Args[1]]()
}

// serve answers with $VERSION, on $LISTEN or else on loopback. It does not wind down: SIGTERM ends it at once.
// The version "broken" answers with errors, and soon crashes.
func serve() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	time.Sleep(warmUp)
	address := cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:"+os.Getenv("PORT"))
	listener, err := net.Listen("tcp", address)
	check(err)
	if os.Getenv("UDP") != "" {
		go echo(address)
	}
	version := os.Getenv("VERSION")
	status := http.StatusOK
	if version == "broken" {
		status = http.StatusInternalServerError
		time.AfterFunc(2*warmUp, func() { log.Fatal("this version is broken") })
	} else {
		noteCapacity("+1")
		defer noteCapacity("-1")
	}
	go func() {
		check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, version)
		})))
	}()
	<-stop
}

// echo sends each UDP datagram back.
func echo(address string) {
	conn, err := net.ListenPacket("udp", address)
	check(err)
	for datagram := make([]byte, 512); ; {
		n, from, err := conn.ReadFrom(datagram)
		check(err)
		_, err = conn.WriteTo(datagram[:n], from)
		check(err)
	}
}

// noteCapacity adds to the shared record of healthy servers that come and go.
func noteCapacity(change string) {
	file, err := os.OpenFile(filepath.Join(os.Getenv("WORK"), "capacity"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	check(err)
	_, err = fmt.Fprintln(file, change)
	check(err)
	check(file.Close())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
