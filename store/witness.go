package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/store/etcd"
)

// witness is what etcd once said of its raft log. A snapshot holds the keys and their revisions but not that log,
// which a restore begins anew. So a witness that is kept among the keys tells a restored etcd from the one it came from.
type witness struct {
	Cluster uint64 `json:"cluster"`
	Term    uint64 `json:"term"`
	// Surplus is the raft index less the revision. No entry of the log makes more than one revision, so it never
	// falls, whoever else writes, and through restarts, new members, compaction and defragmentation. A restore takes
	// the whole index off it. It is nil if etcd does not tell Berth's user its index.
	Surplus *int64 `json:"surplus,omitempty"`
}

// contradiction says why a later reading cannot come from the same history, or is empty.
func (w witness) contradiction(now witness) string {
	switch {
	case now.Cluster != w.Cluster:
		return fmt.Sprintf("its cluster ID has changed from %x to %x", w.Cluster, now.Cluster)
	case now.Surplus != nil && w.Surplus != nil:
		if *now.Surplus < *w.Surplus {
			return "its raft index has gone back"
		}
	case now.Term < w.Term:
		// The last resort: a member that has just been sent raft's own snapshot tells an old term until its next entry.
		return fmt.Sprintf("its raft term has gone back from %d to %d", w.Term, now.Term)
	}
	return ""
}

// testimony is the stored witness beside etcd as it is now.
type testimony struct {
	stored   *witness // nil if there is none that can be read
	revision int64    // at which it was written
	// least and most bound the present, which is read in several calls while others write.
	least, most witness
}

var errLaggingMember = errors.New("the etcd member that gave its status is behind the others")

func (s *Store) hearWitness(ctx context.Context) (testimony, error) {
	ctx, cancel := s.etcd.WithTimeout(ctx, readTimeout)
	defer cancel()
	return etcd.Call(ctx, s.etcd, 0, func(ctx context.Context, conn *grpc.ClientConn) (t testimony, err error) {
		read := func() (*pb.RangeResponse, error) {
			return pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte(s.witnessKey)})
		}
		// After a linearizable read, this member has applied all that came before the witness.
		before, err := read()
		if err != nil {
			return t, err
		}
		if w := new(witness); len(before.Kvs) > 0 {
			if t.revision = before.Kvs[0].ModRevision; json.Unmarshal(before.Kvs[0].Value, w) == nil {
				t.stored = w
			}
		}
		status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied) {
			status = nil // see etcd.ErrStatusNeedsRoot
		} else if err != nil {
			return t, err
		} else if status.Header.Revision < t.revision {
			return t, errLaggingMember // a proxy chose another
		}
		after, err := read()
		if err != nil {
			return t, err
		}
		t.least = witness{Cluster: after.Header.ClusterId, Term: before.Header.RaftTerm}
		t.most = witness{Cluster: after.Header.ClusterId, Term: after.Header.RaftTerm}
		if status != nil {
			// A member notes its revision before its indexes, and commits an entry before it applies it.
			t.least.Surplus = new(int64(status.RaftAppliedIndex) - after.Header.Revision)
			t.most.Surplus = new(int64(status.RaftIndex) - status.Header.Revision)
		}
		return t, nil
	})
}

// restored says why etcd must have been restored from a snapshot, or is empty.
func (t testimony) restored() string {
	if t.stored == nil {
		return ""
	}
	return t.stored.contradiction(t.most)
}

// outdated reports whether a new witness would tell more.
func (t testimony) outdated() bool {
	return t.stored == nil || t.stored.Term < t.least.Term || t.stored.Surplus == nil && t.least.Surplus != nil
}

// replaceWitness stores the present one, unless another replica has just done so.
func (s *Store) replaceWitness(ctx context.Context, t testimony) error {
	value, err := json.Marshal(t.least)
	if err != nil {
		return err
	}
	ctx, cancel := s.etcd.WithTimeout(ctx, readTimeout)
	defer cancel()
	_, err = s.etcd.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{etcd.Unchanged(s.witnessKey, t.revision)},
		Success: []*pb.RequestOp{etcd.Put(s.witnessKey, value)},
	})
	return err
}
