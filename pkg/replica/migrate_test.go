package replica

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/internal/testkit/format1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// storeFormat1 fills the store with paused services in the middle of a deploy. So many tasks of each have yet to prove themselves.
func (c *cluster) storeFormat1(services, instances, unproven int32) {
	now := state.At(time.Now())
	client := c.etcd.Client()
	db := store.New(client)
	committer := store.NewCommitter(db, store.Fence{Key: client.Key("unused")}, store.Position{}, uuid.NewString)
	commit := func(entries ...state.Entry) {
		groups := make([][]store.Change, len(entries))
		for i, entry := range entries {
			groups[i] = []store.Change{store.Change(entry)}
		}
		_, err := committer.Commit(c.t.Context(), groups)
		c.check(err)
	}
	commit(append(format1.Encode(&state.Control{FrameworkID: "old", Brake: &state.Brake{Cause: state.ManualPause}}), format1.Clock(now))...)
	for i := range services {
		key := state.JobKey{Name: fmt.Sprint("web", i), UID: 1}
		spec := c.putCommand(service(key.Name, int(instances))).Put.Spec
		records := []state.Record{
			&state.Job{Key: key, Kind: job.Service, Version: 2, Instances: instances, Deploy: &state.Deploy{State: state.Deploying, From: 1, To: 2, StartedAt: now, Deadline: now.Add(time.Hour)}},
			state.NewVersion(state.Version{Job: key, Number: 1, Generation: 1, Spec: spec}), state.NewVersion(state.Version{Job: key, Number: 2, Generation: 2, Spec: spec}),
		}
		for instance := range instances {
			task := &state.Task{
				ID:      state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: key}, Instance: instance}, Attempt: 1, Launch: uuid.New()},
				Version: 1, State: state.Running, Begun: true, Agent: fmt.Sprint("agent-", instance%1000), Host: fmt.Sprint("host-", instance%1000), Rack: "r1",
				CreatedAt: now.Add(-time.Hour), ChangedAt: now.Add(-time.Hour),
			}
			if instance < unproven {
				task.Version, task.Health, task.CreatedAt = 2, state.Awaited, now
			}
			records = append(records, task)
		}
		commit(format1.Encode(records...)...)
	}
	c.check(c.tamper(client, etcd.Put(db.FormatKey(), []byte("1"))))
}

// withoutMesos keeps Mesos, which knows none of the stored tasks, from saying so.
func (c *cluster) withoutMesos() *cluster {
	c.master.StopMaster()
	return c
}

func (c *cluster) storedValue(client *etcd.Client, key string) []byte {
	resp, err := client.Read(c.t.Context(), etcd.Get(client.Key(key)))
	c.check(err)
	return etcd.First(resp, 0).GetValue()
}

func countUnproven(s *state.State) int {
	return len(slices.DeleteFunc(slices.Collect(s.TasksFrom(state.TaskID{})), func(t *state.Task) bool { return !t.Unproven }))
}

func TestALeaderFinishesAMigrationThatStoppedAfterAnyTransaction(t *testing.T) {
	t.Parallel()
	const unproven = store.MaxGroupChanges + 10 // two transactions
	for stored := range 3 {
		t.Run(fmt.Sprint(stored, " stored"), func(t *testing.T) {
			c := newCluster(t).withoutMesos().patient()
			c.storeFormat1(1, unproven+5, unproven)
			client := c.etcd.Client()
			c.migrateOnly(client, stored)
			if raised, finished := !bytes.Equal(c.storedValue(client, "store/format"), []byte("1")), c.storedValue(client, "store/data/clock") == nil; raised != (stored > 0) || finished != (stored == 2) {
				t.Fatalf("the format is raised: %v; the migration has finished: %v", raised, finished)
			}

			leader := c.start(1).nodes[0]
			c.submit(leader, c.putCommand(service("later", 0)))
			leader.terminate()
			read := c.loadStore(client)
			if got := countUnproven(read.state); got != unproven || read.state.Migrate() != nil || read.state.TotalCounts().Running != unproven+5 {
				t.Fatalf("%d tasks are unproven, of %+v", got, read.state.TotalCounts())
			}
		})
	}
}

// migrateOnly stores what a leader would have that was killed after so many transactions.
func (c *cluster) migrateOnly(client *etcd.Client, transactions int) {
	from := c.loadStore(client)
	all, err := store.Split(Commit{changes: from.state.Migrate()}.Groups())
	c.check(err)
	committer := store.NewCommitter(store.New(client), store.Fence{Key: client.Key("unused")}, from.at, uuid.NewString)
	_, err = committer.Commit(c.t.Context(), all[:transactions])
	c.check(err)
}

// loadStore reads the store afresh, as a standby does.
func (c *cluster) loadStore(client *etcd.Client) *snapshot {
	r := &Replica{log: hclog.NewNullLogger()}
	r.problems.log = r.log
	r.committed.publish(state.New(), store.Position{}, false)
	ctx, stop := context.WithCancel(c.t.Context())
	var mirroring sync.WaitGroup
	defer mirroring.Wait()
	defer stop()
	mirroring.Go(func() { _ = store.New(client).Mirror(ctx, store.Position{}, newMirror(r, r.committed.Load())) }) // it ends by stop
	loaded, err := r.committed.await(ctx, 0)
	c.check(err)
	return loaded
}

// BenchmarkMigration times a loaded replica from the start of its term until it has migrated
// 1,000,000 tasks and acknowledged a write. Every service is in a deploy.
func BenchmarkMigration(b *testing.B) {
	const services, instances = 100, 10_000
	for _, unproven := range []int32{10, 1000} {
		b.Run(fmt.Sprint(services*unproven, "rewritten"), func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				c := newClusterOn(b, local.Config{Simulate: true}, etcdtest.WithFsync()).withoutMesos()
				c.storeFormat1(services, instances, unproven)
				client := c.etcd.Client()
				c.configure = func(config *Config) { config.Etcd.Endpoints, config.Log = c.etcd.Endpoints(), hclog.NewNullLogger() }
				leader := c.start(1).nodes[0]
				_, err := leader.committed.await(b.Context(), 0)
				c.check(err)
				b.StartTimer()
				_, after := c.submit(leader, c.putCommand(service("later", 0)))
				b.StopTimer()
				if got := countUnproven(after); got != int(services*unproven) || c.storedValue(client, "store/data/clock") != nil {
					b.Fatalf("%d tasks are unproven", got)
				}
				c.terminateAll()
			}
		})
	}
}

// repeater decides the same change again and again.
type repeater struct{ Core }

func (repeater) Take() *scheduler.Batch {
	return &scheduler.Batch{Groups: [][]state.Change{{{Record: &state.Event{Seq: 2}}}}}
}

func TestAMigrationIsStoredOnceAndBeforeWhatTheCoreDecides(t *testing.T) {
	core := &migratingCore{repeater{}, [][]state.Change{{{Record: &state.Event{Seq: 1}}}}}
	var order []uint64
	for _, group := range slices.Concat(core.Take().Groups, core.Take().Groups) {
		order = append(order, group[0].Record.(*state.Event).Seq)
	}
	if !slices.Equal(order, []uint64{1, 2, 2}) {
		t.Fatalf("stored %v", order)
	}
}
