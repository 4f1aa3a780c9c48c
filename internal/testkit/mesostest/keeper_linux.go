package mesostest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	if os.Args[0] != keeperName {
		return
	}
	if err := keep(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// Under the race detector, os.Exit(0) first sleeps for a second.
	unix.Exit(0)
}

// keep does the keeper's job, which family describes, and returns when it has no descendant left.
func keep(argv []string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopting orphans: %w", err)
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	daemon, err := os.StartProcess(argv[0], argv, &os.ProcAttr{Files: []*os.File{null, os.Stderr, os.Stderr}})
	if err != nil {
		return err
	}
	fmt.Println(daemon.Pid)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		// Each round makes orphans of the next generation, which become the keeper's children.
		for {
			killChildren()
			time.Sleep(10 * time.Millisecond)
		}
	}()
	for {
		pid, err := unix.Wait4(-1, nil, 0, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return nil
		case pid == daemon.Pid:
			os.Stdout.Close()
		}
	}
}

// killChildren ignores errors, which mean that a process has just ended.
func killChildren() {
	parentLine := fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		status, _ := os.ReadFile(path)
		pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if err == nil && strings.Contains(string(status), parentLine) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}
