package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/scheduler"
)

const victimInstances = 2

// remedy is an operator's way on from a job that is set aside.
type remedy string

const (
	replaced remedy = "replaced"
	stopped  remedy = "stopped"
	deleted  remedy = "deleted"
)

// poisoning is the evidence of jobs whose planning was made to fail.
type poisoning struct {
	victims []*victim
	// In etcd revisions: before the first poison, before the drill killed the leader, and before the first remedy.
	began, deposed, remedied int64
	// othersRan says that a task ran which was submitted once the victims were set aside.
	othersRan bool
}

// victim is a running service that gets a poisoned version.
type victim struct {
	job    string
	poison string // the value of scheduler.PoisonLabel
	cause  string // what the status must then mention
	remedy remedy

	// The tasks that the master ran before the poison, and under the next leader.
	before, after []string
	// What the status said of it under the first leader, and under the next.
	shown, shownNext string
	timesSetAside    int
	// remedyFailure says what was still amiss when the drill stopped waiting for the remedy.
	remedyFailure error
}

// spec leaves no marks, since the victims' tasks are judged by the master's list. A version with poison also has another
// command and count, so that a leader which planned it would touch the tasks.
func (v *victim) spec(instances int, poison string) string {
	text := fmt.Sprintf("instances: %d\ncommand: 'exec sleep 100000%d'\ndeploy: {min_healthy: 0s}\ndrain_delay: 0s\n", instances, instances) + batchPlacement
	if poison != "" {
		text += fmt.Sprintf("labels: {%s: %s}\n", scheduler.PoisonLabel, poison)
	}
	return text
}

func poisonJob(ctx context.Context, t *trial) (err error) {
	p := &poisoning{victims: []*victim{
		{job: t.newName("panics"), poison: "panic", cause: "the job is poisoned", remedy: replaced},
		{job: t.newName("panics"), poison: "panic", cause: "the job is poisoned", remedy: stopped},
		{job: t.newName("spins"), poison: "spin", cause: "it read more than", remedy: deleted},
	}}
	for _, v := range p.victims {
		if _, err := t.put(ctx, v.job, v.spec(victimInstances, "")); err != nil {
			return err
		}
	}
	for _, v := range p.victims {
		if v.before, err = t.awaitRunning(ctx, v.job, victimInstances); err != nil {
			return err
		}
	}
	t.poisoning = p
	if err := t.poison(ctx, p); err != nil {
		return err
	}
	if err := crash.drill(ctx, t); err != nil {
		return err
	}
	if err := t.inspectVictims(ctx, p); err != nil {
		return err
	}
	for _, v := range p.victims {
		if v.remedyFailure = t.applyRemedy(ctx, v); v.remedyFailure == nil {
			t.note("%s is %s", v.job, v.remedy)
		}
	}
	for _, v := range p.victims {
		if v.remedy != deleted && v.remedyFailure == nil {
			err = errors.Join(err, t.removeVictim(ctx, v))
		}
	}
	return err
}

func (t *trial) poison(ctx context.Context, p *poisoning) (err error) {
	if p.began, err = t.history.lastCommit(ctx); err != nil {
		return err
	}
	for _, v := range p.victims {
		t.note("%s gets a version that makes its planning %s", v.job, v.poison)
		if _, err := t.put(ctx, v.job, v.spec(victimInstances+1, v.poison)); err != nil {
			return err
		}
		v.shown = t.observer().expectListed(ctx, symptomOf(v.job, v1.JobSetAside)).item().Detail
		t.note("the status says: %s", v.shown)
	}
	_, err = t.runTask(ctx, batchPlacement)
	if p.othersRan = err == nil; p.othersRan {
		t.note("a task of another job runs")
	}
	p.deposed, err = t.history.lastCommit(ctx)
	return err
}

// inspectVictims waits until the next leader has reconciled, since only then would it choose a kill.
func (t *trial) inspectVictims(ctx context.Context, p *poisoning) error {
	err := await(ctx, "the next leader has reconciled", func(ctx context.Context) error {
		status, err := t.api.Status(ctx)
		if err == nil && (!status.Mesos.Connected || status.Mesos.Reconciling > 0) {
			err = fmt.Errorf("the status of Mesos is %+v", status.Mesos)
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, v := range p.victims {
		events, eventsErr := t.api.Events(ctx, v1.EventQuery{Job: v.job, Type: "job.set_aside"})
		shown, statusErr := t.shownAside(ctx, v.job)
		after, masterErr := t.runningTasks(ctx, v.job)
		if err := errors.Join(eventsErr, statusErr, masterErr); err != nil {
			return err
		}
		v.timesSetAside, v.shownNext, v.after = len(events.Items), shown, after
	}
	p.remedied, err = t.history.lastCommit(ctx)
	return err
}

// applyRemedy returns once the master runs what the remedy asks for, and the status no longer lists the job.
func (t *trial) applyRemedy(ctx context.Context, v *victim) (err error) {
	wanted := 0
	switch v.remedy {
	case replaced:
		wanted = victimInstances + 2
		_, err = t.put(ctx, v.job, v.spec(wanted, ""))
	case stopped:
		_, err = t.api.JobAction(ctx, v.job, v1.Stop, v1.Note{})
	case deleted:
		_, err = t.api.DeleteJob(ctx, v.job, v1.Note{})
	}
	if err != nil {
		return err
	}
	return await(ctx, v.job+" is "+string(v.remedy), func(ctx context.Context) error {
		tasks, masterErr := t.runningTasks(ctx, v.job)
		shown, statusErr := t.shownAside(ctx, v.job)
		outdated := slices.ContainsFunc(tasks, func(id string) bool { return slices.Contains(v.before, id) })
		if len(tasks) != wanted || outdated || shown != "" {
			return fmt.Errorf("the master runs %q, and the status says %q", tasks, shown)
		}
		return errors.Join(masterErr, statusErr)
	})
}

// removeVictim leaves no task that a later drill could take for its own.
func (t *trial) removeVictim(ctx context.Context, v *victim) error {
	if _, err := t.api.DeleteJob(ctx, v.job, v1.Note{}); err != nil {
		return err
	}
	_, err := t.awaitRunning(ctx, v.job, 0)
	return err
}

// shownAside returns what the status says of a job that is set aside, or nothing.
func (r *rig) shownAside(ctx context.Context, job string) (string, error) {
	status, err := r.api.Status(ctx)
	for _, a := range status.Attention {
		if a.Kind == v1.JobSetAside && a.Job == job {
			return a.Detail, err
		}
	}
	return "", err
}

// runningTasks returns the IDs of a job's tasks that the master lists as running, sorted.
func (r *rig) runningTasks(ctx context.Context, job string) (ids []string, err error) {
	listed, err := r.master.Tasks(ctx)
	for _, task := range listed {
		if task.State == "TASK_RUNNING" && parse(task.ID).Job.Name == job {
			ids = append(ids, task.ID)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func (r *rig) awaitRunning(ctx context.Context, job string, n int) (ids []string, err error) {
	err = await(ctx, fmt.Sprintf("%s has %d running tasks", job, n), func(ctx context.Context) (err error) {
		if ids, err = r.runningTasks(ctx, job); err == nil && len(ids) != n {
			err = fmt.Errorf("it has %d", len(ids))
		}
		return err
	})
	return ids, err
}

func checkPoisoning(e *evidence, v *Verdict) {
	p := e.poisoning
	if p == nil {
		v.tested(false, "no job was poisoned")
		return
	}
	for _, t := range e.terms {
		if t.until > p.began && t.until <= p.deposed {
			v.violate("%s lost its leadership while jobs were poisoned", t.leader)
		}
	}
	if !p.othersRan {
		v.violate("no task of another job started while jobs were set aside")
	}
	for _, victim := range p.victims {
		victim.check(v)
		for _, m := range slices.Concat(e.messages(launch), e.messages(kill)) {
			if parse(m.task).Job.Name == victim.job && m.committed > p.began && m.committed <= p.remedied {
				v.violate("%s sent the %s of %s, whose job was poisoned", m.replica, m.kind, m.task)
			}
		}
	}
	v.tested(len(p.victims) > 0, "jobs that were set aside without a takeover, kept their tasks under two leaders, and were replaced, stopped or deleted: %d", len(p.victims))
}

func (v *victim) check(verdict *Verdict) {
	switch {
	case !strings.Contains(v.shown, v.cause):
		verdict.violate("the status did not give the cause for %s: %q", v.job, v.shown)
	case v.shownNext != v.shown:
		verdict.violate("the next leader did not keep %s aside: %q", v.job, v.shownNext)
	case v.timesSetAside != 1:
		verdict.violate("%s was poisoned once, and set aside %d times", v.job, v.timesSetAside)
	}
	if !slices.Equal(v.before, v.after) {
		verdict.violate("the tasks of %s were %q, and became %q", v.job, v.before, v.after)
	}
	if v.remedyFailure != nil {
		verdict.violate("%s could not be %s: %v", v.job, v.remedy, v.remedyFailure)
	}
}
