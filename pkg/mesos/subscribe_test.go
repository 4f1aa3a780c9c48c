package mesos_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func fromJSON[M proto.Message](t testing.TB, message M, text string) M {
	t.Helper()
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(text), message); err != nil {
		t.Fatal(err)
	}
	return message
}

func errorEvent(text string) *pb.SchedulerEvent {
	return &pb.SchedulerEvent{Type: pb.SchedulerEvent_ERROR.Enum(), Error: &pb.SchedulerEvent_Error{Message: &text}}
}

func answerWithError(t *testing.T, w http.ResponseWriter, text string) {
	record, err := errorEvent(text).MarshalVT()
	if err := errors.Join(err, recordio.Write(w, record)); err != nil {
		t.Error(err)
	}
}

func contains(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q lacks %q", text, want)
		}
	}
}

func connect(t *testing.T, config mesos.Config, first bool) *drivertest.Framework {
	f := drivertest.New(t, config, nil)
	f.Call(protocol.Connect{FrameworkID: f.ID, First: first})
	return f
}

func awaitProblem(t *testing.T, f *drivertest.Framework, text string) {
	t.Helper()
	drivertest.Eventually(t, "the problem "+text, func() bool { return strings.Contains(f.Status().Problem, text) })
}

func awaitFailure(t *testing.T, f *drivertest.Framework) error {
	t.Helper()
	drivertest.Eventually(t, "the driver to give up", func() bool { return f.Err() != nil })
	<-f.Failed()
	return f.Err()
}

// follower redirects as Mesos does: with no scheme, and under /master.
func follower(t *testing.T, leader string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", strings.TrimPrefix(leader, "http:")+"/master"+r.URL.Path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func byName(url string) string { return strings.Replace(url, "127.0.0.1", "localhost", 1) }

func TestTheFrameworkSubscribesSoThatItsTasksOutliveIt(t *testing.T) {
	m := drivertest.NewMaster(t, &drivertest.Master{})
	f := drivertest.Start(t, m.Config())
	call := m.Next()
	info := call.GetSubscribe().GetFrameworkInfo()
	partitionAware := slices.ContainsFunc(info.Capabilities, func(c *pb.FrameworkInfo_Capability) bool {
		return c.GetType() == pb.FrameworkInfo_Capability_PARTITION_AWARE
	})
	if !partitionAware || !info.GetCheckpoint() || info.GetFailoverTimeout() < 14*24*3600 || info.GetUser() != "nobody" ||
		info.GetId().GetValue() != f.ID || call.GetFrameworkId().GetValue() != f.ID || !slices.Equal(info.Roles, []string{"*"}) {
		t.Errorf("subscribed as %v", call.SchedulerCall)
	}
	if status := f.Status(); !status.Connected || status.Master != m.URL() {
		t.Errorf("status %+v", status)
	}
}

func TestTheLeaderIsFoundBehindRedirects(t *testing.T) {
	for name, c := range map[string]struct {
		secret  string
		masters func(t *testing.T, leader string) []string
	}{
		"to a configured master":                      {"s", func(t *testing.T, l string) []string { return []string{follower(t, l), l} }},
		"to a configured master under another name":   {"s", func(t *testing.T, l string) []string { return []string{follower(t, byName(l)), l} }},
		"to any master, when there is no secret":      {"", func(t *testing.T, l string) []string { return []string{follower(t, follower(t, l))} }},
		"to a stranger, while the leader is the next": {"s", func(t *testing.T, l string) []string { return []string{follower(t, follower(t, l)), l} }},
	} {
		t.Run(name, func(t *testing.T) {
			m := drivertest.NewMaster(t, &drivertest.Master{})
			f := drivertest.Start(t, mesos.Config{Masters: c.masters(t, m.URL()), Principal: "berth", Secret: c.secret})
			f.Call(protocol.Revive{})
			for range 2 {
				if _, secret, _ := (&http.Request{Header: m.Next().Header}).BasicAuth(); secret != c.secret {
					t.Errorf("the leader got the secret %q", secret)
				}
			}
		})
	}
}

func TestCredentialsDoNotFollowARedirectToAStranger(t *testing.T) {
	var visits atomic.Int32
	stranger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { visits.Add(1) }))
	defer stranger.Close()
	f := connect(t, mesos.Config{Masters: []string{follower(t, stranger.URL)}, Principal: "berth", Secret: "s"}, false)
	awaitProblem(t, f, "redirects to "+stranger.URL+", and credentials go only to configured masters: add that URL to --mesos")
	if err := f.Client.Probe(t.Context()); err == nil || visits.Load() > 0 {
		t.Errorf("probe: %v; the stranger had %d visits", err, visits.Load())
	}
}

func TestARedirectToNowhereIsNamed(t *testing.T) {
	awaitProblem(t, connect(t, mesos.Config{Masters: []string{follower(t, "")}}, false), "which names no master")
}

func TestTLSTrustsOnlyTheGivenAuthority(t *testing.T) {
	m := drivertest.NewMaster(t, &drivertest.Master{TLS: true})
	awaitProblem(t, connect(t, mesos.Config{Masters: []string{m.URL()}, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}, false), "unknown authority")
	drivertest.Start(t, m.Config()).Call(protocol.Revive{})
	if first, second := m.Next(), m.Next(); first.Subscribe == nil || second.GetType() != pb.SchedulerCall_REVIVE {
		t.Errorf("the master got %v and %v", first.GetType(), second.GetType())
	}
}

func TestAStreamWithoutHeartbeatsIsOpenedAgain(t *testing.T) {
	f := drivertest.Start(t, drivertest.NewMaster(t, &drivertest.Master{Heartbeat: 20 * time.Millisecond}).Config())
	contains(t, drivertest.Next[protocol.Disconnected](f).Cause, "silent")
	if stream := drivertest.Next[protocol.Subscribed](f).Stream; stream != 2 {
		t.Errorf("stream %d, status %+v", stream, f.Status())
	}
}

func TestAReplacedLeaderResubscribesOnlyWhileItsFenceHolds(t *testing.T) {
	m := drivertest.NewMaster(t, &drivertest.Master{})
	var deposed atomic.Bool
	f := drivertest.New(t, m.Config(), func(context.Context) error {
		if deposed.Load() {
			return errors.New("another replica leads")
		}
		return nil
	})
	f.Call(protocol.Connect{FrameworkID: f.ID})
	drivertest.Next[protocol.Subscribed](f)
	deposed.Store(true)
	m.Emit(errorEvent("Framework failed over"))
	contains(t, drivertest.Next[protocol.Disconnected](f).Cause, "Framework failed over")
	awaitProblem(t, f, "another replica leads")
	deposed.Store(false)
	drivertest.Next[protocol.Subscribed](f)
	f.Call(protocol.Revive{})
	m.Next()
	m.Next()
	if call := m.Next(); call.Header.Get("Mesos-Stream-Id") != "stream-2" {
		t.Errorf("after two subscriptions the master got %v on %q", call.GetType(), call.Header.Get("Mesos-Stream-Id"))
	}
}

func TestRefusalsAreRetriedWithTheSameID(t *testing.T) {
	for problem, refuse := range map[string]func(http.ResponseWriter){
		"Not authorized": func(w http.ResponseWriter) { answerWithError(t, w, "Not authorized to register framework") },
		"not finished recovery": func(w http.ResponseWriter) {
			http.Error(w, "Master has not finished recovery", http.StatusServiceUnavailable)
		},
		"principal and secret":    func(w http.ResponseWriter) { w.WriteHeader(401) },
		"malformed record header": func(w http.ResponseWriter) { http.Error(w, "<html>", 200) },
		"closed the stream":       func(w http.ResponseWriter) { w.WriteHeader(200) },
		"307 Temporary Redirect":  func(w http.ResponseWriter) { w.WriteHeader(307) },
	} {
		t.Run(problem, func(t *testing.T) {
			var mended atomic.Bool
			m := drivertest.NewMaster(t, &drivertest.Master{Intercept: func(w http.ResponseWriter, _ drivertest.Request) bool {
				broken := !mended.Load()
				if broken {
					refuse(w)
				}
				return broken
			}})
			f := connect(t, m.Config(), false)
			awaitProblem(t, f, problem)
			mended.Store(true)
			if stream, id := drivertest.Next[protocol.Subscribed](f).Stream, m.Next().GetFrameworkId().GetValue(); stream != 1 || id != f.ID {
				t.Errorf("stream %d as %q", stream, id)
			}
		})
	}
}

func TestARemovedFrameworkStopsTheDriver(t *testing.T) {
	m := drivertest.NewMaster(t, &drivertest.Master{Intercept: func(w http.ResponseWriter, _ drivertest.Request) bool {
		answerWithError(t, w, "Framework has been removed")
		return true
	}})
	f := connect(t, m.Config(), false)
	if err := awaitFailure(t, f); !errors.Is(err, mesos.ErrRemoved) || !strings.Contains(err.Error(), f.ID) {
		t.Errorf("got %v", err)
	}
}

func TestAFirstSubscriptionRefusesANameThatIsTaken(t *testing.T) {
	listed := fromJSON(t, &pb.MasterResponse{}, `{"get_frameworks": {"frameworks": [
		{"framework_info": {"user": "u", "name": "berth", "id": {"value": "old-id"}}, "active": false, "connected": false, "recovered": true}]}}`)
	m := drivertest.NewMaster(t, &drivertest.Master{Operator: func(pb.MasterCall_Type) *pb.MasterResponse { return listed }})
	err := awaitFailure(t, connect(t, m.Config(), true))
	if !errors.Is(err, mesos.ErrNameTaken) {
		t.Errorf("got %v", err)
	}
	contains(t, err.Error(), "--framework-id old-id")

	heir := drivertest.New(t, m.Config(), nil)
	heir.Call(protocol.Connect{FrameworkID: "old-id", First: true})
	if id := m.Next().GetFrameworkId().GetValue(); id != "old-id" {
		t.Errorf("the first SUBSCRIBE was by %q", id)
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	one := []string{"127.0.0.1"}
	for want, config := range map[string]mesos.Config{
		"no Mesos master":     {},
		"not a Mesos master":  {Masters: []string{"ftp://a"}},
		"holds credentials":   {Masters: []string{"http://u:hunter2@a"}},
		"without a principal": {Masters: one, Secret: "hunter2"},
		"colon":               {Masters: one, Principal: "a:b"},
		`"a b" is not`:        {Masters: one, Roles: []string{"web", "a b"}},
		"failover timeout":    {Masters: one, FailoverTimeout: -1},
	} {
		if _, err := mesos.NewClient(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
