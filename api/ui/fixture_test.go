package ui_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/api"
	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/api/service"
	"github.com/berth-scheduler/berth/api/ui"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// The secrets of the tokens that a fixture knows.
const (
	admin    = "admin-secret-0123456789"
	operator = "operator-secret-0123456789"
	reader   = "reader-secret-0123456789"
	shop     = "shop-secret-0123456789" // may deploy the jobs that start with shop-
)

// replica serves a made-up state, and keeps the commands that it is given.
type replica struct {
	backend.Backend
	stored atomic.Pointer[state.State]
	cutOff atomic.Bool
	// blocker, if set, is why every drain waits.
	blocker placement.Waiting
	// outcome answers every command.
	outcome state.Outcome
	// output, if set, is what every task has written.
	output string

	mu       sync.Mutex
	commands []*scheduler.Command
	signOuts map[string]backend.SignOuts
	surveys  atomic.Int32 // calls of Status
}

func (b *replica) SignOut(_ context.Context, token string, session backend.Session) error {
	if b.cutOff.Load() {
		return backend.ErrUnavailable
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.signOuts[token] = b.signOuts[token].With(session, time.Now())
	return nil
}

func (b *replica) SignOuts(_ context.Context, token string) (backend.SignOuts, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.signOuts[token], nil
}

func (b *replica) Watch() (*state.State, <-chan struct{}) { return b.stored.Load(), nil }
func (b *replica) Leader() (string, bool)                 { return "http://a.example.com", true }

func (b *replica) Read(context.Context) (*state.State, error) {
	if b.cutOff.Load() {
		return nil, backend.ErrUnavailable
	}
	return b.stored.Load(), nil
}

func (b *replica) Status(context.Context) backend.Status {
	b.surveys.Add(1)
	return backend.Status{
		Self: "a", Leader: "a",
		Replicas: []backend.Replica{{ID: "a", URL: "http://a.example.com", CaughtUp: true}, {ID: "b", URL: "http://b.example.com", CaughtUp: true, Lag: 2}},
		Etcd:     backend.EtcdStatus{Members: 3, Healthy: 3, Quorum: true, SizeBytes: 48 << 20, QuotaBytes: 2 << 30},
		Mesos:    backend.MesosStatus{Connected: true, Master: "master.example.com:5050"},
	}
}

func (b *replica) Submit(_ context.Context, command *scheduler.Command) (state.Outcome, *state.State, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.commands = append(b.commands, command)
	return b.outcome, b.stored.Load(), nil
}

func (b *replica) submitted() []*scheduler.Command {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.commands
}

func (b *replica) Ask(_ context.Context, query scheduler.Query) (scheduler.Answer, error) {
	short := placement.Waiting{Reason: "INSUFFICIENT_MEM", Detail: "12 agents lack memory: 2 GiB needed, and the best has 1.5 GiB", Tasks: 2}
	answer, stored := scheduler.Answer{Waiting: map[string][]placement.Waiting{"cache": {short}}}, b.stored.Load()
	if query.Job != nil {
		answer.Put = &scheduler.PutPreview{Changed: true, Start: 2, Unfit: []placement.Waiting{short}}
	}
	for range query.Blocked {
		answer.Blocked = append(answer.Blocked, []scheduler.Blocker{{Job: "cache", Waiting: cmp.Or(b.blocker, short)}})
	}
	for _, target := range query.Drain {
		for a := range stored.AgentsOf(target) {
			for t := range stored.AgentTasks(a.ID) {
				move := scheduler.Move{Job: t.ID.Job.Name, FromHost: a.Host, ToHost: fmt.Sprintf("node-%d.example.com", t.ID.Instance%9+4), Finishes: t.Batch()}
				if move.Job == "shop-1" {
					move.Why = &short
				}
				answer.Drain = append(answer.Drain, move)
			}
		}
	}
	return answer, nil
}

func (b *replica) ReadLog(_ context.Context, request mesos.LogRequest) (mesos.LogChunk, error) {
	text := cmp.Or(b.output, "listening on port 31000\n"+strings.Repeat("GET /ready 200 0.4ms\n", 8))
	if request.Sidecar != "" {
		text = "this is " + request.Sidecar
	}
	offset := max(request.Offset, 0)
	return mesos.LogChunk{Data: []byte(text[offset:]), Offset: offset, Size: int64(len(text))}, nil
}

// fixture is one replica's dashboard and API over a replica.
type fixture struct {
	*replica
	*http.ServeMux
	t         testing.TB
	tokens    *auth.Tokens
	tokenFile string
}

func newFixture(t testing.TB, s size) *fixture {
	f := &fixture{replica: &replica{outcome: state.Outcome{Changed: true}, signOuts: map[string]backend.SignOuts{}}, ServeMux: http.NewServeMux(), t: t, tokenFile: filepath.Join(t.TempDir(), "tokens.yaml")}
	f.stored.Store(newWorld(t, s))
	f.writeTokens(operator)
	var err error
	if f.tokens, err = auth.New(admin, f.tokenFile); err != nil {
		t.Fatal(err)
	}
	svc := service.New(f.replica, service.Config{Tokens: f.tokens, HostSuffix: "example.com", Logs: f.replica})
	f.Handle("/", api.New(svc))
	ui.Mount(f.ServeMux, svc)
	return f
}

func (f *fixture) writeTokens(operatorSecret string) {
	text := fmt.Sprintf("tokens: [{name: ops, role: operate, token: %s}, {name: viewer, role: read, token: %s}, {name: shop, role: deploy, prefix: shop-, token: %s}]", operatorSecret, reader, shop)
	if err := os.WriteFile(f.tokenFile, []byte(text), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

// change applies records to the state that is served.
func (f *fixture) change(records ...state.Record) {
	next := f.stored.Load().Snapshot()
	for _, record := range records {
		next.Apply(state.Change{Record: record})
	}
	f.stored.Store(next)
}

// visitor sends requests as a browser would, without one.
type visitor struct {
	*fixture
	cookie *http.Cookie
}

func (f *fixture) signIn(secret string) visitor {
	f.t.Helper()
	answer := visitor{fixture: f}.post("/ui/signin", url.Values{"token": {secret}})
	if answer.Code != http.StatusSeeOther {
		f.t.Fatalf("signing in: %d %s", answer.Code, answer.Body)
	}
	return visitor{f, answer.Result().Cookies()[0]}
}

// send takes headers as pairs of name and value.
func (v visitor) send(method, target string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	if v.cookie != nil {
		r.AddCookie(v.cookie)
	}
	answer := httptest.NewRecorder()
	v.ServeHTTP(answer, r)
	return answer
}

func (v visitor) get(target string, headers ...string) *httptest.ResponseRecorder {
	return v.send(http.MethodGet, target, nil, headers...)
}

func (v visitor) post(target string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	return v.send(http.MethodPost, target, form, headers...)
}

// page returns the HTML of a page that must be there.
func (v visitor) page(target string) string {
	v.t.Helper()
	return expect(v.t, v.get(target), http.StatusOK)
}

func expect(t testing.TB, answer *httptest.ResponseRecorder, status int, texts ...string) string {
	t.Helper()
	body := answer.Body.String()
	_, content, _ := strings.Cut(body, "<main")
	if answer.Code != status {
		t.Fatalf("the status is %d, not %d: %.600s", answer.Code, status, content)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			t.Errorf("%q is missing from: %.3000s", text, content)
		}
	}
	return body
}
