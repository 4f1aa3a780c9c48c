package replica

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/internal/base/share"
	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// signOutsPrefix holds one key for each token's name. It is beside the store, because no decision of the core
	// depends on it: any replica writes it, and restoring a backup does not bring a session back.
	signOutsPrefix = "signouts/"
	// signOutsInterval is how old the copy may be that serves when etcd stops answering.
	signOutsInterval = 2 * time.Second
	signOutsPatience = 500 * time.Millisecond
)

// signOuts is this replica's copy of the keys under signOutsPrefix.
type signOuts struct {
	reads share.Values[time.Time] // when the read of a token's key began

	mu      sync.Mutex
	byToken map[string]storedSignOuts
	whole   bool // every key has been read once
}

type storedSignOuts struct {
	backend.SignOuts
	revision int64
}

// note adds what was read. Nothing is taken away, so neither a read that was overtaken nor an etcd that went back in time revives a session.
func (s *signOuts) note(token string, read storedSignOuts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.byToken[token]
	if known.revision == read.revision {
		return
	}
	known.revision, known.Floor = read.revision, max(known.Floor, read.Floor)
	for _, session := range read.Sessions {
		if !known.Has(session) {
			known.SignOuts = known.With(session, time.Now())
		}
	}
	s.byToken[token] = known
}

func (s *signOuts) known(token string) (ended backend.SignOuts, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byToken[token].SignOuts, s.whole
}

func decodeSignOuts(kv *mvccpb.KeyValue) (storedSignOuts, error) {
	stored := storedSignOuts{revision: kv.GetModRevision()}
	if kv == nil {
		return stored, nil
	}
	if err := json.Unmarshal(kv.Value, &stored.SignOuts); err != nil {
		return stored, fmt.Errorf("the key %s in etcd cannot be decoded; delete it: %w", kv.Key, err)
	}
	return stored, nil
}

func (r *Replica) readSignOuts(ctx context.Context, token string) (storedSignOuts, error) {
	resp, err := r.etcd.Read(ctx, etcd.Get(r.etcd.Key(signOutsPrefix+token)))
	if err != nil {
		return storedSignOuts{}, err
	}
	stored, err := decodeSignOuts(etcd.First(resp, 0))
	if err == nil {
		r.signOuts.note(token, stored)
	}
	return stored, err
}

// SignOuts returns the sessions of a token that were ended before the call. Without etcd it returns those that
// this replica last knew of: it can then show nothing newer either, and change nothing.
func (r *Replica) SignOuts(ctx context.Context, token string) (backend.SignOuts, error) {
	asked := time.Now()
	ctx, cancel := r.etcd.WithTimeout(ctx, signOutsPatience)
	defer cancel()
	var err error
	for began := (time.Time{}); err == nil && began.Before(asked); {
		began, err = r.signOuts.reads.Get(ctx, token, func() (time.Time, error) {
			began := time.Now()
			_, err := r.readSignOuts(ctx, token)
			return began, err
		})
	}
	ended, whole := r.signOuts.known(token)
	if err != nil && !whole {
		return ended, fmt.Errorf("%w: this replica has not read which sessions were signed out of: %w", backend.ErrUnavailable, err)
	}
	return ended, nil
}

// SignOut stores that a session has ended. It needs etcd, and no leader.
func (r *Replica) SignOut(ctx context.Context, token string, session backend.Session) error {
	key := r.etcd.Key(signOutsPrefix + token)
	return r.hold(ctx, readPatience, func(ctx context.Context) error {
		// The read that follows a write also puts it in this replica's copy.
		for {
			stored, err := r.readSignOuts(ctx, token)
			if err != nil || stored.Has(session) {
				return err
			}
			value, err := json.Marshal(stored.With(session, r.config.Now()))
			if err == nil {
				_, err = r.etcd.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{etcd.Unchanged(key, stored.revision)}, Success: []*pb.RequestOp{etcd.Put(key, value)}})
			}
			if err != nil {
				return err
			}
		}
	})
}

// followSignOuts keeps the copy ready for an outage of etcd.
func (r *Replica) followSignOuts(ctx context.Context) {
	for wait := time.Duration(0); r.etcd.Pause(ctx, wait); wait = signOutsInterval {
		if err := r.readAllSignOuts(ctx); err != nil {
			r.log.Debug("cannot read the sign-outs", "error", err)
		}
	}
}

func (r *Replica) readAllSignOuts(ctx context.Context) error {
	ctx, cancel := r.etcd.WithTimeout(ctx, readPatience)
	defer cancel()
	prefix := r.etcd.Key(signOutsPrefix)
	resp, err := r.etcd.Read(ctx, etcd.GetPrefix(prefix))
	if err != nil {
		return err
	}
	for _, kv := range etcd.Found(resp, 0) {
		stored, err := decodeSignOuts(kv)
		if err != nil {
			return err
		}
		r.signOuts.note(strings.TrimPrefix(string(kv.Key), prefix), stored)
	}
	r.signOuts.mu.Lock()
	defer r.signOuts.mu.Unlock()
	r.signOuts.whole = true
	return nil
}
