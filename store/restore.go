package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/store/etcd"
)

var (
	// ErrNotEmpty means that a restore would replace data, and was not told to.
	ErrNotEmpty = errors.New("the store is not empty")
	// ErrReplicasLive means that a restore was refused because replicas use the store.
	ErrReplicasLive = errors.New("replicas are running")
)

// Restore verifies a backup and then makes it the store's content, with RestoredKey added.
// It needs every replica to be stopped, and the store to be empty unless replace is set.
//
// Nobody can read or write the store between its first write and its last. If it is
// interrupted there, the store stays closed until a restore completes.
func (s *Store) Restore(ctx context.Context, backup io.ReadSeeker, replace bool) (BackupInfo, error) {
	info, err := VerifyBackup(backup)
	if err != nil {
		return info, err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return info, fmt.Errorf("a backup is read twice, so it must be a regular file: %w", err)
	}
	r := &restore{Store: s}
	if err := r.begin(ctx, info, replace); err != nil {
		return info, err
	}
	if _, err := readBackup(backup, func(change Change) error { return r.add(ctx, change) }); err != nil {
		return info, err
	}
	why := fmt.Appendf(nil, "the store was restored from a backup taken at %s", info.Taken.Format(time.RFC3339))
	if err := r.flush(ctx, restoringID); err != nil {
		return info, err
	}
	r.pending = []Change{{RestoredKey, why}}
	return info, r.flush(ctx, "")
}

type restore struct {
	*Store
	at      Sequence
	pending []Change
	bytes   int
}

// begin closes and empties the store in one transaction.
func (r *restore) begin(ctx context.Context, info BackupInfo, replace bool) error {
	latest, err := r.readPosition(ctx, 0)
	if err != nil && !errors.Is(err, ErrRestoring) {
		return err
	}
	if err == nil && latest.Number != 0 && !replace {
		return fmt.Errorf("%w: the etcd prefix %s holds %d commits", ErrNotEmpty, r.etcd.Key(""), latest.Number)
	}
	ctx, cancel := r.etcd.WithTimeout(ctx, pageTimeout)
	defer cancel()
	replicas := r.etcd.Key(ReplicasPrefix)
	r.at = Sequence{max(latest.Number, info.Commit) + 1, restoringID + uuid.NewString()}
	resp, err := r.etcd.SlowTxn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{r.sequenceIs(latest.Sequence), etcd.NoneUnder(replicas)},
		Success: []*pb.RequestOp{etcd.DeletePrefix(r.data), etcd.Put(r.sequenceKey, r.at.encode()), r.putFormat(info.Format)},
		Failure: []*pb.RequestOp{etcd.Get(r.sequenceKey), etcd.GetPrefix(replicas)},
	}, pagePatience)
	if err != nil || resp.Succeeded || string(etcd.First(resp, 0).GetValue()) == string(r.at.encode()) {
		return err
	}
	var live []string
	for _, kv := range etcd.Found(resp, 1) {
		live = append(live, string(kv.Key[len(replicas):]))
	}
	if len(live) == 0 {
		return ErrFenced
	}
	return fmt.Errorf("%w: stop %s first (one that was killed is listed for some seconds more)", ErrReplicasLive, strings.Join(live, ", "))
}

func (r *restore) add(ctx context.Context, change Change) error {
	size := sizeOf([]Change{change})
	if !fits(len(r.pending)+1, r.bytes+size) {
		if err := r.flush(ctx, restoringID); err != nil {
			return err
		}
	}
	r.pending, r.bytes = append(r.pending, change), r.bytes+size
	return nil
}

// flush commits the pending changes, under a commit ID that starts with idPrefix.
func (r *restore) flush(ctx context.Context, idPrefix string) error {
	ctx, cancel := r.etcd.WithTimeout(ctx, pageTimeout)
	defer cancel()
	// The sequence alone shuts other writers out, so the fence is a key that never exists.
	committer := NewCommitter(r.Store, Fence{Key: r.root}, Position{Sequence: r.at}, func() string { return idPrefix + uuid.NewString() })
	committer.keepFormat = true
	at, err := committer.Commit(ctx, [][]Change{r.pending})
	r.at, r.pending, r.bytes = at.Sequence, nil, 0
	return err
}
