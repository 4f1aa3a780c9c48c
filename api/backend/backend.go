// Package backend is what the service layer needs of a replica. It lets either be built without the other.
package backend

import (
	"context"
	"errors"
	"io"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// ErrUnavailable marks an error that another replica, or a later try, may not have.
var ErrUnavailable = errors.New("unavailable")

// Backend is the replica behind the service. States that it returns never change.
type Backend interface {
	// Read returns committed state that holds every write acknowledged before the call.
	Read(ctx context.Context) (*state.State, error)
	// Watch returns this replica's latest committed state without asking etcd, and a channel that closes when there is a newer one.
	Watch() (*state.State, <-chan struct{})
	// Submit has the leader commit a command, and returns a state that holds it. A refusal is a *scheduler.Refusal.
	Submit(ctx context.Context, command *scheduler.Command) (state.Outcome, *state.State, error)
	// Ask has the leader answer a query. A refusal is a *scheduler.Refusal.
	Ask(ctx context.Context, query scheduler.Query) (scheduler.Answer, error)
	// Status answers promptly even when etcd or the leader cannot be reached, and then says so.
	Status(ctx context.Context) Status
	// Leader returns the leader's advertised URL, or "" if there is none. It answers from memory.
	Leader() (url string, self bool)
	// Ready returns nil on a leader, and on a standby that is caught up.
	Ready() error
	// Resign has the leader hand over, and returns once another leads.
	Resign(ctx context.Context, actor string) error
	// Crash has the leader's process exit at once, for a drill. It refuses without a caught-up standby.
	Crash(ctx context.Context, actor string) error
	// Backup writes the store as it is at one revision.
	Backup(ctx context.Context, to io.Writer) error
	// SignOut stores, for every replica, that a session of the named token has ended.
	SignOut(ctx context.Context, token string, session Session) error
	// SignOuts returns the ended sessions of the named token. Without etcd it answers promptly, from what it last read.
	SignOuts(ctx context.Context, token string) (SignOuts, error)
}

// Status describes the replicas and what they depend on.
type Status struct {
	Self     string
	Leader   string // empty if there is none
	Replicas []Replica
	Etcd     EtcdStatus
	Mesos    MesosStatus
	Problems []string // each a sentence that names its cause
	// Damaged holds the problems with stored records. They are apart because they name jobs.
	Damaged []string
}

// Replica is one Berth process.
type Replica struct {
	ID       string
	URL      string
	PID      int
	Version  string
	CaughtUp bool
	Lag      uint64 // commits behind the leader
}

// EtcdStatus describes the store.
type EtcdStatus struct {
	Members, Healthy      int
	Quorum                bool
	SizeBytes, QuotaBytes int64
}

// MesosStatus describes the leader's subscription.
type MesosStatus struct {
	Connected     bool
	Master        string
	FrameworkName string
}
