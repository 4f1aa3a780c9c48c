package client

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// replica is a scripted server that remembers its requests.
type replica struct {
	*httptest.Server
	mu   sync.Mutex
	seen []*http.Request
}

func serve(t *testing.T, handler http.HandlerFunc) *replica {
	r := &replica{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		r.mu.Lock()
		r.seen = append(r.seen, req)
		r.mu.Unlock()
		handler(w, req)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *replica) requests() []*http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

func frozen(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
func dying(http.ResponseWriter, *http.Request)      { panic(http.ErrAbortHandler) }

func says(status int, body any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if problem, ok := body.(*v1.Problem); ok {
			w.Header().Set("Content-Type", problem.ContentType(""))
		}
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
}

func refuses(status int, detail string) http.HandlerFunc {
	return says(status, v1.Problemf(status, "%s", detail))
}

func connect(t *testing.T, replicas ...*replica) *Client {
	var config Config
	for _, r := range replicas {
		config.Addrs = append(config.Addrs, r.URL)
	}
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAWriteGetsPastAFaultyReplicaUnderOneKey(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"frozen": frozen, "dying": dying, "unavailable": refuses(503, "no leader"), "behind a proxy": says(502, "bad gateway"),
		"frozen in mid-answer": func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, `{"chan`)
			w.(http.Flusher).Flush()
			frozen(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bad, good := serve(t, fault), serve(t, says(200, v1.Result{Changed: true}))
			c := connect(t, bad, good)
			if result, err := c.Pause(t.Context(), v1.Note{}); err != nil || !result.Changed {
				t.Fatalf("got %+v, %v", result, err)
			}
			key := good.requests()[0].Header.Get(v1.IdempotencyHeader)
			for _, r := range bad.requests() {
				if got := r.Header.Get(v1.IdempotencyHeader); got != key || key == "" {
					t.Errorf("the keys are %q and %q", got, key)
				}
			}
			if first, _ := c.replicas.start(); first != 1 {
				t.Error("the next request would go to the faulty replica first")
			}
		})
	}
}

func TestARequestOutlastsATimeInWhichEveryReplicaIsUnavailable(t *testing.T) {
	var only *replica
	only = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if len(only.requests()) < 4 {
			refuses(503, "no leader")(w, r)
		} else {
			says(200, v1.Job{Name: "web"})(w, r)
		}
	})
	if got, err := connect(t, only).Job(t.Context(), "web"); err != nil || got.Name != "web" {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestTheClientMovesToTheLeaderUnlessThatOneJustFailedIt(t *testing.T) {
	r := newReplicas([]string{"http://a", "http://b", "http://c"})
	for _, step := range []struct {
		do   func()
		want int
	}{
		{func() { r.answered(0, "http://c/") }, 2},
		{func() { r.answered(2, v1.LeaderIsSelf) }, 2},
		{func() { r.answered(1, "http://elsewhere") }, 1},
		{func() { r.failed(2); r.answered(0, "http://c") }, 0},
	} {
		step.do()
		if first, _ := r.start(); first != step.want {
			t.Errorf("it starts with %d, want %d", first, step.want)
		}
	}
}

func TestARefusalIsFinalAndCarriesItsDetail(t *testing.T) {
	for _, status := range []int{404, 502} {
		_, err := connect(t, serve(t, refuses(status, "the cause"))).Job(t.Context(), "web")
		if !HasStatus(err, status) || err.Error() != "the cause" {
			t.Errorf("%d: got %v", status, err)
		}
	}
}

func TestGivingUpNamesEachReplicaAndItsFault(t *testing.T) {
	gone, silent := serve(t, dying), serve(t, frozen)
	gone.Close()
	_, err := connect(t, gone).Status(t.Context())
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), gone.URL+": dial") {
		t.Errorf("got %v", err)
	}
	c := connect(t, silent)
	c.patience = 50 * time.Millisecond
	if _, err = c.Status(t.Context()); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), silent.URL+": no answer") {
		t.Errorf("got %v", err)
	}
}

func TestANameStaysOneSegmentOfThePath(t *testing.T) {
	for name, want := range map[string]string{"a/b?c": "a%2Fb%3Fc", "..": "%20..", "": "%20"} {
		if got := route("jobs", name); got != "/v1/jobs/"+want {
			t.Errorf("%q gives %s", name, got)
		}
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	addrs := []string{"http://127.0.0.1:7070"}
	for want, config := range map[string]Config{
		"no replica's address": {Addrs: []string{" "}},
		"is not a URL":         {Addrs: []string{"localhost:7070"}},
		"line break":           {Addrs: addrs, Token: "a\nb"},
		"no PEM certificate":   {Addrs: addrs, CAFile: os.DevNull},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyTheCAFileMakesAPrivateCertificateTrusted(t *testing.T) {
	server := httptest.NewTLSServer(says(200, v1.Status{Leader: "a"}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for ca, trusted := range map[string]bool{"": false, file: true} {
		c, err := New(Config{Addrs: []string{server.URL}, CAFile: ca})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Status(t.Context()); (err == nil) != trusted || err != nil && !strings.Contains(err.Error(), "certificate") {
			t.Errorf("with %q: %v", ca, err)
		}
		c.Close()
	}
}

func TestACrashIsSentOnceEvenThoughItBreaksTheConnection(t *testing.T) {
	var mu sync.Mutex
	crashes := 0
	handler := func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodPost {
			crashes++
			dying(w, r)
		}
		says(200, v1.Status{Leader: fmt.Sprint("leader-", crashes)})(w, r)
	}
	got, err := connect(t, serve(t, handler), serve(t, handler)).Crash(t.Context())
	if err != nil || got != (v1.Handover{Previous: "leader-0", Leader: "leader-1"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func cutOff(text string, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(v1.LogOffsetHeader, "100")
		fmt.Fprint(w, text)
		w.(http.Flusher).Flush()
		then(w, r)
	}
}

// afterThe keeps a second replica from winning a race with the first, which a slow machine would allow.
func afterThe(cursor string, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != cursor {
			frozen(w, r)
			return
		}
		handler(w, r)
	}
}

func TestEventsResumeOnAnotherReplicaAfterTheLastWholeOne(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{"dying": dying, "frozen": frozen} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := serve(t, afterThe("", cutOff("id: 1\ndata: {\"seq\":1}\n\nid: 4\n\n:alive\n\nid: 5\ndata: {\"seq\":5}\n", fault)))
			second := serve(t, afterThe("after=4", cutOff("id: 5\ndata: {\"seq\":5}\n\nid: 6\ndata: {\"seq\":6}\n\n", frozen)))
			var got []uint64
			err := connect(t, first, second).FollowEvents(t.Context(), v1.EventQuery{}, func(e v1.Event) error {
				if got = append(got, e.Seq); e.Seq == 6 {
					return io.EOF
				}
				return nil
			})
			if !errors.Is(err, io.EOF) || !slices.Equal(got, []uint64{1, 5, 6}) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestALogResumesOnAnotherReplicaAtTheNextByte(t *testing.T) {
	first := serve(t, afterThe("tail=5", cutOff("one\ntw", dying)))
	second := serve(t, afterThe("offset=106", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "o\n") }))
	var got bytes.Buffer
	if err := connect(t, first, second).Logs(t.Context(), "task", v1.LogQuery{Tail: 5}, &got); err != nil || got.String() != "one\ntwo\n" {
		t.Errorf("got %q, %v", got.String(), err)
	}
}

func TestABackupThatBreaksOffIsAnError(t *testing.T) {
	if err := connect(t, serve(t, cutOff("half", dying))).Backup(t.Context(), io.Discard); err == nil {
		t.Error("half a backup passed for a whole")
	}
}

func TestAWatchOfEndpointsLeavesAReplicaThatFreezes(t *testing.T) {
	first := serve(t, afterThe("", says(200, v1.Endpoints{Tag: "a"})))
	second := serve(t, afterThe("tag=a&wait=1s", says(200, v1.Endpoints{Tag: "b"})))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var tags []string
	err := connect(t, first, second).WatchEndpoints(ctx, "", func(list v1.Endpoints) error {
		if tags = append(tags, list.Tag); list.Tag == "b" {
			cancel()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || !slices.Equal(tags, []string{"a", "b"}) {
		t.Errorf("got %v, %v", tags, err)
	}
}

func tooMany(seconds string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", seconds)
		refuses(429, "past the limit")(w, r)
	}
}

func TestARequestPastALimitWaitsAndReturnsToTheSameReplicaUnderOneKey(t *testing.T) {
	t.Parallel()
	var limited *replica
	limited = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if len(limited.requests()) == 1 {
			tooMany("1")(w, r)
		} else {
			says(200, v1.Result{Changed: true})(w, r)
		}
	})
	start := time.Now()
	if result, err := connect(t, limited, serve(t, frozen)).Pause(t.Context(), v1.Note{}); err != nil || !result.Changed || time.Since(start) < time.Second {
		t.Fatalf("got %+v, %v after %v", result, err, time.Since(start))
	}
	if seen := limited.requests(); len(seen) != 2 || seen[0].Header.Get(v1.IdempotencyHeader) != seen[1].Header.Get(v1.IdempotencyHeader) {
		t.Errorf("the requests were %v", seen)
	}
}

func TestALimitOnASecondCopyDoesNotEndTheFirst(t *testing.T) {
	t.Parallel()
	refused := make(chan struct{}, 100)
	slow := serve(t, func(w http.ResponseWriter, r *http.Request) {
		<-refused
		<-refused
		says(200, v1.Result{Changed: true})(w, r)
	})
	limited := serve(t, func(w http.ResponseWriter, r *http.Request) { tooMany("1")(w, r); refused <- struct{}{} })
	if result, err := connect(t, slow, limited).Pause(t.Context(), v1.Note{}); err != nil || !result.Changed || len(slow.requests()) != 1 {
		t.Errorf("got %+v, %v from %d requests", result, err, len(slow.requests()))
	}
}

func TestAWaitBeyondTheClientsPatienceIsAnErrorAtOnce(t *testing.T) {
	t.Parallel()
	if _, err := connect(t, serve(t, tooMany("3600"))).Status(t.Context()); !HasStatus(err, http.StatusTooManyRequests) {
		t.Errorf("got %v", err)
	}
}
