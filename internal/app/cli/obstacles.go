package cli

import (
	"context"
	"fmt"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

// obstacles says what keeps a job from having all of its instances, a sentence each.
func obstacles(j v1.Job) []string {
	const most = 3
	reasons := wording.Reasons(j)
	sentences := pluck(reasons[:min(len(reasons), most)], wording.Why)
	if j.WaitingUnknown {
		sentences = append(sentences, "the leader did not say why tasks wait")
	}
	if j.Counts.Unhealthy > 0 {
		sentences = append(sentences, wording.Count(j.Counts.Unhealthy, "task")+" failing the health check")
	}
	if awaited := wording.Awaited(j.Counts); awaited > 0 {
		sentences = append(sentences, wording.Count(awaited, "task")+" yet to pass the health check")
	}
	if j.Counts.Unheard > 0 {
		sentences = append(sentences, wording.Count(j.Counts.Unheard, "task")+" of unknown health, on agents that the new Mesos master has not heard from")
	}
	if j.Counts.Unreachable > 0 {
		sentences = append(sentences, wording.Count(j.Counts.Unreachable, "task")+" on agents that cannot be reached")
	}
	return sentences
}

// lastFailure names a failed task of the job and how to read its output, as further lines; or nothing, if none is at hand.
func (s *session) lastFailure(ctx context.Context, j v1.Job) string {
	f := j.FailedAttempt()
	if f != nil && f.Run != j.Run {
		task, _ := s.latestFailed(ctx, j, logChoice{}) // the cause that is being reported matters more than this error
		f = &v1.Failure{Task: task.ID, Host: task.Host, Message: task.Message}
	}
	if f == nil || f.Task == "" {
		return ""
	}
	return fmt.Sprintf("\nThe last task to fail, on %s: %s\nIts output: `%s`", screen.Clean(f.Host), screen.Clean(f.Message), Typed("logs --failed "+shortID(f.Task)))
}

// wayOn names the commands that end a job's paused deploy. It is empty if there is none.
func wayOn(j v1.Job) string {
	if j.Deploy == nil || j.Deploy.State != v1.DeployPaused || j.State == v1.JobStopped {
		return ""
	}
	return wording.WayOn(program(), j.Name, j.Deploy.From)
}

// wayFromCanary names the commands that end the wait of a job's canaries. It is empty if none wait.
func wayFromCanary(j v1.Job) string {
	if j.Deploy == nil || j.Deploy.State != v1.DeployCanary || j.State == v1.JobStopped {
		return ""
	}
	return wording.WayFromCanary(program(), j.Name, j.Deploy.From)
}
