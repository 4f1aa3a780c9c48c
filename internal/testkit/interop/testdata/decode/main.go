// Command decode reads a scheduler call in protobuf, and writes it as JSON.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/mesos/mesos-go/api/v1/lib/scheduler"
)

func main() {
	data, err := io.ReadAll(os.Stdin)
	check(err)
	var call scheduler.Call
	check(call.Unmarshal(data))
	check(json.NewEncoder(os.Stdout).Encode(&call))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
