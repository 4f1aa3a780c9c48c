package drill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/state"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	leaderKey   = etcd.DefaultPrefix + "election/leader"
	sequenceKey = etcd.DefaultPrefix + "store/sequence"
	dataPrefix  = etcd.DefaultPrefix + "store/data/"
	etcdTimeout = 2 * time.Second
)

// history follows etcd itself, past every replica and link: who led when, and when each decision was stored.
type history struct {
	etcd   *clientv3.Client
	prefix string
	// unfollow returns once the watch has ended.
	unfollow func()

	mu       sync.Mutex
	revision int64
	// lost is added to etcd's revisions, so that they go on rising after a restore.
	lost      int64
	terms     []term
	decisions map[decision]int64
	broken    error
}

type decision struct {
	kind messageKind
	task string
}

// followHistory watches the keys under prefix from etcd's first revision, until the client is closed.
func followHistory(urls []string, prefix string) (*history, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: urls, Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	h := &history{etcd: client, prefix: prefix, decisions: map[decision]int64{}}
	h.follow(1)
	return h, nil
}

func (h *history) follow(next int64) {
	ctx, cancel := context.WithCancel(h.etcd.Ctx())
	var watching sync.WaitGroup
	h.unfollow = func() { cancel(); watching.Wait() }
	watching.Go(func() {
		// A member that stops ends the watch.
		for ; ctx.Err() == nil; time.Sleep(pollInterval) {
			for response := range h.etcd.Watch(ctx, h.prefix, clientv3.WithPrefix(), clientv3.WithRev(next)) {
				next = h.record(response) + 1
			}
		}
	})
}

// rewind follows etcd through a restore that keeps the revisions up to kept, and returns the last one before it.
// Nobody else may use the history meanwhile.
func (h *history) rewind(ctx context.Context, kept int64, restore func() error) (last int64, err error) {
	if err := h.annotate(ctx, nil); err != nil {
		return 0, err
	}
	h.unfollow()
	// No store is left that could hold the end of a task whose launch is lost, and Mesos still wants it acknowledged.
	for d, revision := range h.decisions {
		if end := (decision{ackEnd, d.task}); d.kind == launch && revision > kept && h.decisions[end] == 0 {
			h.decisions[end] = revision
		}
	}
	next := kept - h.lost + 1
	last, h.lost = h.revision, h.lost+h.revision-kept
	if err = restore(); err == nil {
		h.follow(next)
	}
	return last, err
}

func (h *history) record(response clientv3.WatchResponse) (revision int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if response.CompactRevision != 0 {
		h.broken = response.Err()
	}
	for _, event := range response.Events {
		h.revision = event.Kv.ModRevision + h.lost
		key := string(event.Kv.Key)
		if task, ok := strings.CutPrefix(key, dataPrefix+"task/"); ok {
			h.recordTask(task, event.Kv.Value)
		} else if key == leaderKey {
			h.recordTerm(event.Kv.Value)
		}
	}
	return h.revision - h.lost
}

func (h *history) recordTerm(value []byte) {
	if n := len(h.terms); n > 0 && h.terms[n-1].until == 0 {
		h.terms[n-1].until = h.revision
	}
	if leader := (election.Leader{}); json.Unmarshal(value, &leader) == nil && leader.ID != "" {
		h.terms = append(h.terms, term{leader: leader.ID, seen: time.Now(), cause: string(leader.Origin.Cause)})
	}
}

// recordTask notes the calls that a task's record allows. A deleted record counts as ended.
func (h *history) recordTask(task string, value []byte) {
	stored, scratch := state.Killed, state.New()
	if len(value) > 0 {
		if err := scratch.Load(state.Entry{Key: "task/" + task, Value: value}); err != nil {
			h.broken = err
			return
		}
		stored = scratch.Task(parse(task)).State
	}
	allow := func(kind messageKind, allowed bool) {
		if d := (decision{kind, task}); allowed && h.decisions[d] == 0 {
			h.decisions[d] = h.revision
		}
	}
	allow(launch, stored == state.Launching)
	allow(kill, stored == state.Killing || stored.Ended())
	allow(ackEnd, stored.Ended())
}

// lastCommit returns the revision of the latest commit, from a linearizable read.
func (h *history) lastCommit(ctx context.Context) (revision int64, err error) {
	err = await(ctx, "etcd answers", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
		defer cancel()
		response, err := h.etcd.Get(ctx, sequenceKey)
		if err != nil {
			return err
		}
		for _, kv := range response.Kvs {
			revision = kv.ModRevision + h.lost
		}
		return nil
	})
	return revision, err
}

// annotate catches up with etcd, and gives each call the revision of its decision.
func (h *history) annotate(ctx context.Context, traffic []message) error {
	revision, err := h.lastCommit(ctx)
	if err != nil {
		return err
	}
	return await(ctx, "etcd's history is read", func(context.Context) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.broken != nil || h.revision < revision {
			return errors.Join(h.broken, fmt.Errorf("it is at revision %d of %d", h.revision, revision))
		}
		for i, m := range traffic {
			traffic[i].committed = h.decisions[decision{m.kind, m.task}]
		}
		return nil
	})
}

func (h *history) allTerms() []term {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.terms)
}

// awaitSuccessor returns once etcd names another leader.
func (h *history) awaitSuccessor(ctx context.Context, deposed string) error {
	return awaitEvery(ctx, time.Millisecond, "another replica leads", func(context.Context) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		if n := len(h.terms); n == 0 || h.terms[n-1].leader == deposed {
			return errors.New(deposed + " still does")
		}
		return nil
	})
}
