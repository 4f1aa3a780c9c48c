package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

// These tests are about the default timings, so a machine that stalls can fail them.
func needOwnMachine(t *testing.T) {
	if os.Getenv("BERTH_TEST_TIMING") == "" {
		t.Skip("depends on timing and hogs the machine: set BERTH_TEST_TIMING=1")
	}
}

// expectOneTerm runs one task after another for a while, and fails if the leader key changes.
func expectOneTerm(t *testing.T, r *rig, length time.Duration, disturb func()) {
	t.Helper()
	_, err := r.calm(t.Context())
	must(t, err)
	before, work := r.history.allTerms(), &trial{rig: r}
	disturb()
	for began := time.Now(); time.Since(began) < length; {
		_, err := work.runTask(t.Context(), "")
		must(t, err)
		must(t, pause.For(t.Context(), 100*time.Millisecond))
	}
	if after := r.history.allTerms(); len(after) != len(before) {
		t.Errorf("leadership moved: %+v", after[len(before)-1:])
	}
	t.Logf("%d tasks ran", len(work.writes))
}

func startProcess(t *testing.T, name string, args ...string) *os.Process {
	command := exec.CommandContext(t.Context(), name, args...)
	must(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the context kills it
	return command.Process
}

func TestTheLeaderStaysUnderHeavyCPULoad(t *testing.T) {
	needOwnMachine(t)
	expectOneTerm(t, startRig(t, Config{}), 30*time.Second, func() {
		for range 8 * runtime.NumCPU() {
			startProcess(t, "sh", "-c", "while kill -0 $PPID; do :; done")
		}
	})
}

func startEtcdProcesses(t *testing.T) (urls []string, processes []*os.Process) {
	if _, err := exec.LookPath("etcd"); err != nil {
		t.Skip("needs etcd on the PATH")
	}
	var peers []string
	for i := range etcdMembers {
		urls, peers = append(urls, "http://"+etcdtest.FreeAddress(t)), append(peers, fmt.Sprintf("m%d=http://%s", i, etcdtest.FreeAddress(t)))
	}
	dir := t.TempDir()
	for i, url := range urls {
		name, peer, _ := strings.Cut(peers[i], "=")
		processes = append(processes, startProcess(t, "etcd", "--name", name, "--data-dir", filepath.Join(dir, name),
			"--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--initial-cluster", strings.Join(peers, ",")))
	}
	return urls, processes
}

func TestTheLeaderStaysWhenEtcdsLeaderIsFrozenWakesAndIsKilled(t *testing.T) {
	needOwnMachine(t)
	urls, processes := startEtcdProcesses(t)
	r := startRig(t, Config{etcdURLs: urls})
	etcdLeader := func() (leader *os.Process) {
		must(t, await(t.Context(), "etcd has a leader", func(ctx context.Context) error {
			i := slices.IndexFunc(urls, func(url string) bool {
				status, err := r.history.etcd.Status(ctx, url)
				return err == nil && status.Leader == status.Header.MemberId
			})
			if i < 0 {
				return errors.New("it has none")
			}
			leader = processes[i]
			return nil
		}))
		return leader
	}
	const length = 5 * time.Second
	for range 3 {
		frozen := etcdLeader()
		expectOneTerm(t, r, length, func() {
			must(t, frozen.Signal(syscall.SIGSTOP))
			time.AfterFunc(length*2/3, func() { _ = frozen.Signal(syscall.SIGCONT) })
		})
	}
	expectOneTerm(t, r, length, func() { must(t, etcdLeader().Kill()) })
}
