package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// MaxGroupChanges is the most changes in one transaction, and so in one atomic group.
	MaxGroupChanges = nestedOps * (nestedOps - 2)
	// MaxGroupBytes bounds a transaction's size, leaving room under etcd's default of 1.5 MiB.
	MaxGroupBytes = 1_500_000

	// etcd allows 128 operations along one path of nested transactions: 64 of 64,
	// of which two at the top are kept for the sequence and the format.
	nestedOps = 64
	// changeOverhead covers a key's prefix and the framing around it.
	changeOverhead = etcd.MaxPrefixLength + 32
)

// Txn is one guarded write. It applies if the fence holds and the stored sequence is Prev.
// Without changes Next equals Prev, and it only checks.
type Txn struct {
	Fence      Fence
	Prev, Next Sequence
	// Changes names no key twice.
	Changes []Change
	// RaiseFormat stores Format with the changes.
	RaiseFormat bool
}

// Outcome is etcd's answer to a Txn.
type Outcome struct {
	// Applied reports whether the guards held.
	Applied bool
	// Stored is the store's position after the attempt.
	Stored Position
}

// Transactor is all that a Committer needs of etcd. After an error the transaction
// may have been applied, or may still be. It is called again at once, so a real one
// pauses before it reports an error.
type Transactor interface {
	Transact(context.Context, Txn) (Outcome, error)
}

// Committer writes for the holder of one fence. It does no I/O of its own and reads
// no clock. It is not safe for concurrent use.
type Committer struct {
	etcd  Transactor
	fence Fence
	at    Position
	newID func() string
	// keepFormat is set once the format is raised, and for a restore, whose records have the backup's.
	keepFormat bool
}

// NewCommitter returns a Committer whose first commit follows from. newID makes random commit IDs.
func NewCommitter(etcd Transactor, fence Fence, from Position, newID func() string) *Committer {
	return &Committer{etcd: etcd, fence: fence, at: from, newID: newID}
}

// Commit stores the groups in order, each whole or not at all, and returns the new position.
// With no changes it writes nothing, and proves that the fence held after the call began.
//
// After ErrGroupTooLarge nothing was written. After ErrFenced, ErrNoSpace or
// ErrUnknownOutcome any number of leading groups may be stored, and the caller
// must stop writing and read the store again.
func (c *Committer) Commit(ctx context.Context, groups [][]Change) (Position, error) {
	transactions, err := Split(groups)
	if err != nil {
		return c.at, err
	}
	for _, changes := range transactions {
		txn := Txn{Fence: c.fence, Prev: c.at.Sequence, Next: c.at.Sequence, Changes: changes}
		if len(changes) > 0 {
			txn.Next, txn.RaiseFormat = Sequence{Number: c.at.Number + 1, ID: c.newID()}, !c.keepFormat
		}
		if err := c.send(ctx, txn); err != nil {
			return c.at, err
		}
	}
	return c.at, nil
}

// send repeats txn until etcd answers. At most one copy can apply, because each needs Prev.
func (c *Committer) send(ctx context.Context, txn Txn) error {
	for {
		outcome, err := c.etcd.Transact(ctx, txn)
		switch {
		case err == nil && txn.CommittedBy(outcome):
			c.at, c.keepFormat = outcome.Stored, c.keepFormat || txn.RaiseFormat
			return nil
		case err == nil:
			return ErrFenced
		case errors.Is(err, ErrNoSpace):
			return err
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
	}
}

// CommittedBy reports whether the outcome proves that txn was applied, now or by an earlier copy.
func (txn Txn) CommittedBy(outcome Outcome) bool {
	return outcome.Applied || txn.Next != txn.Prev && outcome.Stored.Sequence == txn.Next
}

// CheckGroup returns ErrGroupTooLarge if no transaction could hold the group.
func CheckGroup(group []Change) error { return checkLimits(len(group), sizeOf(group)) }

func checkLimits(changes, bytes int) error {
	if fits(changes, bytes) {
		return nil
	}
	return fmt.Errorf("%w: %d changes in %d bytes, and the limits are %d and %d",
		ErrGroupTooLarge, changes, bytes, MaxGroupChanges, MaxGroupBytes)
}

func fits(changes, bytes int) bool { return changes <= MaxGroupChanges && bytes <= MaxGroupBytes }

func sizeOf(changes []Change) (bytes int) {
	for _, change := range changes {
		bytes += len(change.Key) + len(change.Value) + changeOverhead
	}
	return bytes
}

// Split packs groups, in order, into transactions that etcd accepts: always at least one.
// Within each, only the last write of a key remains.
func Split(groups [][]Change) ([][]Change, error) {
	var transactions [][]Change
	start, changes, bytes := 0, 0, 0
	for i, group := range groups {
		size := sizeOf(group)
		if err := checkLimits(len(group), size); err != nil {
			return nil, err
		}
		if !fits(changes+len(group), bytes+size) {
			transactions = append(transactions, lastWrites(groups[start:i], changes))
			start, changes, bytes = i, 0, 0
		}
		changes, bytes = changes+len(group), bytes+size
	}
	return append(transactions, lastWrites(groups[start:], changes)), nil
}

func lastWrites(groups [][]Change, total int) []Change {
	writes := make([]Change, 0, total)
	index := make(map[string]int, total)
	for _, group := range groups {
		for _, change := range group {
			if i, seen := index[change.Key]; seen {
				writes[i] = change
				continue
			}
			index[change.Key] = len(writes)
			writes = append(writes, change)
		}
	}
	return writes
}
