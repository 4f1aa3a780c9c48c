// Package backend is what the service layer needs of a replica. It lets either be built without the other.
package backend

import (
	"context"
	"errors"
	"io"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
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
	// Depose has the leader hand over or crash, once for each ID, and returns which replica that was, and which leads now.
	// It refuses without a caught-up standby. After a handover it returns once another leads.
	Depose(ctx context.Context, d Deposition) (previous, leader string, err error)
	// ForgetReplica ends the listing of a replica that is down. A refusal is a *scheduler.Refusal.
	ForgetReplica(ctx context.Context, id string) error
	// Backup writes the store as it is at one revision.
	Backup(ctx context.Context, to io.Writer) error
	// SignOut stores, for every replica, that a session of the named token has ended.
	SignOut(ctx context.Context, token string, session Session) error
	// SignOuts returns the ended sessions of the named token. Without etcd it answers promptly, from what it last read.
	SignOuts(ctx context.Context, token string) (SignOuts, error)
}

// Deposition is an operator's order to the leader.
type Deposition struct {
	ID     string `json:"id,omitempty"`
	Actor  string `json:"actor"`
	Reason string `json:"reason,omitempty"`
	// Crash has the process exit at once, for a drill.
	Crash bool `json:"crash,omitempty"`
}

// Problem is a fault of Berth, or of what it depends on.
type Problem struct {
	Kind v1.AttentionKind `json:"kind"`
	// Replica is set if the problem is that of one replica.
	Replica string `json:"replica,omitempty"`
	// Detail is a sentence that names the cause.
	Detail string `json:"detail"`
}

// Status describes the replicas and what they depend on.
type Status struct {
	Self     string
	Leader   string // empty if there is none
	Replicas []Replica
	Etcd     EtcdStatus
	Mesos    MesosStatus
	Problems []Problem
}

// With returns the status with a problem of the replica that answers. Requests share a status, so it is not changed.
func (s Status) With(kind v1.AttentionKind, detail string) Status {
	s.Problems = append(slices.Clip(s.Problems), Problem{kind, s.Self, s.Self + ": " + detail})
	return s
}

// Replica is one Berth process.
type Replica struct {
	ID       string
	URL      string
	PID      int
	Version  string
	CaughtUp bool
	Lag      uint64 // commits behind the leader
	Down     bool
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
