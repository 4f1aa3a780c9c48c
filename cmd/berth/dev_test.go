package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

// user is somebody with a home directory of their own, and no variable of Berth's.
type user struct {
	*testing.T
	home string
}

func newUser(t *testing.T) user {
	t.Parallel()
	return user{t, t.TempDir()}
}

func (u user) command(args ...string) *exec.Cmd {
	cmd := exec.Command("berth", args...)
	cmd.Dir = u.home
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + u.home, "TMPDIR=" + u.home, "GORACE=" + quickExit}
	return cmd
}

// run returns a command's output, and checks its exit status.
func (u user) run(status int, args ...string) string {
	u.Helper()
	cmd := u.command(args...)
	output, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != status {
		u.Fatalf("berth %s ended with status %d, want %d:\n%s", strings.Join(args, " "), got, status, output)
	}
	return string(output)
}

func (u user) expect(output, pattern string) {
	u.Helper()
	if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
		u.Fatalf("no match for %s in:\n%s", pattern, output)
	}
}

// dev starts `berth dev`, and returns it with all that it shows at its start.
func (u user) dev(args ...string) (*exec.Cmd, string) {
	u.Helper()
	output, err := os.CreateTemp(u.home, "output")
	if err != nil {
		u.Fatal(err)
	}
	defer output.Close()
	cmd := u.command(append([]string{"dev", "--port", "0"}, args...)...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { _ = end(cmd, syscall.SIGTERM) }) // most tests have ended it
	var shown string
	etcdtest.Eventually(u, "berth dev has started or failed", func() bool {
		shown = read(u.T, output.Name())
		return strings.Contains(shown, "Ctrl-C") || strings.Contains(shown, "berth: ")
	})
	u.expect(shown, `^ready `)
	return cmd, shown
}

func end(cmd *exec.Cmd, signal syscall.Signal) error {
	return errors.Join(cmd.Process.Signal(signal), cmd.Wait())
}

// sleeper writes a job whose task notes the IDs of its shell and of a child of that.
func (u user) sleeper() (jobFile, pidFile string) {
	jobFile, pidFile = filepath.Join(u.home, "sleeper.yaml"), filepath.Join(u.home, "pids")
	spec := fmt.Sprintf("name: sleeper\ncommand: sleep 600 & echo $$ $! > %q; wait\nresources: {cpus: 1, mem: 16}\ndeploy: {min_healthy: 0s}\n", pidFile)
	if err := os.WriteFile(jobFile, []byte(spec), 0o600); err != nil {
		u.Fatal(err)
	}
	return jobFile, pidFile
}

func (u user) replicaPIDs() (pids []string) {
	for _, match := range regexp.MustCompile(`"pid": (\d+)`).FindAllStringSubmatch(u.run(0, "status", "--json"), -1) {
		pids = append(pids, match[1])
	}
	return pids
}

// running counts a zombie as ended, since a container's first process may reap nothing.
func running(pid string) bool {
	if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil {
		return !strings.Contains(string(stat), ") Z ")
	}
	n, _ := strconv.Atoi(pid)
	return n > 0 && syscall.Kill(n, 0) == nil
}

func TestNoProcessOutlivesTheDevCluster(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			if signal == syscall.SIGKILL && runtime.GOOS != "linux" {
				t.Skip("only Linux ends the children of a killed process")
			}
			u := newUser(t)
			jobFile, pidFile := u.sleeper()
			dev, _ := u.dev(jobFile, "--replicas", "2")
			var pids []string
			etcdtest.Eventually(t, "the task has started", func() bool {
				noted, _ := os.ReadFile(pidFile)
				pids = strings.Fields(string(noted))
				return len(pids) == 2
			})
			if pids = append(pids, u.replicaPIDs()...); len(pids) != 4 || !running(pids[3]) {
				t.Fatalf("want a task, its child and two replicas; got %v", pids)
			}
			if err := end(dev, signal); err != nil && signal != syscall.SIGKILL {
				t.Errorf("berth dev ended with %v", err)
			}
			etcdtest.Eventually(t, "every process has ended", func() bool { return !slices.ContainsFunc(pids, running) })
			u.expect(u.run(1, "status"), "no cluster is known")
		})
	}
}

func TestADevDirectorySurvivesARestartAndServesOneClusterAtATime(t *testing.T) {
	u := newUser(t)
	dir := filepath.Join(u.home, strings.Repeat("long name ", 20))
	jobFile, _ := u.sleeper()
	first, _ := u.dev(jobFile, "--dir", dir, "--replicas", "1")
	u.expect(u.run(1, "dev", "--dir", dir, "--port", "0"), "in use by another dev cluster")
	if info, err := os.Stat(filepath.Join(dir, "berth-dev")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the state is not private: %v, %v", info, err)
	}
	if err := end(first, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	u.dev("--dir", dir, "--replicas", "1")
	u.expect(u.run(0, "job", "scale", "sleeper", "2", "--wait", "--timeout", patience.String()), "2/2 healthy")
}

func TestARestartThatUndoesAScaleSaysSo(t *testing.T) {
	u := newUser(t)
	jobFile := filepath.Join(u.home, "web.yaml")
	if err := os.WriteFile(jobFile, []byte("{name: web, instances: 1, command: serve, resources: {cpus: 0.1, mem: 16}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{jobFile, "--dir", filepath.Join(u.home, "state"), "--replicas", "1", "--simulate"}
	first, _ := u.dev(args...)
	u.run(0, "job", "scale", "web", "3")
	if err := end(first, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	_, shown := u.dev(args...)
	u.expect(shown, `^Note: web differed from its file, and is updated: .*\b3\b`)
}

func TestWhatTheDevClusterSuggestsWorksAsTypedBesideAnother(t *testing.T) {
	u := newUser(t)
	jobFile, _ := u.sleeper()
	u.dev("--replicas", "1", "--simulate")
	_, shown := u.dev(jobFile, "--replicas", "2", "--simulate")
	u.expect(u.run(1, "status"), "2 dev clusters are running: choose one")
	suggestions := regexp.MustCompile(`(?m)^  berth (.*?) +#`).FindAllStringSubmatch(shown, -1)
	if len(suggestions) < 4 {
		t.Fatalf("too few suggestions in:\n%s", shown)
	}
	for _, suggestion := range suggestions {
		u.run(0, strings.Fields(suggestion[1])...)
	}
}

func TestABusyPortIsAClearError(t *testing.T) {
	u := newUser(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	u.expect(u.run(1, "dev", "--port", port), "port "+port+" is in use.*choose another --port")
}

func TestAReplicaThatDiesIsRestartedAndOneThatIsStoppedIsNot(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, devcluster.Config{EtcdMembers: 3, Args: func(c *devcluster.Cluster, _ int, args []string) ([]string, error) {
		if all := strings.Join(args, " "); strings.Contains(all, c.Token) || strings.Contains(all, c.Mesos.Secret) {
			t.Errorf("a secret is among the arguments: %s", all)
		}
		return args, nil
	}})
	cluster.Etcd.StopMember(0)
	stopped, crashed := cluster.Replicas[0], cluster.Replicas[1]
	stopped.Stop()
	pid := crashed.PID()
	if err := crashed.Signal(syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	etcdtest.Eventually(t, "the replica has a new process", func() bool { return crashed.PID() != 0 && crashed.PID() != pid })
	if stopped.PID() != 0 {
		t.Error("the stopped replica was restarted")
	}
	if err := errors.Join(cluster.Etcd.StartMember(0), stopped.Start(), cluster.WaitReady(t.Context())); err != nil {
		t.Fatal(err)
	}
}
