package replica

import (
	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// migratingCore puts what state.Migrate changed ahead of the core's first batch, whose commit also raises the store's format.
type migratingCore struct {
	Core
	migration [][]state.Change
}

func (c *migratingCore) Take() *scheduler.Batch {
	batch := c.Core.Take()
	if batch != nil && c.migration != nil {
		batch.Groups, c.migration = append(c.migration, batch.Groups...), nil
	}
	return batch
}

// refuseForOlderLeader keeps a request from a leader of format 1, which would carry it out without the fields that it does not know.
func refuseForOlderLeader(leader election.Leader, req request) *scheduler.Refusal {
	var spec *job.Spec
	switch {
	case leader.Format != 1:
		return nil
	case req.Command != nil && req.Command.Job != nil && req.Command.Job.Relative, req.Query != nil && req.Query.Job != nil && req.Query.Job.Relative:
		return &scheduler.Refusal{Kind: scheduler.Conflict, Message: "the leader runs an older version, which cannot scale by a difference: give the whole count"}
	case req.Command != nil && req.Command.Put != nil:
		spec = req.Command.Put.Spec
	case req.Query != nil && req.Query.Put != nil:
		spec = req.Query.Put
	default:
		return nil
	}
	for _, stage := range spec.Stages() {
		if stage.Docker != nil && stage.Docker.Entrypoint != "" {
			return &scheduler.Refusal{Kind: scheduler.Conflict, Message: "the leader runs an older version, which lacks docker.entrypoint: finish the upgrade first"}
		}
	}
	return nil
}
