package store_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// coldStart loads the store as a replica does that remembers nothing, and returns the marker, if it finds one.
func coldStart(t *testing.T, client *etcd.Client) (marker string) {
	t.Helper()
	awaitEtcd(t, client)
	var r replica
	defer r.follow(t, client)()
	r.await(t, "the store is loaded", func() bool {
		marker = r.published[store.RestoredKey]
		return r.published != nil
	})
	return marker
}

// noticesEachRestore restores a snapshot, and then one of the restored etcd.
func noticesEachRestore(t *testing.T, client *etcd.Client, save func() string, restore func(file string)) {
	for round := range 2 {
		if marker := coldStart(t, client); marker != "" {
			t.Fatalf("round %d, before the restore: %s", round, marker)
		}
		c := takeOver(t, client)
		for range 20 {
			commit(t, c, set("a", "kept"))
		}
		file := save()
		commit(t, c, set("a", "lost"))
		restore(file)
		awaitEtcd(t, client)
		// Another tenant takes the index and the revision beyond any that Berth has seen.
		for range 100 {
			write(t, client, etcd.Put("other", nil))
		}
		if marker := coldStart(t, client); !strings.Contains(marker, "restored from a snapshot") || stored(t, client)["a"] != "kept" {
			t.Fatalf("round %d: the marker is %q", round, marker)
		}
		commit(t, takeOver(t, client), store.Change{Key: store.RestoredKey})
	}
}

func TestASnapshotThatIsRestoredWhileNoReplicaRunsIsNoticed(t *testing.T) {
	for _, members := range []int{1, 3} {
		t.Run(fmt.Sprint(members, " members"), func(t *testing.T) {
			t.Parallel()
			cluster := etcdtest.Start(t, members)
			noticesEachRestore(t, cluster.Client(), cluster.Save, cluster.Restore)
		})
	}
}

func TestARestoreOfTheInstalledEtcdIsNoticedAndARestartIsNot(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"etcd", "etcdctl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("on Debian, install etcd-server and etcd-client")
		}
	}
	restorer := "etcdctl"
	if _, err := exec.LookPath("etcdutl"); err == nil {
		restorer = "etcdutl"
	}
	url, peer, dir := "http://"+etcdtest.FreeAddress(t), "http://"+etcdtest.FreeAddress(t), filepath.Join(t.TempDir(), "data")
	member := []string{"--data-dir", dir, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer}
	run := func(program string, args ...string) {
		if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", program, err, output)
		}
	}
	var server *exec.Cmd
	start := func() {
		server = exec.Command("etcd", append(member, "--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peer,
			"--heartbeat-interval", "10", "--election-timeout", "100", "--snapshot-count", "10")...)
		must(0, server.Start())(t)
	}
	stop := func() { _, _ = server.Process.Kill(), server.Wait() }
	start()
	defer stop()
	client := etcdtest.Open(t, etcd.Config{Endpoints: []string{url}})
	noticesEachRestore(t, client, func() string {
		file := filepath.Join(t.TempDir(), "snapshot")
		run("etcdctl", "--endpoints", url, "snapshot", "save", file)
		return file
	}, func(file string) {
		stop()
		must(0, os.RemoveAll(dir))(t)
		run(restorer, append([]string{"snapshot", "restore", file}, member...)...)
		start()
	})
	stop()
	start()
	if marker := coldStart(t, client); marker != "" {
		t.Fatalf("after a restart: %s", marker)
	}
}

func TestUpkeepOfEtcdIsNotTakenForARestore(t *testing.T) {
	t.Parallel()
	// A new or restarted member then starts from one of raft's own snapshots.
	cluster := etcdtest.Start(t, 3, func(c *embed.Config) { c.SnapshotCount, c.SnapshotCatchUpEntries = 10, 5 })
	client := cluster.Client()
	coldStart(t, client)
	commit(t, takeOver(t, client), set("a", "1"))
	ctx, cancel := context.WithCancel(t.Context())
	var tenant sync.WaitGroup
	defer tenant.Wait()
	defer cancel()
	tenant.Go(func() {
		for client.Pause(ctx, 5*time.Millisecond) {
			_, _ = client.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{etcd.Put("other", nil)}}) // it fails while etcd is down
		}
	})
	for _, upkeep := range []struct {
		name string
		do   func()
	}{
		{"a compaction", func() { compact(t, client) }},
		{"a defragmentation", func() {
			for _, member := range client.Members() {
				must(etcd.CallMember(ctx, member, func(ctx context.Context, conn *grpc.ClientConn) (*pb.DefragmentResponse, error) {
					return pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
				}))(t)
			}
		}},
		{"a restart of the leader", func() { leader := cluster.Leader(); cluster.Stop(leader); cluster.Restart(leader) }},
		{"a restart of all members", cluster.RestartAll},
		{"the replacement of every member", func() {
			for member := range 3 {
				cluster.Replace(member)
			}
		}},
	} {
		upkeep.do()
		for _, endpoint := range cluster.Endpoints() {
			if marker := coldStart(t, etcdtest.Open(t, etcd.Config{Endpoints: []string{endpoint}})); marker != "" {
				t.Fatalf("after %s: %s", upkeep.name, marker)
			}
		}
	}
}
