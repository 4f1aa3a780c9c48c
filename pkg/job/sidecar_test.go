package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	hostJob     = "name: a\ncommand: x\nresources: {cpus: 1, mem: 64}\n"
	imageJob    = "name: a\nimage: i\nresources: {cpus: 1, mem: 64}\n"
	smallShare  = "resources: {cpus: 0.1, mem: 32}"
	dataVolume  = "volumes: [{name: data, size: 10}]\n"
	plainHelper = "command: x, " + smallShare
)

func withSidecar(fields string) string { return "sidecars: [{name: s, " + fields + "}]\n" }

func mountedAt(place string) string {
	return fmt.Sprintf("volumes: [{name: data, size: 10, container: %q}]\n", place)
}

func parseValid(t *testing.T, text string) *Spec {
	t.Helper()
	specs, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return specs[0]
}

func TestSidecarsAndMountsThatCannotWorkAreRefused(t *testing.T) {
	helper := withSidecar(plainHelper)
	for text, want := range map[string]string{
		hostJob + withSidecar(smallShare):                                                     "sidecars[0].command: there is nothing to run",
		hostJob + withSidecar("command: x, resources: {mem: 1}"):                              "sidecars[0].resources.cpus: is required",
		hostJob + withSidecar("command: x, resources: {cpus: 1}"):                             "sidecars[0].resources.mem: is required",
		hostJob + withSidecar("command: x, resources: {cpus: 1, mem: 1, max_mem: 2}"):         "sidecars[0].resources.max_mem",
		hostJob + withSidecar(plainHelper+", health: {tcp: true}"):                            "sidecars[0].health: needs a port",
		hostJob + withSidecar(plainHelper+", ports: ['8080:80']"):                             "sidecars[0].ports[0]: 8080:80 maps",
		hostJob + withSidecar(plainHelper+", env: {A: "+strings.Repeat("x", 70<<10)+"}"):      "sidecars[0]: its command",
		hostJob + withSidecar(plainHelper+", volumes: [{name: data}]"):                        "sidecars[0].volumes[0].name: the job has no",
		hostJob + withSidecar(smallShare+", image: i, docker: {containerizer: docker}"):       "sidecars[0].docker.containerizer",
		hostJob + withSidecar(smallShare+", image: i, docker: {privileged: true}"):            "sidecars[0].docker.privileged",
		hostJob + "ports: [53/udp]\n" + withSidecar(plainHelper+", ports: [53]"):              "sidecars[0].ports[0]: the main process already takes port 53",
		hostJob + "ports: [a-b]\n" + withSidecar(plainHelper+", ports: [a_b]"):                "already takes PORT_A_B",
		hostJob + "ports: {count: 600}\n" + withSidecar(plainHelper+", ports: {count: 600}"):  "a task has 1200 ports",
		hostJob + "kind: batch\n" + withSidecar(plainHelper+", health: {command: x}"):         "sidecars[0].health: has no meaning",
		hostJob + dataVolume + withSidecar(plainHelper+", volumes: [{name: data, size: 10}]"): "sidecars[0].volumes[0]: a sidecar only mounts",
		hostJob + "executor: {slots: 2}\n" + helper:                                           "executor: cannot be used with sidecars",
		imageJob + "network: bridge\n" + helper:                                               "network: bridge cannot",
		imageJob + "docker: {containerizer: docker}\n" + helper:                               "docker.containerizer",

		hostJob + mountedAt("/data"):                    "volumes[0].container: an absolute path needs an image",
		hostJob + mountedAt("./"):                       "is taken by the task's own files",
		hostJob + mountedAt("stdout/a"):                 "is taken by the task's own files",
		hostJob + mountedAt("a/../../b"):                "without ..",
		imageJob + mountedAt("a/b"):                     "give an absolute path or a plain name",
		imageJob + mountedAt("/data") + "user: '999'\n": "user: 999 could not write",

		hostJob + "volumes: [{name: a, size: 1}, {name: b, size: 1, container: a/b}]": "overlaps",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.300s: got %v, want %q", text, err, want)
		}
	}
}

func TestThePolicyJudgesEachSidecar(t *testing.T) {
	policy, contained := Policy{Users: []string{"app"}}, withSidecar(smallShare+", image: i")
	for text, want := range map[string]string{
		hostJob + withSidecar(plainHelper+", volumes: [{host: /etc, container: etc}]"): "sidecars[0].volumes[0].host",
		imageJob + "user: app\n" + withSidecar(plainHelper):                            "give each sidecar an image",
		imageJob + "user: app\n" + dataVolume + contained:                              "could not write the persistent volumes",
		imageJob + "user: app\nenv: {PATH: /bin}\n" + contained:                        "<nil>",
	} {
		if got := fmt.Sprint(policy.Check(parseValid(t, text))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", text, got, want)
		}
	}
}

func TestASidecarsValuesAreHiddenAndItsSecretsAreNamed(t *testing.T) {
	spec := parseValid(t, hostJob+withSidecar(smallShare+", image: i, docker: {login: registry}, env: {A: hush}, secrets: {B: key}"))
	if got := spec.Redacted().Sidecars[0].Env["A"]; got != Hidden || spec.Sidecars[0].Env["A"] != "hush" {
		t.Errorf("the copy has %q, and the original %v", got, spec.Sidecars[0].Env)
	}
	if names := spec.SecretNames(); !slices.Equal(names, []string{"key", "registry"}) {
		t.Errorf("the secrets are %v", names)
	}
	if values := fmt.Sprint(spec.Variables()); !strings.Contains(values, "hush") {
		t.Errorf("the variables are %s", values)
	}
}

func TestSpellingOutADefaultOfASidecarOrAVolumeRestartsNothing(t *testing.T) {
	short := parseValid(t, hostJob+dataVolume+withSidecar(smallShare+", image: i, ports: [8080]"))
	long := parseValid(t, hostJob+"volumes: [{name: data, size: 10, disk: root, container: ./data/}]\n"+
		withSidecar(smallShare+", image: i, docker: {containerizer: mesos}, ports: [{host: 8080}]"))
	if !short.SameTasks(long) {
		t.Errorf("%+v differs from %+v", short, long)
	}
}
