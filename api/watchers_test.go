package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// counted counts the reads of etcd.
type counted struct {
	*memory
	reads atomic.Int32
}

func (c *counted) Read(ctx context.Context) (*state.State, error) {
	c.reads.Add(1)
	return c.memory.Read(ctx)
}

// watched is a server without sockets, for a bubble.
type watched struct {
	*counted
	t       *testing.T
	handler http.Handler
}

func newWatched(t *testing.T) *watched {
	w := &watched{counted: &counted{memory: newMemory(t)}, t: t}
	w.handler = New(service.New(w.counted, service.Config{Tokens: must(auth.New("secret", ""))(t)}))
	t.Cleanup(func() { time.Sleep(time.Minute) }) // the watchers' goroutine ends within a heartbeat of the last
	return w
}

func (w *watched) put(name, spec string) {
	put := &scheduler.PutJob{Spec: must(job.ParseOne([]byte(spec), name))(w.t)}
	w.pass(2*time.Second, &scheduler.Command{ID: name + spec, Put: put})
}

// firstByte remembers where the bytes that it was first given lie.
type firstByte struct {
	*httptest.ResponseRecorder
	at *byte
}

func (r *firstByte) Write(p []byte) (int, error) {
	if r.at == nil && len(p) > 0 {
		r.at = &p[0]
	}
	return r.ResponseRecorder.Write(p)
}

func (w *watched) get(ctx context.Context, path string) (response *firstByte) {
	request, response := httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil), &firstByte{ResponseRecorder: httptest.NewRecorder()}
	request.Header.Set("Authorization", "Bearer secret")
	defer func() {
		if cause := recover(); cause != nil && ctx.Err() == nil { // a stream that is left aborts its handler
			panic(cause)
		}
	}()
	w.handler.ServeHTTP(response, request)
	return response
}

func TestAThousandWatchersShareOneReadASecondAndOneEncodedAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.put("web", web)
		tag := strings.Trim(w.get(t.Context(), "/v1/endpoints").Header().Get("ETag"), `"`)
		answers := make(chan *firstByte)
		for range 1000 {
			go func() { answers <- w.get(t.Context(), "/v1/endpoints?wait=5m&tag="+tag) }()
		}
		time.Sleep(time.Second)
		w.reads.Store(0)
		time.Sleep(time.Minute)
		if reads := w.reads.Load(); reads > 61 {
			t.Errorf("an idle minute took %d reads", reads)
		}
		w.put("other", strings.Replace(web, "instances: 2", "instances: 1", 1))
		distinct := map[*byte]bool{}
		for range 1000 {
			answer := <-answers
			same(t, strings.Count(answer.Body.String(), `"task"`), 3)
			distinct[answer.at] = true
		}
		same(t, len(distinct), 1)
	})
}

func TestAWatcherSleepsThroughOtherJobsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.put("web", web)
		const selected = "/v1/endpoints?jobs=absent,web,"
		tag := strings.Trim(w.get(t.Context(), selected).Header().Get("ETag"), `"`)
		ctx, cancel := context.WithTimeout(t.Context(), 950*time.Millisecond)
		defer cancel()
		var watching sync.WaitGroup
		watching.Go(func() { same(t, w.get(t.Context(), selected+"&wait=1s&tag="+tag).Code, http.StatusNotModified) })
		watching.Go(func() { same(t, strings.Count(w.get(ctx, "/v1/events?job=web&tail=1").Body.String(), "\n\n"), 1) })
		for i := range 5 {
			time.Sleep(100 * time.Millisecond)
			w.put(fmt.Sprint("other-", i), labelled(1, 1))
		}
		watching.Wait()
	})
}

func TestIdleEventStreamsShareOneReadASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		ctx, cancel := context.WithCancel(t.Context())
		var streams sync.WaitGroup
		for range 200 {
			streams.Go(func() {
				body := w.get(ctx, "/v1/events?type=job.create").Body.String()
				if beats := strings.Count(body, ":alive"); beats < 55 || strings.Count(body, `"job":"web"`) != 1 {
					t.Errorf("a stream has %d heartbeats, and ends with %q", beats, body[len(body)-200:])
				}
			})
		}
		time.Sleep(time.Second)
		w.reads.Store(0)
		time.Sleep(time.Minute)
		// Streams that have sent their heartbeats come back together, for one more look.
		if reads := w.reads.Load(); reads > 3*61 {
			t.Errorf("an idle minute took %d reads", reads)
		}
		w.put("web", web)
		time.Sleep(time.Second)
		cancel()
		streams.Wait()
	})
}

func TestAReplicaThatLoadsTheStoreAnewWakesItsWatchers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, other := newWatched(t), newWatched(t)
		w.put("web", web)
		other.put("batch", once) // so that the same random numbers give other IDs
		other.put("api", web)
		tag := strings.Trim(w.get(t.Context(), "/v1/endpoints").Header().Get("ETag"), `"`)
		// Both states have counted the same changes.
		same(t, other.stored.EndpointChanges(), w.stored.EndpointChanges())
		time.AfterFunc(time.Second, func() { w.with(func() { w.stored = other.stored }) })
		same(t, strings.Count(w.get(t.Context(), "/v1/endpoints?tag="+tag).Body.String(), `"job":"api"`), 2)
	})
}

func TestLabelsAreHeldOnceAndLeftOutOfWhatABalancerAsksFor(t *testing.T) {
	f := start(t)
	f.put("web", web)
	const routed = "GET /v1/endpoints?omit_labels=true&jobs=web,"
	before := f.send("read", routed, "").is(200, `"job":"web"`).lacks("labels")
	f.put("unrouted", labelled(40, 100))
	same(t, f.send("read", routed, "").body, before.body)
	f.send("team", routed, "").is(200, `"items":[]`)
	f.send("read", "GET /v1/endpoints?jobs=,", "").is(200, `"items":[]`)

	whole := must(f.Endpoints(f.ctx, ""))(t).Items
	same(t, []int{len(whole), len(whole[0].Labels), len(whole[39].Labels), len(whole[40].Labels)}, []int{42, 100, 100, 1})
	same(t, len(must(f.Targets(f.ctx, v1.TargetQuery{}))(t)[39].Labels), 105)
	v := must(f.caller("read").Read(f.ctx))(t)
	list := must(encodeEndpoints(v, must(v.SelectServices(v1.EndpointQuery{}))(t), v1.EndpointQuery{}, ""))(t)
	if list.length < 4_000_000 || list.memory > 120_000 {
		t.Errorf("%d bytes are held for an answer of %d", list.memory, list.length)
	}
}
