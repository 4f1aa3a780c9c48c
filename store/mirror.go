package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/berth-scheduler/berth/store/etcd"
)

const mirrorRetryPause = 100 * time.Millisecond

// Sink holds a mirror's copy of the store. Its methods are called one at a time.
type Sink interface {
	// Reset starts a new, empty copy. Every key follows, in key order.
	Reset()
	// Apply changes the copy. It may keep the changes.
	Apply([]Change)
	// Publish says that the copy now equals the store at this position.
	Publish(Position)
	// Trouble reports why the mirror cannot follow the store, or nil once it does again.
	Trouble(error)
}

// Mirror keeps sink equal to the store until ctx ends or the store has a newer format.
// If sink already holds a position, from names it, and only later commits are read.
// Changes that were applied but not published when it returns must be discarded.
//
// If etcd no longer has the history that led to the sink's position, or was restored
// from a snapshot, Mirror writes RestoredKey, which also stops the current writer, and then loads again.
func (s *Store) Mirror(ctx context.Context, from Position, sink Sink) error {
	m := &mirror{Store: s, sink: sink, at: from, mustLoad: from.Revision == 0}
	for {
		began := time.Now()
		watched, err := m.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, ErrNewerFormat):
			return err
		case errors.Is(err, errGap), errors.Is(err, rpctypes.ErrCompacted):
			m.mustLoad = true
		case watched && time.Since(began) > s.etcd.Scaled(mirrorRetryPause):
			// One member has gone, which is no trouble unless the others have too.
		default:
			sink.Trouble(err)
			s.etcd.Pause(ctx, mirrorRetryPause)
		}
	}
}

var errGap = errors.New("a change did not follow the last commit")

type mirror struct {
	*Store
	sink     Sink
	at       Position // last published
	mustLoad bool
	// rolledBack is kept until the marker is stored, because the evidence can be compacted away.
	rolledBack bool
}

// follow catches up and then watches, until something goes wrong.
func (m *mirror) follow(ctx context.Context) (watched bool, err error) {
	latest, err := m.reconnect(ctx)
	if errors.Is(err, ErrRestoring) {
		// The restore leaves its own marker, and owes nothing to the old history.
		m.at, m.mustLoad, m.rolledBack = Position{}, true, false
	}
	if err != nil {
		return false, err
	}
	if m.mustLoad {
		if err := m.load(ctx, latest); err != nil {
			return false, err
		}
	} else if latest.Sequence == m.at.Sequence {
		m.at = latest // a recent revision cannot have been compacted
	}
	m.sink.Trouble(nil)
	return true, m.etcd.Watch(ctx, m.root, m.at.Revision+1, m.deliver)
}

// reconnect returns the store's position, having marked the store if it went back in time.
func (m *mirror) reconnect(ctx context.Context) (Position, error) {
	latest, err := m.readPosition(ctx, 0)
	if err != nil {
		return latest, err
	}
	if !m.rolledBack {
		if m.rolledBack, err = m.lostHistory(ctx, latest); err != nil {
			return latest, err
		}
	}
	heard, err := m.hearWitness(ctx)
	if err != nil {
		return latest, err
	}
	restored := heard.restored()
	switch {
	case m.rolledBack:
		latest, err = m.mark(ctx, latest, fmt.Sprintf("etcd went back in time: it no longer has commit %d", m.at.Number))
	case restored != "" && latest.Number > 0:
		// A replica that is slow to mark must not pause a cluster that has been resumed meanwhile.
		latest, err = m.mark(ctx, latest, "etcd was restored from a snapshot: "+restored, etcd.Unchanged(m.witnessKey, heard.revision))
	}
	if err != nil || restored == "" && !heard.outdated() {
		return latest, err
	}
	// The witness goes only after the marker is stored. A full etcd must still be read, so the next start may do this.
	if err = m.replaceWitness(ctx, heard); restored == "" && errors.Is(err, rpctypes.ErrNoSpace) {
		err = nil
	}
	return latest, err
}

// lostHistory reports whether the commit that the sink holds is provably not in the store's past.
func (m *mirror) lostHistory(ctx context.Context, latest Position) (bool, error) {
	if m.at.Number == 0 || latest.Sequence == m.at.Sequence {
		return false, nil
	}
	if latest.Number <= m.at.Number || latest.Revision <= m.at.Revision {
		return true, nil
	}
	then, err := m.readPosition(ctx, m.at.Revision)
	if errors.Is(err, rpctypes.ErrCompacted) {
		m.mustLoad = true
		return false, nil
	}
	return err == nil && then.Sequence != m.at.Sequence, err
}

// mark commits RestoredKey without a fence, and has the store loaded again. Any writer's next commit then fails.
func (m *mirror) mark(ctx context.Context, latest Position, why string, guards ...*pb.Compare) (Position, error) {
	ctx, cancel := m.etcd.WithTimeout(ctx, readTimeout)
	defer cancel()
	// Numbers go on from the lost history's, so that none is ever seen to decrease.
	next := Sequence{max(latest.Number, m.at.Number) + 1, uuid.NewString()}
	txn := Txn{Prev: latest.Sequence, Next: next, Changes: []Change{{RestoredKey, []byte(why)}}}
	outcome, err := m.attempt(ctx, txn, guards...)
	if err != nil {
		return latest, err
	} else if !txn.CommittedBy(outcome) {
		return latest, errGap // somebody else has written, so the evidence is read again at once
	}
	m.at, m.mustLoad, m.rolledBack = Position{}, true, false
	return outcome.Stored, nil
}

func (m *mirror) load(ctx context.Context, at Position) error {
	m.sink.Reset()
	err := m.scan(ctx, at.Revision, func(changes []Change) error {
		m.sink.Apply(changes)
		return nil
	})
	if err == nil {
		m.at, m.mustLoad = at, false
		m.sink.Publish(at)
	}
	return err
}

// deliver applies each commit among the events, and publishes the last that was in order.
func (m *mirror) deliver(events []*mvccpb.Event) (err error) {
	before := m.at
	for len(events) > 0 && err == nil {
		n := 1
		for n < len(events) && events[n].Kv.ModRevision == events[0].Kv.ModRevision {
			n++
		}
		err, events = m.applyCommit(events[:n]), events[n:]
	}
	if m.at != before {
		m.sink.Publish(m.at)
	}
	return err
}

func (m *mirror) applyCommit(events []*mvccpb.Event) (err error) {
	var sequence Sequence
	changes := make([]Change, 0, len(events))
	data := []byte(m.data)
	for _, event := range events {
		kv := event.Kv
		switch isData := bytes.HasPrefix(kv.Key, data); {
		case isData && event.Type == mvccpb.DELETE:
			changes = append(changes, Change{Key: string(kv.Key[len(data):])})
		case isData:
			changes = append(changes, m.written(kv))
		case string(kv.Key) == m.sequenceKey:
			sequence, err = parseSequence(kv.Value)
		case string(kv.Key) == m.formatKey:
			_, err = ParseFormat(kv.Value)
		}
		if err != nil {
			m.mustLoad = true
			return err
		}
	}
	if sequence.Number != m.at.Number+1 {
		return errGap
	}
	m.sink.Apply(changes)
	m.at = Position{sequence, events[0].Kv.ModRevision}
	return nil
}
