package e2e

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func (w *world) volumes() []v1.Volume {
	w.t.Helper()
	list, err := w.api.Volumes(w.ctx(), v1.VolumeQuery{})
	w.check(err)
	return list.Items
}

// awaitSameReservations waits until the master has reserved exactly the volumes, cpus and memory that Berth lists.
func (w *world) awaitSameReservations() {
	w.t.Helper()
	w.await("Mesos holds exactly what Berth lists", func() error {
		held, listed := map[string]float64{}, map[string]float64{}
		for _, agent := range w.operate(pb.MasterCall_GET_AGENTS, &pb.MasterCall{}).GetGetAgents().GetAgents() {
			for _, r := range agent.GetTotalResources() {
				if len(r.Reservations) == 0 {
					continue
				}
				what := fmt.Sprint(r.GetName(), " of ", r.Reservations[0].GetLabels())
				if id := r.GetDisk().GetPersistence().GetId(); id != "" {
					what = id
				} else if i := slices.IndexFunc(r.Reservations[0].GetLabels().GetLabels(), func(l *pb.Label) bool { return l.GetKey() == "berth.reservation" }); i >= 0 {
					what = r.GetName() + " of " + r.Reservations[0].Labels.Labels[i].GetValue()
				}
				held[what+" on "+agent.GetAgentInfo().GetHostname()] += r.GetScalar().GetValue()
			}
		}
		for _, v := range w.volumes() {
			listed[v.ID+" on "+v.Host] = v.Size
			for name, amount := range map[string]float64{"cpus": v.Reserved.CPUs, "mem": v.Reserved.Mem, "disk": v.Reserved.Disk} {
				if amount > 0 {
					listed[name+" of "+strings.TrimSuffix(v.ID, "."+v.Name)+" on "+v.Host] = amount
				}
			}
		}
		return equal(held, listed)
	})
}

// destroyVolumes deletes jobs, destroys every volume, and waits until nothing is reserved.
func (w *world) destroyVolumes(jobs ...string) {
	w.t.Helper()
	for _, job := range jobs {
		w.berth("job", "delete", job)
	}
	w.await("no volume is in use", func() error {
		return equal(slices.ContainsFunc(w.volumes(), func(v v1.Volume) bool { return v.Task != "" }), false)
	})
	var ids []string
	for _, v := range w.volumes() {
		ids = append(ids, v.ID)
	}
	_, err := w.api.DestroyVolumes(w.ctx(), v1.DestroyRequest{Volumes: ids})
	w.check(err)
	w.await("no volume is listed", func() error { return equal(len(w.volumes()), 0) })
	w.awaitSameReservations()
}

// reserveTrap stands between the replicas and the master, and can hold an ACCEPT that has a RESERVE.
type reserveTrap struct {
	url string
	// Each value in armed holds one such call: true after the master has had it, false in its place.
	armed  chan bool
	caught chan struct{}
}

func newReserveTrap(t *testing.T, master string) *reserveTrap {
	target, err := url.Parse(master)
	if err != nil {
		t.Fatal(err)
	}
	trap := &reserveTrap{armed: make(chan bool, 2), caught: make(chan struct{}, 2)}
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the master refuses half a call
		r.Body = io.NopCloser(bytes.NewReader(body))
		var call pb.SchedulerCall
		if strings.HasSuffix(r.URL.Path, "/scheduler") && call.UnmarshalVT(body) == nil &&
			slices.ContainsFunc(call.GetAccept().GetOperations(), func(op *pb.Operation) bool { return op.Reserve != nil }) {
			select {
			case delivered := <-trap.armed:
				if delivered {
					proxy.ServeHTTP(httptest.NewRecorder(), r)
				}
				trap.caught <- struct{}{}
				select {
				case <-r.Context().Done():
				case <-t.Context().Done():
				}
				panic(http.ErrAbortHandler)
			default:
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	trap.url = server.URL
	return trap
}

// killLeadersInReserve submits a job. It kills the leader before its RESERVE reaches the master, and the next leader
// after its RESERVE has, and before the answer.
func (w *world) killLeadersInReserve(trap *reserveTrap, job fields) {
	w.t.Helper()
	trap.armed <- false
	trap.armed <- true
	w.submit(job)
	for range 2 {
		select {
		case <-trap.caught:
			w.killLeader()
		case <-time.After(patience):
			w.t.Fatalf("no RESERVE came:\n%s", w.berth("job", "show", fmt.Sprint(job["name"])))
		}
	}
}
