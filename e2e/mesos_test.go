package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// Every test has agent-1, agent-2 and agent-3, in racks r1, r2 and r3.
const (
	agents         = 3
	agentResources = "cpus:4;mem:4096;disk:10000"
	agentRevocable = "cpus:2"
)

// mesos is a master with its agents, and the faults that they can suffer.
type mesos struct {
	access                       devcluster.Mesos
	client                       *http.Client // nil for the default
	stopMaster, startMaster      func()
	cutOff, reconnect, powerDown func(host string)
}

// newMesos starts real Mesos if it is installed. Otherwise it returns nil, and the first Berth brings the local cluster.
func newMesos(t *testing.T) *mesos {
	if !mesostest.Available() {
		return nil
	}
	return startRealMesos(t, mesostest.Options{Resources: agentResources, Revocable: agentRevocable})
}

var realClusters atomic.Int32

func startRealMesos(t testing.TB, options mesostest.Options) *mesos {
	options.Agents, options.Principal, options.Secret = agents, "berth", rand.Text()
	options.FirstPort = 20000 + int(realClusters.Add(1)%40)*agents*100
	c := mesostest.Start(t, options)
	on := func(fault func(*mesostest.Daemon)) func(string) {
		return func(host string) {
			fault(c.Agents[slices.IndexFunc(c.Agents, func(a *mesostest.Agent) bool { return a.Host == host })].Daemon)
		}
	}
	return &mesos{
		access:     devcluster.Mesos{URLs: []string{c.URL()}, Principal: options.Principal, Secret: options.Secret},
		stopMaster: c.Master.Kill, startMaster: c.Master.Start,
		cutOff: on((*mesostest.Daemon).Freeze), reconnect: on((*mesostest.Daemon).Thaw), powerDown: on((*mesostest.Daemon).PowerOff),
	}
}

func localConfig() (config local.Config) {
	for i := 1; i <= agents; i++ {
		config.Hosts = append(config.Hosts, local.Agent{
			Host: fmt.Sprint("agent-", i), Rack: fmt.Sprint("r", i), Resources: agentResources, Revocable: agentRevocable,
		})
	}
	return config
}

func (w *world) localMesos() *mesos {
	c := w.Local
	on := func(fault func(string) error) func(string) { return func(host string) { w.check(fault(host)) } }
	return &mesos{
		access:     w.Mesos,
		stopMaster: c.StopMaster, startMaster: func() { c.RestartMaster(0) },
		cutOff: on(c.Partition), reconnect: on(c.Reconnect), powerDown: on(c.KillAgent),
	}
}

func (w *world) askMaster(method, path string, body []byte) []byte {
	w.t.Helper()
	return w.askMasterIn("application/x-protobuf", method, path, body)
}

func (w *world) askMasterIn(contentType, method, path string, body []byte) []byte {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.ctx(), method, w.access.URLs[0]+path, bytes.NewReader(body))
	w.check(err)
	request.Close = true // the master may be restarted
	request.SetBasicAuth(w.access.Principal, w.access.Secret)
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("Accept", contentType)
	response, err := cmp.Or(w.client, http.DefaultClient).Do(request)
	w.check(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	w.check(err)
	if response.StatusCode >= http.StatusMultipleChoices {
		w.t.Fatalf("the master answered %s: %s", response.Status, answer)
	}
	return answer
}

// operate makes a call of the master's operator API.
func (w *world) operate(kind pb.MasterCall_Type, call *pb.MasterCall) *pb.MasterResponse {
	w.t.Helper()
	call.Type = &kind
	body, err := proto.Marshal(call)
	w.check(err)
	var answer pb.MasterResponse
	w.check(proto.Unmarshal(w.askMaster(http.MethodPost, "/api/v1", body), &answer))
	return &answer
}

// masterTasks lists a job's tasks as the master has them, ended or not.
func (w *world) masterTasks(job string) []*pb.Task {
	w.t.Helper()
	list := w.operate(pb.MasterCall_GET_TASKS, &pb.MasterCall{}).GetGetTasks()
	all := slices.Concat(list.GetPendingTasks(), list.GetTasks(), list.GetUnreachableTasks(), list.GetCompletedTasks())
	return slices.DeleteFunc(all, func(task *pb.Task) bool { return task.GetName() != job })
}

// masterStates counts a job's tasks by state.
func (w *world) masterStates(job string) map[string]int {
	w.t.Helper()
	states := map[string]int{}
	for _, task := range w.masterTasks(job) {
		states[task.GetState().String()]++
	}
	return states
}

// frameworks lists the IDs of all that have ever registered.
func (w *world) frameworks() (ids []string) {
	w.t.Helper()
	list := w.operate(pb.MasterCall_GET_FRAMEWORKS, &pb.MasterCall{}).GetGetFrameworks()
	for _, framework := range slices.Concat(list.GetFrameworks(), list.GetCompletedFrameworks()) {
		ids = append(ids, framework.GetFrameworkInfo().GetId().GetValue())
	}
	return ids
}
