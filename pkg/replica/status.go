package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/api/backend"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

const (
	// statusPatience is how long Status waits for etcd, and then for the replicas.
	statusPatience = 750 * time.Millisecond
	// caughtUpWithin is how soon a standby must have the latest commit to count as caught up.
	caughtUpWithin = 500 * time.Millisecond
)

// standingRequest asks a replica how it is doing.
type standingRequest struct {
	// Commit is what it needs in order to be caught up.
	Commit     uint64 `json:"commit"`
	ProbeMesos bool   `json:"probe_mesos,omitempty"`
}

type standing struct {
	Instance     string              `json:"instance"`
	Leading      bool                `json:"leading"`
	Commit       uint64              `json:"commit"`
	CaughtUp     bool                `json:"caught_up"`
	ReachesMesos bool                `json:"reaches_mesos,omitempty"`
	CutOff       bool                `json:"cut_off,omitempty"` // from Mesos, by its own last probes
	Mesos        backend.MesosStatus `json:"mesos,omitzero"`
	Problems     []backend.Problem   `json:"faults,omitempty"`
}

func (r *Replica) standing(ctx context.Context, ask standingRequest) (standing, error) {
	catchingUp, cancel := r.etcd.WithTimeout(ctx, caughtUpWithin)
	defer cancel()
	_, err := r.committed.await(catchingUp, ask.Commit)
	s := standing{
		Instance: r.election.Self().Instance, Commit: r.committed.Load().at.Number, Problems: r.problems.list(),
		CaughtUp:     err == nil && r.problems.first(stoppingProblem, mirrorProblem) == nil,
		ReachesMesos: ask.ProbeMesos && r.reachesMesos(ctx), CutOff: r.failedProbes.Load() >= cutOffProbes,
	}
	if l := r.leading.Load().leader; l != nil {
		status := l.driver.Status()
		s.Leading, s.Mesos = true, backend.MesosStatus{Connected: status.Connected, Master: status.Master}
	}
	return s, nil
}

type standingAnswer struct {
	standing
	replica election.Replica
	err     error
}

// askStandings asks all the replicas at once, and yields their answers as they come.
func (r *Replica) askStandings(ctx context.Context, replicas []election.Replica, ask standingRequest) iter.Seq[standingAnswer] {
	answers := make(chan standingAnswer, len(replicas))
	for _, replica := range replicas {
		go func() { answers <- r.askStanding(ctx, replica, ask) }()
	}
	return func(yield func(standingAnswer) bool) {
		for range replicas {
			if !yield(<-answers) {
				return
			}
		}
	}
}

func (r *Replica) askStanding(ctx context.Context, replica election.Replica, ask standingRequest) standingAnswer {
	a := standingAnswer{replica: replica}
	if replica.Instance == r.election.Self().Instance {
		a.standing, a.err = r.standing(ctx, ask)
	} else if a.err = r.callPeer(ctx, replica, standingPath, ask, &a.standing); a.err == nil && a.Instance != replica.Instance {
		a.standing, a.err = standing{}, fmt.Errorf("another process answers at %s, the address that replica %s advertises", replica.URL, replica.ID)
	}
	return a
}

// roster is the replicas that are registered, and those that should be.
type roster struct{ registered, down []election.Replica }

// replicas counts this one as registered. With an error, they are the last known.
func (r *Replica) replicas(ctx context.Context) (roster, error) {
	ctx, cancel := r.etcd.WithTimeout(ctx, statusPatience)
	defer cancel()
	registered, down, err := r.election.Roster(ctx)
	if err == nil {
		r.roster.Store(&roster{registered, down})
	}
	known, self := r.roster.Load(), r.election.Self()
	others := func(all []election.Replica) []election.Replica {
		return slices.DeleteFunc(slices.Clone(all), func(o election.Replica) bool { return o.ID == self.ID })
	}
	return roster{append(others(known.registered), self), others(known.down)}, err
}

// Status describes the cluster as this replica sees it. It waits only briefly for etcd and the others.
func (r *Replica) Status(ctx context.Context) backend.Status {
	space := r.space.Load()
	known, _ := r.election.Leader()
	status := backend.Status{
		Self: r.config.ID, Leader: known.ID,
		Etcd: backend.EtcdStatus{Members: space.Members, Healthy: space.Answering, SizeBytes: space.Used, QuotaBytes: space.Quota},
	}
	replicas, latest, err := r.survey(ctx)
	if status.Etcd.Quorum = err == nil; err != nil && r.problems.first(etcdProblem) == nil {
		status.Problems = append(status.Problems, backend.Problem{Kind: v1.EtcdUnavailable, Detail: fmt.Sprintf("%s: %v", headlines[etcdProblem], err)})
	}
	ctx, cancel := r.etcd.WithTimeout(ctx, statusPatience)
	defer cancel()
	answers := slices.Collect(r.askStandings(ctx, replicas.registered, standingRequest{Commit: latest}))
	for _, down := range replicas.down {
		answers = append(answers, standingAnswer{replica: down, err: fmt.Errorf("replica %s at %s has stopped, or cannot reach etcd", down.ID, down.URL)})
	}
	slices.SortFunc(answers, func(a, b standingAnswer) int { return strings.Compare(a.replica.ID, b.replica.ID) })
	for _, a := range answers {
		status.Replicas = append(status.Replicas, backend.Replica{
			ID: a.replica.ID, URL: a.replica.URL, PID: a.replica.PID, Version: a.replica.Version,
			CaughtUp: a.CaughtUp, Lag: latest - min(a.Commit, latest), Down: a.err != nil,
		})
		if a.replica.ID == known.ID && a.err == nil {
			if status.Mesos = a.Mesos; !a.Leading {
				status.Leader = ""
			}
		}
	}
	if status.Leader == "" {
		status.Problems = append(status.Problems, backend.Problem{Kind: v1.NoLeader, Detail: errNoLeader.Error()})
	}
	status.Mesos.FrameworkName = r.mesos.Name()
	status.Problems = append(status.Problems, problemsOf(answers)...)
	for _, a := range answers {
		// While Mesos is down for everybody, the leader's problem says so.
		if a.CutOff && !a.Leading && status.Mesos.Connected {
			detail := a.replica.ID + ": cannot reach the Mesos master, although the leader is subscribed"
			status.Problems = append(status.Problems, backend.Problem{Kind: v1.ReplicaProblem, Replica: a.replica.ID, Detail: detail})
		}
	}
	return status
}

// survey asks etcd for the replicas and the last commit's number. With an error, both are the last known.
func (r *Replica) survey(ctx context.Context) (roster, uint64, error) {
	ctx, cancel := r.etcd.WithTimeout(ctx, statusPatience)
	defer cancel()
	replicas, listErr := r.replicas(ctx)
	at, err := r.store.Latest(ctx)
	if err != nil {
		at = r.committed.Load().at
	}
	return replicas, at.Number, cmp.Or(listErr, err)
}

// problemsOf says each problem once, with the replicas that have it.
func problemsOf(answers []standingAnswer) (problems []backend.Problem) {
	var distinct []backend.Problem
	owners := map[backend.Problem][]string{}
	for _, a := range answers {
		if a.err != nil {
			problems = append(problems, backend.Problem{Kind: v1.ReplicaDown, Replica: a.replica.ID, Detail: a.err.Error()})
		}
		for _, problem := range a.Problems {
			if owners[problem] == nil {
				distinct = append(distinct, problem)
			}
			owners[problem] = append(owners[problem], a.replica.ID)
		}
	}
	for _, problem := range distinct {
		ids := owners[problem]
		if problem.Detail = strings.Join(ids, ", ") + ": " + problem.Detail; len(ids) == 1 {
			problem.Replica = ids[0]
		}
		problems = append(problems, problem)
	}
	return problems
}

// ForgetReplica ends the listing of a replica that is down.
func (r *Replica) ForgetReplica(ctx context.Context, id string) error {
	return r.hold(ctx, readPatience, func(ctx context.Context) error {
		err := r.election.Forget(ctx, id)
		if errors.Is(err, election.ErrNotOnRoster) {
			return &scheduler.Refusal{Kind: scheduler.NotFound, Message: fmt.Sprintf("there is no replica %q: `berth status` lists them", id)}
		} else if errors.Is(err, election.ErrRegistered) {
			return &scheduler.Refusal{Kind: scheduler.Conflict, Message: fmt.Sprintf("replica %s cannot be forgotten: %v", id, err)}
		}
		return err
	})
}
