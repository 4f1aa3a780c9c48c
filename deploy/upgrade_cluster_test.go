package deploy

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	etcdpb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/format1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store/etcd"
)

// releaseCommit is the last version that wrote format 1.
const releaseCommit = "cabbb6f"

var buildRelease = sync.OnceValues(func() ([]byte, error) {
	source := filepath.Join(buildDir, "release")
	extract := exec.Command("sh", "-c", `mkdir "$0" && git -C .. archive "$1" | tar -x -C "$0"`, source, releaseCommit)
	if output, err := extract.CombinedOutput(); err != nil {
		return output, err
	}
	return buildBerth(source, releaseCommit, source)
})

func releaseProgram(t *testing.T) string {
	if exec.Command("git", "cat-file", "-e", releaseCommit+"^{commit}").Run() != nil {
		t.Skipf("this test builds commit %s, which needs git and the repository's history", releaseCommit)
	}
	if output, err := buildRelease(); err != nil {
		t.Fatalf("building commit %s: %v\n%s", releaseCommit, err, output)
	}
	return filepath.Join(buildDir, "release", "berth")
}

// upgrade is a cluster whose replicas each run the release or this version.
type upgrade struct {
	*devcluster.Cluster
	t   *testing.T
	api *client.Client
	db  *etcd.Client
	// installed is the link that a replica starts from. It names one of the two programs.
	installed, release, current string
	runs                        map[*devcluster.Replica]string

	kills       atomic.Int32 // KILL calls that the master has seen
	killsBefore int32
}

// startRelease returns three replicas of the release in the middle of their work. Their stored clock starts so far ahead.
func startRelease(t *testing.T, clockAhead time.Duration) *upgrade {
	u := &upgrade{t: t, release: releaseProgram(t), current: program(t, "berth"), installed: filepath.Join(t.TempDir(), "berth")}
	urls := etcdtest.Start(t, 1).Endpoints()
	u.db = etcdtest.Open(t, etcd.Config{Endpoints: urls})
	if clockAhead > 0 {
		clock := format1.Clock(state.At(time.Now().Add(clockAhead)))
		must(u.db.Txn(t.Context(), &etcdpb.TxnRequest{Success: []*etcdpb.RequestOp{etcd.Put(u.db.Key("store/data/"+clock.Key), clock.Value)}}))(t)
	}
	u.link(u.release)
	u.Cluster, u.api = startCluster(t, devcluster.Config{
		Executable: u.installed, NoRestart: true, EtcdURLs: urls, Local: local.Config{Simulate: true, Hosts: firstAgents},
		// On an overloaded machine, the older replicas need a longer head start to be sure of an election.
		Args: func(_ *devcluster.Cluster, _ int, args []string) ([]string, error) {
			return append(args, "--time-scale=2"), nil
		},
	})
	u.runs = map[*devcluster.Replica]string{}
	for _, replica := range u.Replicas {
		u.runs[replica] = u.release
		t.Cleanup(func() {
			if log := read(t, replica.LogPath); t.Failed() || strings.Contains(log, "DATA RACE") {
				t.Errorf("the log of %s ends:\n%s", replica.ID, log[max(0, len(log)-3000):])
			}
		})
	}
	u.Local.Observe(func(call local.Call) {
		if call.Message.GetType() == pb.SchedulerCall_KILL {
			u.kills.Add(1)
		}
	})
	u.beginWork()
	u.killsBefore = u.kills.Load()
	return u
}

func (u *upgrade) link(program string) {
	check(u.t, os.RemoveAll(u.installed))
	check(u.t, os.Symlink(program, u.installed))
}

func (u *upgrade) start(replica *devcluster.Replica, program string) {
	u.t.Helper()
	u.link(program)
	u.runs[replica] = program
	check(u.t, replica.Start())
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	check(u.t, replica.WaitReady(ctx))
	eventually(u.t, replica.ID+" is shown as caught up", func() bool {
		for _, shown := range must(u.api.Status(ctx))(u.t).Replicas {
			if shown.PID == replica.PID() {
				return shown.CaughtUp
			}
		}
		return false
	})
}

// replace restarts a replica with this version.
func (u *upgrade) replace(replica *devcluster.Replica) {
	u.t.Helper()
	replica.Stop()
	u.start(replica, u.current)
	u.leader()
}

// upgradeStandbys replaces so many running standbys, and checks that the release still leads.
func (u *upgrade) upgradeStandbys(count int) (upgraded []*devcluster.Replica) {
	u.t.Helper()
	for range count {
		leader := u.leader()
		standby := u.Replicas[slices.IndexFunc(u.Replicas, func(r *devcluster.Replica) bool {
			return r != leader && r.PID() != 0 && u.runs[r] == u.release
		})]
		u.replace(standby)
		u.checkServes(standby)
		u.wantFormat1()
		upgraded = append(upgraded, standby)
	}
	return upgraded
}

// replaceExited replaces the replicas of the release, once each has exited by itself.
func (u *upgrade) replaceExited() {
	u.t.Helper()
	for _, replica := range u.Replicas {
		if u.runs[replica] == u.release {
			u.awaitExit(replica)
			u.replace(replica)
		}
	}
}

func (u *upgrade) awaitExit(replica *devcluster.Replica) {
	u.t.Helper()
	eventually(u.t, replica.ID+" has exited", func() bool { return replica.PID() == 0 })
	if why := "the store was written by a newer version of Berth: it has format 2"; !strings.Contains(read(u.t, replica.LogPath), why) {
		u.t.Errorf("%s did not say that %s", replica.ID, why)
	}
}

// leader waits for a leader that is subscribed, and so has committed.
func (u *upgrade) leader() *devcluster.Replica {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	return must(u.Leader(ctx))(u.t)
}

func (u *upgrade) stored(key string) string {
	return string(etcd.First(must(u.db.Read(u.t.Context(), etcd.Get(u.db.Key(key))))(u.t), 0).GetValue())
}

func (u *upgrade) format() int { return must(strconv.Atoi(u.stored("store/format")))(u.t) }

func (u *upgrade) wantFormat1() {
	u.t.Helper()
	if leader := u.leader(); u.runs[leader] != u.release || u.format() != 1 {
		u.t.Fatalf("%s leads with %s, and the store has format %d", leader.ID, u.runs[leader], u.format())
	}
}
