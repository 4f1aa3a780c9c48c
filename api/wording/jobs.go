package wording

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/plural"
)

// JobStates lists the states that jobs are in.
func JobStates(c v1.JobCounts) []Part {
	return Present(Part{"running", c.Running}, Part{"pending", c.Pending}, Part{"finished", c.Finished}, Part{"failed", c.Failed}, Part{"stopped", c.Stopped}, Part{"suspended", c.Suspended})
}

// Progress returns how many of a service's instances are healthy, or how many of a run's have finished, and of how many.
func Progress(j v1.Job) (done, expected int) {
	if !j.Kind.Finishes() {
		return j.InstanceCounts().Healthy, j.Instances
	}
	return j.Counts.Finished, cmp.Or(j.RunInstances, j.Instances)
}

// OutOfService counts the tasks of a system job that run on hosts which are out of service. It is empty if there are none.
func OutOfService(j v1.Job) string {
	in := j.InstanceCounts()
	if n := j.Counts.Running + j.Counts.Launching - in.Running - in.Launching; n > 0 {
		return plural.Of(n, "more task runs on a host that is", "more tasks run on hosts that are") + " out of service, or that the new version does not allow"
	}
	return ""
}

// Ailing reports whether a job's last failure is news, as against history.
func Ailing(j v1.Job) bool {
	backsOff := slices.ContainsFunc(j.Waiting, func(w v1.Waiting) bool { return w.Reason == "BACKOFF" })
	f := j.FailedAttempt()
	return backsOff || j.State == v1.JobFailed || j.BelowBudget || j.Counts.Unhealthy > 0 || f != nil && j.Deploy != nil && f == j.Deploy.Failure
}

// TaskCondition gives a task's state or, where that says more, how a running task's health stands.
func TaskCondition(t v1.Task) string {
	switch {
	case t.State != v1.TaskRunning || t.Healthy:
		return string(t.State)
	case t.Health == v1.HealthUnknown:
		return "unheard"
	case t.Health == "unhealthy":
		return t.Health
	}
	return "starting"
}

var namesItsSubject = regexp.MustCompile(`^\d+ (batch )?tasks? `)

// Why gives the reason for a wait as a sentence.
func Why(w v1.Waiting) string {
	if w.Tasks == 0 || namesItsSubject.MatchString(w.Detail) {
		return fmt.Sprintf("%s (%s)", w.Detail, w.Reason)
	}
	return fmt.Sprintf("%s%s waiting: %s (%s)", Count(w.Tasks, "task"), Labelled(" of step ", w.Step), w.Detail, w.Reason)
}

// Reasons returns why a job's tasks wait, without its paused deploy or waiting canary, which Deploy and WayOn describe.
func Reasons(j v1.Job) []v1.Waiting {
	return slices.DeleteFunc(slices.Clone(j.Waiting), func(w v1.Waiting) bool { return w.Reason == "DEPLOY_PAUSED" || w.Reason == "CANARY" })
}

// Deploy says how far a service's latest deploy has come. The job must have one.
func Deploy(j v1.Job) string {
	d := j.Deploy
	var text string
	fate := "failed"
	if d.Aborted {
		fate = "was given up"
	}
	switch d.State {
	case v1.DeployCanary:
		text = fmt.Sprintf("version %d is on %s (of %s), and waits to be promoted", d.To, canaries(d.Canaries), Count(j.Instances, "instance"))
		if !d.PromoteAt.IsZero() {
			text += "; if none fails, that happens in " + Span(time.Until(d.PromoteAt))
		}
	case v1.Deploying:
		if d.Canaries > 0 {
			return fmt.Sprintf("deploying version %d to %s first: %d/%d updated", d.To, canaries(d.Canaries), d.Updated, d.Canaries)
		}
		text = fmt.Sprintf("deploying version %d: %d/%d updated, %d outdated", d.To, d.Updated, j.Instances, d.Outdated)
		if d.Keep > j.Instances {
			text += fmt.Sprintf("; the count stays at %d until the new instances have proven themselves", d.Keep)
		}
	case v1.RollingBack:
		text = fmt.Sprintf("version %d %s, and is being rolled back", d.To, fate)
	case v1.RolledBack:
		text = fmt.Sprintf("version %d %s, and was rolled back", d.To, fate)
	case v1.DeployPaused:
		text = fmt.Sprintf("version %d failed, and its deploy is paused with %s", d.To, Count(d.Outdated, "outdated task"))
	default:
		return fmt.Sprintf("version %d is deployed", d.To)
	}
	return text + Labelled(": ", d.Message)
}

func canaries(n int) string { return plural.Of(n, "canary", "canaries") }

// WayFromCanary names the commands that end a canary's wait, as WayOn does.
func WayFromCanary(program, name string, from int) string {
	return fmt.Sprintf("`%s job promote %s` goes on, and `%[1]s job abort %[2]s` returns to version %d", program, name, from)
}

// WayOn names the commands that end a job's paused deploy. The program is "berth", as its user types that.
func WayOn(program, name string, from int) string {
	return fmt.Sprintf("`%s job restart %s` tries it again, and `%[1]s job rollback %[2]s` returns to version %d", program, name, from)
}

// Skipped says how many scheduled times a skipped run stands for. It is empty unless they are several.
func Skipped(run v1.Run) string {
	if run.SkippedTimes < 2 {
		return ""
	}
	return Count(run.SkippedTimes, "scheduled time") + " skipped, the last " + Ago(run.LastSkippedAt)
}

// Queued says since when a queued run has waited. It is empty for any other run.
func Queued(run v1.Run) string {
	switch {
	case run.State != v1.RunQueued:
		return ""
	case !run.StartedAt.IsZero():
		return "its retry waits for another run to end"
	case !run.TriggeredAt.IsZero():
		return "triggered " + Ago(run.TriggeredAt)
	case !run.ScheduledAt.IsZero():
		return "due " + Ago(run.ScheduledAt)
	}
	return ""
}

// StartedBy names who or what started a run.
func StartedBy(run v1.Run) string {
	if run.ScheduledAt.IsZero() {
		return run.Actor
	}
	return "the schedule"
}

// JobPreview sums up a dry run of a write to a job.
func JobPreview(p *v1.JobPreview) string {
	if len(p.Moves) > 0 {
		moving := slices.DeleteFunc(slices.Clone(p.Moves), func(m v1.Move) bool { return m.Why != nil })
		return Count(len(moving), "task") + " would move."
	}
	return fmt.Sprintf("%s would start and %s would stop.", Count(p.Start, "task"), Number(p.Stop))
}

// JobVerdict says whether what a dry run describes would work.
func JobVerdict(p *v1.JobPreview) string {
	switch {
	case len(p.Unfit) > 0:
		return "It does not fit."
	case len(p.MissingSecrets) > 0:
		return "It cannot start without " + Count(len(p.MissingSecrets), "missing secret") + "."
	}
	return "It fits."
}

// JobHindrances gives the causes of a bad verdict, a sentence each.
func JobHindrances(p *v1.JobPreview) (sentences []string) {
	for _, unfit := range p.Unfit {
		sentences = append(sentences, Why(unfit))
	}
	for _, secret := range p.MissingSecrets {
		sentences = append(sentences, secret.Detail)
	}
	return sentences
}

// TaskStates lists the states that tasks are in.
func TaskStates(c v1.Counts) []Part {
	return Present(Part{"running", c.Running}, Part{"of them unhealthy", c.Unhealthy}, Part{"of them unheard", c.Unheard},
		Part{"pending", c.Pending}, Part{"launching", c.Launching}, Part{"killing", c.Killing}, Part{"unreachable", c.Unreachable},
		Part{"finished", c.Finished}, Part{"failed", c.Failed}, Part{"killed", c.Killed}, Part{"lost", c.Lost}, Part{"retried", c.Retried})
}

// TaskConditions lists tasks as TaskCondition names them. It counts ended tasks only for batch work, since those of a service are mere history.
func TaskConditions(c v1.Counts, batch bool) []Part {
	well := "healthy"
	if batch {
		well = "running"
	}
	parts := Present(Part{well, c.Healthy}, Part{"starting", c.Launching + Awaited(c)}, Part{"pending", c.Pending},
		Part{"unhealthy", c.Unhealthy}, Part{"unheard", c.Unheard}, Part{"killing", c.Killing}, Part{"unreachable", c.Unreachable})
	if batch {
		parts = append(parts, Present(Part{"finished", c.Finished}, Part{"failed", c.Failed}, Part{"lost", c.Lost}, Part{"killed", c.Killed})...)
	}
	return parts
}

// Awaited counts the running tasks that have yet to pass their first health check.
func Awaited(c v1.Counts) int { return c.Running - c.Healthy - c.Unhealthy - c.Unheard }
