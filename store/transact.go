package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	retryPause = 25 * time.Millisecond
	// writeTimePerByte keeps a large transaction from being repeated just for being large.
	writeTimePerByte = 500 * time.Nanosecond
)

// Transact makes one attempt at txn on the real cluster. It implements Transactor.
func (s *Store) Transact(ctx context.Context, txn Txn) (Outcome, error) {
	outcome, err := s.attempt(ctx, txn, etcd.Unchanged(txn.Fence.Key, txn.Fence.Revision))
	if err != nil && !errors.Is(err, ErrNoSpace) {
		s.etcd.Pause(ctx, retryPause)
	}
	return outcome, err
}

// attempt sends txn with guards in place of its fence.
func (s *Store) attempt(ctx context.Context, txn Txn, guards ...*pb.Compare) (Outcome, error) {
	req := &pb.TxnRequest{
		Compare: append(guards, s.sequenceIs(txn.Prev)),
		Success: s.writes(txn),
		// This read also makes a transaction without writes linearizable.
		Failure: []*pb.RequestOp{etcd.Get(s.sequenceKey)},
	}
	resp, err := s.etcd.SlowTxn(ctx, req, time.Duration(sizeOf(txn.Changes))*writeTimePerByte)
	switch {
	case errors.Is(err, rpctypes.ErrNoSpace):
		return Outcome{}, fmt.Errorf("%w: %w", ErrNoSpace, err)
	case err != nil:
		return Outcome{}, err
	case resp.Succeeded:
		return Outcome{Applied: true, Stored: Position{txn.Next, resp.Header.Revision}}, nil
	}
	// A sequence that cannot be parsed is not txn.Next, which is all that matters here.
	stored, _ := parseSequence(etcd.First(resp, 0).GetValue())
	return Outcome{Stored: Position{stored, resp.Header.Revision}}, nil
}

func (s *Store) sequenceIs(want Sequence) *pb.Compare {
	if want == (Sequence{}) {
		return etcd.Unchanged(s.sequenceKey, 0)
	}
	return etcd.Holds(s.sequenceKey, want.encode())
}

func (s *Store) writes(txn Txn) []*pb.RequestOp {
	if txn.Next == txn.Prev {
		return nil
	}
	changes := make([]*pb.RequestOp, len(txn.Changes))
	for i, change := range txn.Changes {
		if change.Value == nil {
			changes[i] = etcd.Delete(s.data + change.Key)
		} else {
			changes[i] = etcd.Put(s.data+change.Key, change.Value)
		}
	}
	ops := []*pb.RequestOp{etcd.Put(s.sequenceKey, txn.Next.encode())}
	if txn.RaiseFormat || txn.Prev.Number == 0 {
		ops = append(ops, s.putFormat(Format))
	}
	if len(changes) <= nestedOps {
		return append(ops, changes...)
	}
	for chunk := range slices.Chunk(changes, nestedOps) {
		ops = append(ops, etcd.Nested(chunk))
	}
	return ops
}

func (s *Store) putFormat(format int) *pb.RequestOp {
	return etcd.Put(s.formatKey, []byte(strconv.Itoa(format)))
}
