package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// A test token's secret is its name with this suffix.
const secretSuffix = "-0123456789abcdef"

const tokenFile = `tokens:
  - {name: read, role: read, token: read` + secretSuffix + `}
  - {name: deploy, role: deploy, token: deploy` + secretSuffix + `}
  - {name: operate, role: operate, token: operate` + secretSuffix + `}
  - {name: team, role: admin, prefix: team-, token: team` + secretSuffix + `}
`

const (
	web = `{instances: 2, command: serve, env: {KEY: hush-1}, labels: {app.tier: front}, resources: {cpus: 1, mem: 64},
  ports: [{name: http}, {name: metrics}], deploy: {min_healthy: 0s}, drain_delay: 0s}`
	once = `{kind: batch, command: work, resources: {cpus: 0.1, mem: 32}}`
	huge = `{command: serve, resources: {cpus: 1, mem: 1TiB}}`
)

// fixture is a server with a memory behind it, and the admin's client.
type fixture struct {
	*memory
	*client.Client
	t         *testing.T
	ctx       context.Context
	server    *server
	http      *httptest.Server
	tokenFile string
}

func start(t *testing.T, adjust ...func(*service.Config)) *fixture {
	t.Parallel()
	f := &fixture{memory: newMemory(t), t: t, tokenFile: filepath.Join(t.TempDir(), "tokens.yaml")}
	f.check(os.WriteFile(f.tokenFile, []byte(tokenFile), 0o600))
	options := service.Config{Tokens: must(auth.New("admin"+secretSuffix, f.tokenFile))(t), HostSuffix: testSuffix, Logs: f.memory}
	for _, change := range adjust {
		change(&options)
	}
	f.server = New(service.New(f.memory, options)).(*server)
	f.http = f.listen()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	f.ctx, f.Client = ctx, f.as("admin")
	return f
}

func (f *fixture) listen() *httptest.Server {
	listener := httptest.NewUnstartedServer(nil)
	listener.Config = NewServer(f.server, hclog.NewNullLogger())
	listener.Start()
	f.t.Cleanup(listener.Close)
	return listener
}

func (f *fixture) as(token string, first ...string) *client.Client {
	c := must(client.New(client.Config{Addrs: append(first, f.http.URL), Token: token + secretSuffix}))(f.t)
	f.t.Cleanup(c.Close)
	return c
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (f *fixture) check(err error) {
	f.t.Helper()
	must(0, err)(f.t)
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func each[T, U any](items []T, pick func(T) U) (picked []U) {
	for _, item := range items {
		picked = append(picked, pick(item))
	}
	return picked
}

// open sends "METHOD PATH" with a token, or with none if that is empty. Headers come in pairs.
func (f *fixture) open(token, line, body string, headers ...string) *http.Response {
	f.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(f.ctx, method, f.http.URL+path, strings.NewReader(body)))(f.t)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token+secretSuffix)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := must(f.http.Client().Do(request))(f.t)
	f.t.Cleanup(func() { response.Body.Close() })
	return response
}

type outcome struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

// send is open with the whole answer, which it checks against the OpenAPI document.
func (f *fixture) send(token, line, body string, headers ...string) outcome {
	f.t.Helper()
	response := f.open(token, line, body, headers...)
	o := outcome{t: f.t, line: token + ": " + line, status: response.StatusCode, header: response.Header}
	contentType := response.Header.Get("Content-Type")
	if contentType == "text/event-stream" {
		response.Body.Close()
		return o
	}
	o.body = string(must(io.ReadAll(response.Body))(f.t))
	if (o.status >= 400) != (contentType == "application/problem+json") {
		f.t.Errorf("%s: %d as %s", line, o.status, contentType)
	}
	_, pattern := f.server.mux.Handler(response.Request)
	if op := f.operations()[pattern]; op != nil && o.body != "" && strings.HasSuffix(contentType, "json") {
		described := op.Responses[strconv.Itoa(o.status)]
		if o.status >= 400 {
			described = op.Responses["default"]
		}
		if described == nil || described.Content[contentType] == nil {
			f.t.Fatalf("%s: the document knows no %d as %s", line, o.status, contentType)
		}
		same(f.t, f.violations(described.Content[contentType].Schema, o.body), nil)
	}
	return o
}

func (f *fixture) operations() map[string]*huma.Operation {
	all := map[string]*huma.Operation{}
	for path, item := range f.server.huma.OpenAPI().Paths {
		for _, op := range []*huma.Operation{item.Get, item.Put, item.Post, item.Delete, item.Patch, item.Head, item.Options} {
			if op != nil {
				all[op.Method+" "+path] = op
			}
		}
	}
	return all
}

func (f *fixture) violations(schema *huma.Schema, text string) []string {
	var value any
	f.check(json.Unmarshal([]byte(text), &value))
	var result huma.ValidateResult
	huma.Validate(f.server.huma.OpenAPI().Components.Schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer, value, &result)
	return each(result.Errors, error.Error)
}

// is checks the status, and that the body holds each text.
func (o outcome) is(status int, texts ...string) outcome {
	o.t.Helper()
	if o.status != status {
		o.t.Errorf("%s: got %d, want %d: %.300s", o.line, o.status, status, o.body)
	}
	for _, text := range texts {
		if !strings.Contains(o.body, text) {
			o.t.Errorf("%s: %.2000s lacks %s", o.line, o.body, text)
		}
	}
	return o
}

func (o outcome) lacks(text string) outcome {
	o.t.Helper()
	if strings.Contains(o.body, text) {
		o.t.Errorf("%s: %.2000s holds %s", o.line, o.body, text)
	}
	return o
}

// put stores a job and lets it start.
func (f *fixture) put(name, spec string) {
	f.t.Helper()
	if o := f.send("admin", "PUT /v1/jobs/"+name, spec); o.status >= 300 {
		f.t.Fatalf("PUT %s: %s", name, o.body)
	}
	f.pass(2 * time.Second)
}

func (f *fixture) tasks(query v1.TaskQuery) []v1.Task {
	f.t.Helper()
	return must(client.All(f.ctx, f.Tasks, query))(f.t)
}

func (f *fixture) end(task v1.Task, phase protocol.Phase) {
	f.pass(2*time.Second, &protocol.Update{Task: task.ID, Agent: task.Agent, Phase: phase, Message: "it ended", UUID: []byte(task.ID)})
}
