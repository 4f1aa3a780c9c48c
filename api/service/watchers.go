package service

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// heartbeat is how often watchers are checked against etcd and the tokens, and an open stream shows that it is alive.
	heartbeat = time.Second
	// After a look, the next waits restFactor times as long as it cost, within these bounds.
	leastRest, mostRest = 25 * time.Millisecond, 500 * time.Millisecond
	restFactor          = 9
	// wakeCost stands for what a watcher does with its news.
	wakeCost = 50 * time.Microsecond
)

// watchers are the requests that wait for one kind of news. One goroutine looks at the state for all of them, for as
// long as there are any, so a watcher's own goroutine sleeps until it has news or its time is over.
//
// A watcher is answered only from a full read that began after it came. So a client that changes replicas never sees
// an older state than it has, and a replica that has lost etcd fails instead of looking idle.
type watchers struct {
	service *Service
	// mark gives a value that differs whenever there may be news.
	mark    func(*state.State) view.Edition
	arrived chan struct{}

	mu      sync.Mutex
	waiting map[*watcher]struct{}
	looking bool
}

type watcher struct {
	caller Caller
	until  time.Time
	// hasNews is called on the looking goroutine, once for each mark.
	hasNews func(*look) bool
	judged  view.Edition
	answer  chan sight // has room for the one answer
}

// look is a state, with what has been worked out from it for any watcher.
type look struct {
	state *state.State
	tags  view.EndpointTags
}

// sight is what a watcher is woken with.
type sight struct {
	state *state.State
	news  bool
	err   error
}

func newWatchers(s *Service, mark func(*state.State) view.Edition) *watchers {
	return &watchers{service: s, mark: mark, arrived: make(chan struct{}, 1), waiting: map[*watcher]struct{}{}}
}

// await returns the first state that has news, or the latest once the wait is over.
func (ws *watchers) await(ctx context.Context, c Caller, wait time.Duration, hasNews func(*look) bool) sight {
	c.pause()
	w := &watcher{caller: c, until: time.Now().Add(wait), hasNews: hasNews, answer: make(chan sight, 1)}
	ws.add(w)
	select {
	case seen := <-w.answer:
		if seen.err == nil {
			seen.err = c.recheck()
		}
		return seen
	case <-ctx.Done():
		ws.remove(w)
		return sight{err: ended(ctx.Err())}
	}
}

func ended(cause error) error {
	return failure.Unavailable.Errorf("the request ended or this replica is shutting down: %v", cause)
}

func (ws *watchers) add(w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.waiting[w] = struct{}{}
	if !ws.looking {
		ws.looking = true
		go ws.keepLooking()
	}
	select {
	case ws.arrived <- struct{}{}:
	default:
	}
}

func (ws *watchers) remove(w *watcher) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.waiting, w)
}

// present returns the watchers. If there are none, the caller must stop looking.
func (ws *watchers) present() []*watcher {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	select {
	case <-ws.arrived:
	default:
	}
	ws.looking = len(ws.waiting) > 0
	return slices.Collect(maps.Keys(ws.waiting))
}

func (ws *watchers) keepLooking() {
	var last look
	var rechecked time.Time
	for present := ws.present(); len(present) > 0; present = ws.present() {
		began := time.Now()
		stored, err := ws.service.read(context.Background())
		if err != nil {
			for _, w := range present {
				ws.wake(w, sight{err: err})
			}
			time.Sleep(leastRest)
			continue
		}
		if last.state == nil || !view.EditionOf(last.state).SameEndpoints(view.EditionOf(stored)) {
			last.tags = view.EndpointTags{}
		}
		last.state = stored
		recheck := began.Sub(rechecked) >= heartbeat
		if recheck {
			rechecked = began
		}
		cost, next := ws.judge(present, &last, began, recheck)
		time.Sleep(min(max(restFactor*cost, leastRest), mostRest))
		ws.awaitCause(ws.mark(stored), next)
	}
}

// judge wakes the watchers that a look concerns. It returns what that cost, and when to look again at the latest.
func (ws *watchers) judge(present []*watcher, l *look, began time.Time, recheck bool) (cost time.Duration, next time.Time) {
	start, mark, next := time.Now(), ws.mark(l.state), began.Add(heartbeat)
	for _, w := range present {
		news := w.judged != mark && w.hasNews(l)
		if w.judged = mark; news {
			cost += wakeCost
		}
		if news || !began.Before(w.until) || recheck && w.caller.recheck() != nil {
			ws.wake(w, sight{state: l.state, news: news})
		} else if w.until.Before(next) {
			next = w.until
		}
	}
	return cost + time.Since(start), next
}

func (ws *watchers) wake(w *watcher, with sight) {
	ws.remove(w)
	w.answer <- with
}

// awaitCause returns when the mark has moved, when a watcher has come, or at the time.
func (ws *watchers) awaitCause(seen view.Edition, until time.Time) {
	timeout := time.NewTimer(time.Until(until))
	defer timeout.Stop()
	for {
		latest, changed := ws.service.backend.Watch()
		if ws.mark(latest) != seen {
			return
		}
		select {
		case <-changed:
		case <-ws.arrived:
			return
		case <-timeout.C:
			return
		}
	}
}
