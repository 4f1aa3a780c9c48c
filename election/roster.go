package election

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// A registration ends with its process, so the roster is what shows that a replica is missing. No election reads it.
//
// An entry stays until an operator forgets it, with two exceptions for replicas whose IDs change, as a container's may:
// a new ID takes the place of one that is down, and a replica that is stopped while enough others run leaves no gap.
const (
	rosterPrefix   = "roster/"
	enoughReplicas = 3
	probeTimeout   = time.Second
)

// The errors of Forget.
var (
	ErrNotOnRoster = errors.New("no replica has that ID")
	ErrRegistered  = errors.New("it has been running within the last ten seconds")
)

func (e *Election) rosterKey(id string) string { return e.etcd.Key(rosterPrefix + id) }

// Roster lists the registered replicas, and those that should be and are not. One that was killed stays registered for some seconds.
func (e *Election) Roster(ctx context.Context) (registered, down []Replica, err error) {
	ctx, cancel := e.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := e.etcd.Read(ctx, etcd.GetPrefix(e.etcd.Key(store.ReplicasPrefix)), etcd.GetPrefix(e.rosterKey("")))
	if err != nil {
		return nil, nil, err
	}
	registered = e.decodeReplicas(etcd.Found(resp, 0))
	e.proofs.learn(registered)
	return registered, slices.DeleteFunc(e.decodeReplicas(etcd.Found(resp, 1)), func(entry Replica) bool {
		return slices.ContainsFunc(registered, func(r Replica) bool { return r.ID == entry.ID })
	}), nil
}

// takeVacantPlace removes one replica that is down from the roster. That may have been killed a moment ago, and so still be
// registered. If it is in fact alive, its next renewal puts it back. After an error it stays listed, which hides nothing.
func (e *Election) takeVacantPlace(ctx context.Context) {
	registered, down, _ := e.Roster(ctx)
	for i, r := range append(down, registered...) {
		if i >= len(down) && (r.ID == e.self.ID || e.answers(ctx, r)) {
			continue
		}
		// Another newcomer may have taken this place first.
		call, cancel := e.etcd.WithTimeout(ctx, callTimeout)
		resp, err := e.etcd.Txn(call, &pb.TxnRequest{
			Compare: []*pb.Compare{etcd.Holds(e.rosterKey(r.ID), encode(r))}, Success: []*pb.RequestOp{etcd.Delete(e.rosterKey(r.ID))},
		})
		if cancel(); err != nil || resp.Succeeded {
			return
		}
	}
}

func (e *Election) answers(ctx context.Context, r Replica) bool {
	ctx, cancel := e.etcd.WithTimeout(ctx, probeTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodHead, r.URL+"/healthz", nil)
	if err != nil {
		return false
	}
	resp, err := e.peers.Do(req)
	return err == nil && resp.Body.Close() == nil
}

// Forget takes a replica that is down off the roster.
func (e *Election) Forget(ctx context.Context, id string) error {
	resp, err := e.etcd.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{etcd.Unchanged(e.etcd.Key(store.ReplicasPrefix+id), 0)},
		Success: []*pb.RequestOp{etcd.Get(e.rosterKey(id)), etcd.Delete(e.rosterKey(id))},
	})
	switch {
	case err != nil:
		return err
	case !resp.Succeeded:
		return ErrRegistered
	case etcd.First(resp, 0) == nil:
		return ErrNotOnRoster
	}
	return nil
}
