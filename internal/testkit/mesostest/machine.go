package mesostest

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	isolatedVariable = "BERTH_TEST_ISOLATED"
	// machineIP is where an isolated test's masters and agents listen. Unlike loopback, a container can reach it.
	machineIP = "10.200.0.1"
	// maxNamedAgents is how many agents' host names resolve in an isolated test.
	maxNamedAgents = 16
)

func isolated() bool { return os.Getenv(isolatedVariable) != "" }

func skipWithoutMesos(t testing.TB) {
	t.Helper()
	if !Available() {
		t.Skipf("needs real Mesos: set %s to its install prefix", prefixVariable)
	}
}

// SkipWithout skips the test unless all these programs are installed.
func SkipWithout(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s", program)
		}
	}
}

// run returns the output of a program that must succeed.
func run(t testing.TB, argv ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("mesostest: %s: %v\n%s", strings.Join(argv, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output))
}
