// Package store keeps keys and bytes in etcd, for one writer at a time and any number of mirrors.
//
// Every commit compares the writer's fence and the previous value of one sequence
// key. That orders the commits, makes it safe to resend one whose outcome is
// unknown, and lets a mirror notice a gap or an etcd that went back in time.
//
// Under the configured prefix:
//
//	store/sequence   the last commit's number and random ID
//	store/format     the format version
//	store/data/KEY   the callers' keys
//	witness          what etcd said of its raft log, by which a restored snapshot is known
//	replicas/ID      one leased key for each live replica
package store

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	// Format is the newest store format that this version reads, and the one it writes. A writer's
	// first transaction raises the store to it, so no older version ever sees a newer record.
	Format = 2

	// RestoredKey is the one data key that the store writes itself: after a restore
	// from a backup, and when a mirror finds that etcd went back in time or was restored. Its value
	// says which, in words. It stays until a commit deletes it.
	RestoredKey = "restored"

	// ReplicasPrefix holds the keys by which Restore knows that a replica is live.
	ReplicasPrefix = "replicas/"
)

var (
	// ErrFenced means that another writer holds the store, or has written to it.
	ErrFenced = errors.New("another writer has taken over the store")
	// ErrUnknownOutcome means that time ran out before etcd said whether a commit was applied.
	ErrUnknownOutcome = errors.New("the outcome of a commit is unknown")
	// ErrNoSpace means that etcd has reached its quota and takes no writes.
	ErrNoSpace = errors.New("etcd is out of space")
	// ErrGroupTooLarge means that an atomic group does not fit in one transaction.
	ErrGroupTooLarge = errors.New("too large to store in one transaction")
	// ErrNewerFormat means that a newer version of Berth wrote the store or backup.
	ErrNewerFormat = errors.New("written by a newer version of Berth")
	// ErrRestoring means that a restore has begun and not finished.
	ErrRestoring = errors.New("a restore is under way; if it was interrupted, run it again")
)

// Change writes one key, or deletes it if Value is nil. Key is relative to the store's prefix.
type Change struct {
	Key   string
	Value []byte
}

// Sequence names a commit. The zero value is the empty store.
type Sequence struct {
	Number uint64
	// ID is random, so that two histories with the same numbers differ.
	ID string
}

// Position is a commit with an etcd revision at which it was the latest.
// The zero value is nowhere: a mirror that starts there loads everything.
type Position struct {
	Sequence
	Revision int64
}

// Fence is a key, with its prefix, and the revision at which the writer wrote it.
// The writer's commits fail once anybody writes that key again.
type Fence struct {
	Key      string
	Revision int64
}

// Store is Berth's data in one etcd cluster. It is safe for concurrent use.
type Store struct {
	etcd                               *etcd.Client
	root, data, sequenceKey, formatKey string
	// witnessKey lies outside root, where a mirror would take its change for a commit that it cannot follow.
	witnessKey string
	barrier    barrier
}

// New returns the store under the client's prefix.
func New(client *etcd.Client) *Store {
	root := client.Key("store/")
	return &Store{etcd: client, root: root, data: root + "data/", sequenceKey: root + "sequence", formatKey: root + "format", witnessKey: client.Key("witness")}
}

// SequenceKey is the key that every commit writes, with its prefix.
func (s *Store) SequenceKey() string { return s.sequenceKey }

// FormatKey is the key that ParseFormat reads, with its prefix.
func (s *Store) FormatKey() string { return s.formatKey }

// restoringID starts the commit ID for as long as a restore is writing.
const restoringID = "restoring-"

func (q Sequence) encode() []byte { return fmt.Appendf(nil, "%d %s", q.Number, q.ID) }

// parseSequence reads the sequence key. With ErrRestoring it returns the sequence too.
func parseSequence(value []byte) (Sequence, error) {
	if value == nil {
		return Sequence{}, nil
	}
	digits, id, _ := strings.Cut(string(value), " ")
	number, err := strconv.ParseUint(digits, 10, 64)
	if err != nil {
		return Sequence{}, fmt.Errorf("the store's sequence key holds %.40q, which Berth did not write", value)
	}
	if strings.HasPrefix(id, restoringID) {
		err = ErrRestoring
	}
	return Sequence{number, id}, err
}

// ParseFormat returns the store's format, or 0 for an empty store, and an error unless this version reads it.
func ParseFormat(value []byte) (int, error) {
	if value == nil {
		return 0, nil
	}
	format, err := strconv.Atoi(string(value))
	if err != nil {
		return 0, fmt.Errorf("the store's format key holds %.40q, which Berth did not write", value)
	}
	return format, checkFormat("store", format)
}

func checkFormat(what string, format int) error {
	if format > Format {
		return fmt.Errorf("the %s was %w: it has format %d, and this version reads up to %d", what, ErrNewerFormat, format, Format)
	}
	return nil
}
