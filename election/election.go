// Package election chooses one leader among replicas, and replaces it quickly.
//
// The leader key has no lease. Its mod revision fences the leader's commits, so a
// takeover is always safe and can be eager:
//
//  1. Standbys listen to the leader's heartbeats.
//  2. A standby that stops hearing them writes a challenge key.
//  3. A live leader answers by deleting that key.
//  4. If the challenge outlasts a grace period, and the leader has committed nothing
//     meanwhile, the standby writes its own name in the leader key.
//
// A replica of a newer store format gives the older ones a head start; see olderHeadStart.
//
// Under the configured prefix:
//
//	election/leader      the leader, and the token of its term
//	election/challenge   the challenger's ID
//	replicas/ID          each live replica, under a lease
//	roster/ID            each replica that should be running
package election

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// Every timing is multiplied by the etcd client's time scale.
const (
	// PulseInterval is how often the leader's loop must call Term.Pulse.
	PulseInterval = 50 * time.Millisecond
	// StallLimit is how long the leader may wait for etcd before its heartbeats stop.
	StallLimit = 500 * time.Millisecond

	quietLimit = 300 * time.Millisecond
	longGrace  = 400 * time.Millisecond
	shortGrace = 100 * time.Millisecond
	// hangLimit is how long a leader whose loop is silent still answers challenges.
	hangLimit = 3 * time.Second

	callTimeout = 3 * time.Second
	retryPause  = 100 * time.Millisecond
)

// Replica describes one running process.
type Replica struct {
	ID string `json:"id"`
	// URL is where other replicas reach it.
	URL     string `json:"url"`
	PID     int    `json:"pid"`
	Version string `json:"version"`
	// Format is the newest store format that it reads.
	Format int `json:"format"`
	// Instance tells it from an earlier process with the same ID.
	Instance string `json:"instance"`
	// Key is the public half of the key with which this process signs its requests. Only the one in the registry counts.
	Key string `json:"key,omitempty"`
}

// Leader is the content of the leader key. The zero value means that there is none.
type Leader struct {
	Replica
	// Token is new for each term. It is one half of what a replica proves itself with: see Sign.
	Token  string `json:"token"`
	Origin Origin `json:"origin"`
}

// Origin tells how a term began.
type Origin struct {
	Cause Cause `json:"cause"`
	// Previous is the ID of the leader before, if there was one.
	Previous string `json:"previous,omitempty"`
	// Silence is how long the previous leader had not been heard, if that is known.
	Silence time.Duration `json:"silence,omitempty"`
}

// Cause is a way to become the leader.
type Cause string

// The causes.
const (
	Vacancy  Cause = "election"
	Handover Cause = "handover"
	Takeover Cause = "takeover"
)

// view is the election's keys as last seen.
type view struct {
	known      bool
	leader     Leader
	revision   int64 // of the leader key; 0 if it is absent
	challenged bool
	term       *Term // the last that this replica held
	eligible   bool
	changed    chan struct{} // closed when any of the above changes
}

// Election is one replica's part in the election. It is safe for concurrent use.
type Election struct {
	etcd                          *etcd.Client
	self                          Replica
	peers                         *http.Client
	log                           hclog.Logger
	root, leaderKey, challengeKey string
	commitKey, formatKey          string
	terms                         chan *Term
	proofs                        *proofs

	mu   sync.Mutex
	view view
}

// New prepares an election for self, whose Format, Instance and Key it fills in.
// peers makes the requests to other replicas, and must have no overall timeout.
func New(client *etcd.Client, self Replica, peers *http.Client, log hclog.Logger) *Election {
	self.Format, self.Instance = store.Format, uuid.NewString()
	proofs, key := newProofs()
	self.Key, proofs.reads.Keep = key, client.Scaled(rosterPause)
	root, stored := client.Key("election/"), store.New(client)
	return &Election{
		etcd: client, self: self, peers: peers, log: log, proofs: proofs,
		root: root, leaderKey: root + "leader", challengeKey: root + "challenge", commitKey: stored.SequenceKey(), formatKey: stored.FormatKey(),
		terms: make(chan *Term), view: view{changed: make(chan struct{})},
	}
}

// Run takes part until ctx ends, and then leaves the registry. It outlasts any outage of etcd.
func (e *Election) Run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { e.stayRegistered(ctx) })
	running.Go(func() { e.observe(ctx) })
	for ctx.Err() == nil {
		e.act(ctx)
	}
	running.Wait()
}

// Self describes this replica.
func (e *Election) Self() Replica { return e.self }

// Terms delivers each term that this replica wins or is handed.
func (e *Election) Terms() <-chan *Term { return e.terms }

// SetEligible says whether this replica could lead now. At first it could not.
func (e *Election) SetEligible(eligible bool) {
	if e.current().eligible != eligible {
		e.update(func(v *view) { v.eligible = eligible })
	}
}

// Leader returns the leader as last seen, and a channel that is closed when that may have changed.
func (e *Election) Leader() (Leader, <-chan struct{}) {
	v := e.current()
	return v.leader, v.changed
}

func (e *Election) current() view {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.view
}

// update changes the view, and begins or ends this replica's term to match.
func (e *Election) update(change func(*view)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	v := &e.view
	change(v)
	if v.term != nil && v.term.Token != v.leader.Token {
		v.term.End()
	}
	if v.leader.Instance == e.self.Instance && (v.term == nil || v.term.Token != v.leader.Token) {
		v.term = newTerm(e, v.leader, v.revision)
	}
	close(v.changed)
	v.changed = make(chan struct{})
}

// act plays the role that the view calls for, until it calls for another.
func (e *Election) act(ctx context.Context) {
	v := e.current()
	if v.term != nil && v.term.live() {
		v.term.defend(ctx)
		return
	}
	ctx, cancel := e.whileUnchanged(ctx, v)
	defer cancel()
	switch {
	case !v.known || !v.eligible:
		<-ctx.Done()
	case v.revision == 0 || v.leader.Instance == e.self.Instance:
		// Nobody leads: the key is absent, or names a term that this replica has ended.
		e.fillVacancy(ctx, v)
	default:
		(&standby{Election: e, leader: v.leader, revision: v.revision}).run(ctx)
	}
}

// whileUnchanged returns a context that ends when the leader or this replica's eligibility does.
func (e *Election) whileUnchanged(ctx context.Context, was view) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for v := was; v.known == was.known && v.eligible == was.eligible && v.revision == was.revision && v.leader == was.leader; v = e.current() {
			select {
			case <-v.changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}

// observe keeps the view equal to etcd.
func (e *Election) observe(ctx context.Context) {
	for ctx.Err() == nil {
		revision, err := e.readView(ctx)
		if err != nil {
			e.log.Debug("cannot read the election", "error", err)
			e.etcd.Pause(ctx, retryPause)
			continue
		}
		began := time.Now()
		err = e.etcd.Watch(ctx, e.root, revision+1, func(events []*mvccpb.Event) error {
			e.update(func(v *view) { e.applyEvents(v, events) })
			return nil
		})
		e.log.Debug("the election's watch ended", "error", err)
		if time.Since(began) < e.etcd.Scaled(retryPause) {
			e.etcd.Pause(ctx, retryPause)
		}
	}
}

func (e *Election) readView(ctx context.Context) (revision int64, err error) {
	ctx, cancel := e.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := e.etcd.Read(ctx, etcd.Get(e.leaderKey), etcd.Get(e.challengeKey))
	if err != nil {
		return 0, err
	}
	e.update(func(v *view) {
		v.known, v.challenged = true, etcd.First(resp, 1) != nil
		v.setLeader(etcd.First(resp, 0))
	})
	return resp.Header.Revision, nil
}

func (e *Election) applyEvents(v *view, events []*mvccpb.Event) {
	for _, event := range events {
		kv := event.Kv
		if event.Type == mvccpb.DELETE {
			kv = nil
		}
		switch string(event.Kv.Key) {
		case e.leaderKey:
			v.setLeader(kv)
		case e.challengeKey:
			v.challenged = kv != nil
		}
	}
}

func (v *view) setLeader(kv *mvccpb.KeyValue) {
	v.leader, v.revision = Leader{}, kv.GetModRevision()
	// An unreadable key names nobody who could answer, so a challenge replaces it.
	_ = json.Unmarshal(kv.GetValue(), &v.leader)
}

// leaderValue is the leader key's content for a new term of replica.
func leaderValue(replica Replica, origin Origin) []byte {
	return encode(Leader{replica, rand.Text(), origin})
}

func encode[T Replica | Leader](record T) []byte {
	value, _ := json.Marshal(record) // strings and numbers always encode
	return value
}
