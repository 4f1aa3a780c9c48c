package mesostest

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// Isolate runs a top-level test in a second copy of the test binary, which has a network and mounts of its own.
// Nothing that the test listens on can be reached from outside, and its bridges, firewall rules and mounts end with
// it. Options.Containers and Options.TLS need that. It skips the test without Mesos, or without root.
func Isolate(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if isolated() {
		prepareMachine(t)
		test(t)
		return
	}
	skipWithoutMesos(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root, to make namespaces")
	}
	SkipWithout(t, "ip", "mount")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + regexp.QuoteMeta(t.Name()) + "$"
	if _, subtests, chosen := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); chosen {
		pattern += "/" + subtests
	}
	var output bytes.Buffer
	cmd := exec.Command(self, "-test.v", "-test.run="+pattern, "-test.timeout="+flag.Lookup("test.timeout").Value.String())
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout = io.MultiWriter(&output, t.Output())
	cmd.Stderr = cmd.Stdout
	// With a mount namespace, Go also stops mounts from spreading back.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if err := cmd.Run(); err != nil {
		t.Fatalf("the isolated test: %v", err)
	}
	if strings.Contains(output.String(), "--- SKIP: "+t.Name()+" ") {
		t.Skip("the isolated test was skipped")
	}
}

// prepareMachine gives the new namespaces what an agent's machine has. A fresh /run hides the machine's own Docker.
func prepareMachine(t *testing.T) {
	self, err := os.Hostname() // Mesos's port mapper exits unless this resolves
	if err != nil {
		t.Fatal(err)
	}
	hosts := "127.0.0.1 localhost\n" + machineIP + " " + self
	for i := range maxNamedAgents {
		hosts += fmt.Sprint(" agent-", i+1)
	}
	run(t, "mount", "-t", "tmpfs", "-o", "mode=755", "run", "/run")
	run(t, "ip", "link", "set", "lo", "up")
	run(t, "ip", "address", "add", machineIP+"/32", "dev", "lo")
	ReplaceFile(t, "/etc/hosts", hosts+"\n")
}

// ReplaceFile gives a file of the machine another content, which only the isolated test and its processes see.
func ReplaceFile(t *testing.T, path, content string) {
	t.Helper()
	if !isolated() {
		t.Fatal("mesostest: ReplaceFile needs Isolate")
	}
	replacement := filepath.Join("/run", filepath.Base(path))
	if err := os.WriteFile(replacement, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	run(t, "mount", "--bind", replacement, path)
}
