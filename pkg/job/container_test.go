package job

import (
	"encoding/json"
	"testing"
)

func parseOne(t *testing.T, text string) *Spec {
	t.Helper()
	spec, err := ParseOne([]byte(text), "a")
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return spec
}

func TestGPUsAreAcceptedWhereTheTaskSeesThem(t *testing.T) {
	for _, fields := range []string{
		"command: x", "image: x, docker: {containerizer: mesos}", "image: x, executor: {slots: 2}", "image: x, docker: {parameters: [{key: gpus, value: all}]}",
	} {
		parseOne(t, "{resources: {cpus: 1, mem: 64, gpus: 1}, "+fields+"}")
	}
}

func TestAStoredJobThatWouldNowBeRefusedLoadsAndIsMendedWithoutARestart(t *testing.T) {
	var stored Spec
	if err := json.Unmarshal([]byte(`{"name":"a","kind":"batch","image":"x","args":["-v"],"docker":{"login":"l"},"resources":{"cpus":1,"mem":"64MiB"}}`), &stored); err != nil {
		t.Fatal(err)
	}
	for entrypoint, same := range map[string]bool{"image": true, "none": false} {
		mended := parseOne(t, "{kind: batch, image: x, args: [-v], docker: {login: l, entrypoint: "+entrypoint+"}, resources: {cpus: 1, mem: 64}}")
		if got := stored.SameTasks(mended); got != same {
			t.Errorf("with entrypoint: %s, SameTasks is %t", entrypoint, got)
		}
	}
}

func TestAFailedCheckNamesTheAddressThatWasAsked(t *testing.T) {
	for fields, want := range map[string]string{
		"command: x, ports: 2, health: {http: /ready, port: 1}":                  "the agent asked for http://127.0.0.1:31001/ready (not $HOST, following redirects): answer",
		"image: x, network: back, ports: [{container: 80}], health: {tcp: true}": "the agent tried to connect to 127.0.0.1:80 (inside the container): answer",
		"command: x, health: {command: ./check}":                                 `the agent ran "./check": answer`,
	} {
		stage := parseOne(t, "{resources: {cpus: 1, mem: 64}, "+fields+"}").Stages()[0]
		if got := stage.DescribeFailedCheck([]uint16{31000, 31001}, "answer"); got != want {
			t.Errorf("%s: got %q", fields, got)
		}
	}
}
