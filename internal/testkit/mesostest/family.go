package mesostest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// keeperName is the argv[0] that makes the test binary act as a keeper instead of running tests.
const keeperName = "mesostest-keeper"

// family is one run of a daemon and every process that descends from it.
//
// Executors and tasks start their own sessions and outlive their parents, so no signal to a process group reaches them
// all. A keeper, which is a second copy of the test binary, therefore starts the daemon and adopts its orphans. It
// writes the daemon's process id to its standard output, and closes that when the daemon exits. When its standard input
// closes, as it also does when the test crashes or times out, it kills the whole family.
type family struct {
	keeper   *exec.Cmd
	lifeline io.Closer
	daemon   *os.Process
	exited   chan struct{}
}

func startFamily(argv []string, env map[string]string, log *os.File) (*family, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	f := &family{exited: make(chan struct{}), keeper: &exec.Cmd{
		Path: self,
		Args: append([]string{keeperName}, argv...),
		// Mesos would take MESOS_* variables for flags.
		Env:    []string{"PATH=" + os.Getenv("PATH")},
		Stderr: log,
		// Ctrl-C must not reach the keeper, which has to clean up after the test.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}}
	for name, value := range env {
		f.keeper.Env = append(f.keeper.Env, name+"="+value)
	}
	if f.lifeline, err = f.keeper.StdinPipe(); err != nil {
		return nil, err
	}
	reports, err := f.keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := f.keeper.Start(); err != nil {
		return nil, err
	}
	var pid int
	if _, err := fmt.Fscanln(reports, &pid); err != nil {
		return nil, errors.Join(fmt.Errorf("%s did not start: %w", argv[0], err), f.end())
	}
	if f.daemon, err = os.FindProcess(pid); err != nil {
		return nil, errors.Join(err, f.end())
	}
	go func() {
		_, _ = io.Copy(io.Discard, reports)
		close(f.exited)
	}()
	return f, nil
}

func (f *family) daemonExited() bool {
	select {
	case <-f.exited:
		return true
	default:
		return false
	}
}

func (f *family) killDaemon() error {
	if err := f.daemon.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-f.exited
	return nil
}

// end returns when no process of the family is left.
func (f *family) end() error {
	return errors.Join(f.lifeline.Close(), f.keeper.Wait())
}
