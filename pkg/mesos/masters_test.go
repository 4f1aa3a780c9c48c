package mesos_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/base/link"
	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

func threeMasters(t *testing.T) (*local.Cluster, mesos.Config) {
	return drivertest.Local(t, local.Config{Masters: 3, Agents: 1, Simulate: true, Heartbeat: time.Hour - time.Second})
}

func awaitMaster(t *testing.T, f *drivertest.Framework, url string) {
	t.Helper()
	drivertest.Eventually(t, "a subscription at "+url, func() bool { return f.Status().Connected && f.Status().Master == url })
}

func newClient(t *testing.T, config mesos.Config) *mesos.Client {
	t.Helper()
	client, err := mesos.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestAFrozenStandbyIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	cluster, config := threeMasters(t)
	cluster.Elect(1, 0)
	cluster.FreezeMaster(0)
	f := drivertest.Start(t, config)
	cluster.KillMaster(1)
	drivertest.Next[protocol.Disconnected](f)
	cluster.Elect(2, 0)
	elected := time.Now()
	awaitMaster(t, f, config.Masters[2])
	if took := time.Since(elected); took > 8*time.Second {
		t.Errorf("it took %v, which is about the 10 s for which a master may stay silent", took)
	}
}

// No heartbeat is due for an hour, so only the watch on the master can end the stream.
func TestAFrozenLeaderIsReportedAndLeftForTheNext(t *testing.T) {
	t.Parallel()
	cluster, config := threeMasters(t)
	f := drivertest.Start(t, config)
	cluster.FreezeMaster(0)
	awaitProblem(t, f, config.Masters[0]+" has stopped answering")
	same(t, false, f.Status().Connected)

	cluster.Elect(2, 0)
	contains(t, drivertest.Next[protocol.Disconnected](f).Cause, "a new master leads, at "+config.Masters[2])
	awaitMaster(t, f, config.Masters[2])
}

func TestAMasterThatLostPowerAndLeadsAgainIsSubscribedToAgain(t *testing.T) {
	t.Parallel()
	cluster, config := drivertest.Local(t, local.Config{Agents: 1, Simulate: true, Heartbeat: time.Hour - time.Second})
	f := drivertest.Start(t, config)
	cluster.FreezeMaster(0)
	awaitProblem(t, f, "has stopped answering")
	cluster.StartMaster(0)
	cluster.Elect(0, 0)
	same(t, protocol.Stream(2), drivertest.Next[protocol.Subscribed](f).Stream)
}

func TestAMasterThatOnlyPausesKeepsItsSubscription(t *testing.T) {
	t.Parallel()
	cluster, config := threeMasters(t)
	slow, err := link.Open(config.Masters[0])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { slow.Close() })
	config.Masters = []string{slow.URL()}
	f := drivertest.Start(t, config)
	slow.Freeze()
	awaitProblem(t, f, "has stopped answering")
	slow.Mend()
	awaitMaster(t, f, slow.URL())
	f.Await(f.Run(sleeper, 1).Tasks[0].Task, protocol.Running)
	same(t, 1, cluster.Counts().Subscriptions)
}

func TestAMasterBeforeVersion15IsRefused(t *testing.T) {
	for version, refused := range map[string]bool{"0.28.2": true, "1.4.3": true, "1.5.0": false, "1.11.0": false, "2.0.0-rc1": false, "custom": false} {
		m := drivertest.NewMaster(t, &drivertest.Master{Operator: func(pb.MasterCall_Type) *pb.MasterResponse {
			return fromJSON(t, &pb.MasterResponse{}, fmt.Sprintf(`{"get_master": {"master_info": {"id": "m", "ip": 1, "port": 1, "version": %q}}}`, version))
		}})
		f := connect(t, m.Config(), false)
		if _, err := f.Client.Check(t.Context()); (err != nil) != refused {
			t.Errorf("the check of %s gives %v", version, err)
		}
		if refused {
			awaitProblem(t, f, "Mesos "+version+", and Berth needs 1.5 or later")
		} else {
			drivertest.Next[protocol.Subscribed](f)
		}
	}
}

func TestAMasterThatFreezesBeforeItAnswersTheSubscriptionIsLeft(t *testing.T) {
	t.Parallel()
	var deposed atomic.Bool
	leads := func(id string, now func() bool) func(pb.MasterCall_Type) *pb.MasterResponse {
		return func(pb.MasterCall_Type) *pb.MasterResponse {
			if !now() {
				panic(http.ErrAbortHandler)
			}
			return fromJSON(t, &pb.MasterResponse{}, fmt.Sprintf(`{"get_master": {"master_info": {"id": %q, "ip": 1, "port": 1}}}`, id))
		}
	}
	first, err := link.Open(drivertest.NewMaster(t, &drivertest.Master{Operator: leads("first", func() bool { return true })}).URL())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { first.Close() })
	second := drivertest.NewMaster(t, &drivertest.Master{Operator: leads("second", deposed.Load)})
	problems := make(chan string, 1)
	var f *drivertest.Framework
	// The fence is checked between finding a leader and subscribing to it.
	f = drivertest.New(t, mesos.Config{Masters: []string{first.URL(), second.URL()}}, func(context.Context) error {
		if first.Freeze(); deposed.Swap(true) && len(problems) == 0 {
			problems <- f.Status().Problem
		}
		return nil
	})
	f.Call(protocol.Connect{FrameworkID: f.ID})
	awaitMaster(t, f, second.URL())
	contains(t, <-problems, "a new master leads")
}

func TestNoErrorAboutTheMastersShowsAPassword(t *testing.T) {
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "zk")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return "file://" + path
	}
	for text, want := range map[string]string{
		"zk://u:hunter2@a:2181":                        "lacks the path",
		"zk://u:hunter2@a:2181/":                       "lacks the path",
		"zk://u:hunter2/x@a:2181/mesos":                "slash before its @",
		"zk://hunter2@a:2181/mesos":                    "USER:PASSWORD",
		"zk://u:hunter2/mesos":                         "server 1 of",
		"zk://u:hunter2@a,,b/mesos":                    "server 2 of",
		"zk://a/mesos,zk://u:hunter2@b/mesos":          "give one ZooKeeper URL",
		"zk://u:hunter2@a/mesos,b/mesos":               "give one ZooKeeper URL",
		"http://m:5050,zk://u:hunter2@a/mesos":         "give either",
		"file:///zk,zk://u:hunter2@a/mesos":            "give either",
		"ZK://u:hunter2,x@a/mesos":                     "holds credentials",
		file("hunter2\n"):                              "must hold a ZooKeeper URL",
		file("zk://u:hunter2@a\n"):                     "lacks the path",
		"file://" + filepath.Join(t.TempDir(), "none"): "no such file",
		" , ": "no Mesos master",
	} {
		if _, err := mesos.NewClient(mesos.Config{Masters: []string{text}}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v, want %q", text, err, want)
		}
	}
}
