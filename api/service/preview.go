package service

import (
	"context"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

var errOldLeader = failure.Unavailable.Errorf("the leader runs an older release of Berth, which cannot do this: try again once the upgrade is over")

func (c Caller) previewPut(ctx context.Context, spec *job.Spec, ifMatch string) (v1.JobResult, error) {
	stored, err := c.read(ctx)
	if err != nil {
		return v1.JobResult{}, err
	}
	return c.previewJob(ctx, c.view(stored), scheduler.Query{Put: spec}, spec, ifMatch)
}

func (c Caller) previewAction(ctx context.Context, action *scheduler.JobAction) (v1.JobResult, error) {
	stored, err := c.read(ctx)
	if err != nil {
		return v1.JobResult{}, err
	}
	v := c.view(stored)
	j, err := v.FindJob(action.Name)
	if err != nil {
		return v1.JobResult{}, err
	}
	current := v.State.Spec(j)
	if current == nil {
		return v1.JobResult{}, failure.Conflict.Errorf("the stored spec of %s cannot be decoded", action.Name)
	}
	wanted := *current
	switch action.Verb {
	case scheduler.Scale:
		if wanted.Instances = new(int(action.Instances)); action.Relative {
			*wanted.Instances += int(j.Instances)
		}
	case scheduler.Rollback, scheduler.Abort:
		target, err := c.pinRollback(ctx, v, action)
		if err != nil {
			return v1.JobResult{}, err
		}
		// If the count changes too, the leader's note says so.
		wanted = *target.Spec
		wanted.Instances = current.Instances
	}
	return c.previewJob(ctx, v, scheduler.Query{Job: action}, &wanted, action.IfMatch)
}

// previewJob describes the leader's answer to a query about a write that would leave the job with the wanted spec.
func (c Caller) previewJob(ctx context.Context, v view.View, query scheduler.Query, wanted *job.Spec, ifMatch string) (v1.JobResult, error) {
	answer, err := c.ask(ctx, query)
	if err != nil {
		return v1.JobResult{}, err
	}
	if answer.Put == nil {
		return v1.JobResult{}, errOldLeader
	}
	result := v.Preview(wanted, answer.Put)
	if ifMatch != "" && (result.Tag == "" || ifMatch != "*" && ifMatch != result.Tag) {
		return v1.JobResult{}, failure.Stale.Errorf("the job %q does not have the ETag %s", wanted.Name, ifMatch)
	}
	if result.Created {
		result.Note = wording.Join("; ", result.Note, wanted.Doubt())
	} else if wanted.Instances != nil && *wanted.Instances < result.Instances {
		result.Note = withKeptData(result.Note, v, wanted.Name, *wanted.Instances)
	}
	if query.Put != nil || answer.Put.Start > 0 {
		result.Preview.MissingSecrets = c.missingSecrets(wanted)
		result.Preview.Fits = result.Preview.Fits && len(result.Preview.MissingSecrets) == 0
	}
	return result, nil
}

// withMissingSecrets marks the moves whose replacement could not be launched, which the core cannot know.
func (c Caller) withMissingSecrets(v view.View, moves []scheduler.Move) []scheduler.Move {
	missing := map[string][]v1.MissingSecret{}
	for i, move := range moves {
		if _, known := missing[move.Job]; !known {
			missing[move.Job] = nil
			if j := v.State.Job(move.Job); j != nil && v.State.Spec(j) != nil {
				missing[move.Job] = c.missingSecrets(v.State.Spec(j))
			}
		}
		if secrets := missing[move.Job]; len(secrets) > 0 && !move.Finishes && !move.Stops && move.Why == nil {
			moves[i].ToHost, moves[i].ToRack = "", ""
			moves[i].Why = &placement.Waiting{Reason: placement.Backoff, Tasks: 1, Detail: "its replacement would fail at launch: " + secrets[0].Detail}
		}
	}
	return moves
}

// missingSecrets lists the spec's secrets that this replica cannot read. It tells nothing of those outside the token's prefix.
func (c Caller) missingSecrets(spec *job.Spec) (missing []v1.MissingSecret) {
	if c.service.CheckSecret == nil {
		return nil
	}
	for _, name := range spec.SecretNames() {
		if !c.token.Covers(name) {
			continue
		}
		if err := c.service.CheckSecret(name); err != nil {
			missing = append(missing, v1.MissingSecret{Name: name, Detail: err.Error()})
		}
	}
	return missing
}
