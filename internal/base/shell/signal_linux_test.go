package shell

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	patience = time.Minute
	// asGroupLeader makes the test binary a program that starts its own process group, and reports the signals that it gets.
	asGroupLeader = "BERTH_TEST_GROUP_LEADER"
)

func TestMain(m *testing.M) {
	if os.Getenv(asGroupLeader) == "" {
		m.Run()
		return
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM)
	if err := syscall.Setpgid(0, 0); err != nil {
		panic(err)
	}
	fmt.Println(os.Getpid(), os.Getppid())
	fmt.Println(<-signals) // of two that are pending, SIGHUP comes first
}

// awaitState waits until a process is in one of some states of /proc. One that is gone counts as Z.
func awaitState(t *testing.T, pid int, states string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		state := "Z"
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
			state = string(stat[strings.LastIndexByte(string(stat), ')')+2])
		}
		if strings.Contains(states, state) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("process %d stays in state %s", pid, state)
		}
	}
}

// firstSignalUnderMesos kills a task as Mesos's command executor does, in the order that is worst for a program
// with its own process group: it stops every process, signals them all, and continues the shells first.
func firstSignalUnderMesos(t *testing.T, sh []string, text string) string {
	cmd := script(t, sh, text)
	cmd.Env = append(os.Environ(), asGroupLeader+"=1", "PROGRAM="+os.Args[0])
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	defer cmd.Wait() //nolint:errcheck // it ends by a signal
	output := bufio.NewReader(stdout)
	var program, parent int
	_, err = fmt.Fscanln(output, &program, &parent)
	check(t, err)

	shells := -cmd.Process.Pid
	for _, pid := range []int{shells, program} {
		check(t, syscall.Kill(pid, syscall.SIGSTOP))
	}
	awaitState(t, program, "T")
	awaitState(t, parent, "T")
	for _, pid := range []int{shells, program} {
		check(t, syscall.Kill(pid, syscall.SIGTERM))
	}
	check(t, syscall.Kill(shells, syscall.SIGCONT))
	awaitState(t, parent, "SZ")
	_ = syscall.Kill(program, syscall.SIGCONT) // the kernel may have continued it, and it may have ended
	first, _ := output.ReadString('\n')
	return strings.TrimSpace(first)
}

func TestAProgramWithItsOwnProcessGroupGetsNoSIGHUP(t *testing.T) {
	const command = `"$PROGRAM"; echo never`
	shells(t, func(t *testing.T, sh ...string) {
		if got := firstSignalUnderMesos(t, sh, Supervise(command, EveryProcess)); got != "terminated" {
			t.Errorf("its first signal was %q", got)
		}
		// Under a shell that does not wait, the two signals race.
		for range 20 {
			if firstSignalUnderMesos(t, sh, opening+Quote(command)+endings[EveryProcess]) == "hangup" {
				return
			}
		}
		t.Error("under a shell that does not wait, its first signal was never SIGHUP, so this test shows nothing")
	})
}

func TestASIGTERMThatComesAsTheCommandStartsIsPassedOn(t *testing.T) {
	shells(t, func(t *testing.T, sh ...string) {
		for i := range 20 {
			cmd := script(t, sh, Supervise([]string{"sleep 600", "exec sleep 600"}[i%2], FirstProcess))
			check(t, cmd.Start())
			pid := cmd.Process.Pid
			// The moment at risk is just after the script's fork.
			for {
				children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
				if err != nil || len(children) > 0 {
					break
				}
			}
			check(t, cmd.Process.Signal(syscall.SIGTERM))
			giveUp := time.AfterFunc(patience, func() { _ = syscall.Kill(-pid, syscall.SIGKILL) })
			_ = cmd.Wait() // it ends by a signal
			if !giveUp.Stop() {
				t.Fatal("the command ran on")
			}
		}
	})
}
