package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

// trial is one drill on a rig: the load runs while the fault is made and mended, all work ends, and the evidence is judged.
type trial struct {
	*rig
	evidence
	writing  sync.Mutex // guards writes
	timeline timeline
	fault    time.Time
	result   Result
	early    []start // of the service's tasks that moved before the drill began

	ignoresStatus bool
}

func (t *trial) observer() observer {
	return observer{client: t.api, timeline: &t.timeline, reports: &t.reports, idle: t.ignoresStatus}
}

func (r *rig) try(ctx context.Context, d Drill) Result {
	t := &trial{rig: r, result: Result{Name: d.Name, Description: d.Description, Verdicts: untested("the drill broke off")}}
	t.lost, t.fault, t.ignoresStatus = map[string]bool{}, time.Now(), d.ignoresStatus
	began := time.Now()
	if err := t.conduct(ctx, d); err != nil {
		t.result.Error = err.Error()
	}
	for _, term := range r.history.allTerms() {
		if t.result.LeaderAfter = term.leader; term.seen.After(began) {
			t.timeline.note(term.seen, "%s leads, by %s", term.leader, term.cause)
		}
	}
	if t.result.Timeline = t.timeline.from(t.fault); t.result.Failed() {
		t.result.Logs = r.logs()
	}
	return t.result
}

func (t *trial) conduct(ctx context.Context, d Drill) (err error) {
	leader, err := t.calm(ctx)
	if err != nil {
		return err
	}
	t.result.LeaderBefore = leader.ID
	if d.losesRack {
		if err := t.spreadService(ctx); err != nil {
			return err
		}
	}
	if t.before, t.pendingBefore, err = t.listTasks(ctx); err != nil {
		return err
	}
	if t.volumesBefore, err = t.readVolumes(ctx); err != nil {
		return err
	}
	if err := t.underLoad(ctx, d); err != nil {
		return err
	}
	// Work that never settles is judged all the same, since the verdicts say what is missing.
	until := t.passTicks()
	unsettled := await(ctx, "all work has run", func(ctx context.Context) error { return t.settled(ctx, until) })
	if unsettled == nil {
		t.note("all work has run")
		t.observer().expectClear(ctx, afterWorkload())
	}
	if err := t.gather(ctx, until); err != nil {
		return errors.Join(unsettled, err)
	}
	t.result.Verdicts = judge(&t.evidence)
	if unsettled != nil {
		return unsettled
	}
	return t.deleteJobs(ctx)
}

func (t *trial) underLoad(ctx context.Context, d Drill) error {
	group, ctx := errgroup.WithContext(ctx)
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	stop := make(chan struct{})
	if !d.losesWrites {
		group.Go(func() error { return t.load(ctx, stop) })
	}
	// The fault falls while a workflow is under way.
	err := t.writeNext(ctx, 0)
	if err == nil {
		err = d.run(ctx, t)
	}
	if err == nil {
		_, err = t.calm(ctx)
	}
	if close(stop); err != nil && ctx.Err() == nil {
		abandon()
		_ = group.Wait() // it only says that it was abandoned
		return err
	}
	return errors.Join(group.Wait(), err)
}

// passTicks adds the scheduled times that have passed to the evidence, and returns the last.
func (t *trial) passTicks() time.Time {
	for now := time.Now(); t.nextTick.Before(now); t.nextTick = t.nextTick.Add(time.Second) {
		t.ticks = append(t.ticks, t.nextTick)
	}
	return t.nextTick.Add(-time.Second)
}

func (t *trial) settled(ctx context.Context, until time.Time) error {
	t.starts = t.marks.peek(until)
	if missing := t.forgotten(); len(missing) > 0 {
		return errors.New(missing[0])
	}
	jobs, err := client.All(ctx, t.api.Jobs, v1.JobQuery{Brief: true})
	if err != nil {
		return err
	}
	for _, j := range jobs {
		if j.State != v1.JobFinished && slices.ContainsFunc(t.writes, func(w write) bool { return w.job == j.Name }) {
			return fmt.Errorf("%s is %s", j.Name, j.State)
		}
	}
	if err := t.serviceSettled(ctx, t.starts, t.before); err != nil {
		return err
	}
	return t.standingSettled(ctx)
}

// serviceSettled returns nil if Berth and the master agree on one running task for each instance, each of which
// ran before or has left its mark.
func (r *rig) serviceSettled(ctx context.Context, starts []start, before []mesos.Task) error {
	known, err := client.All(ctx, r.api.Tasks, v1.TaskQuery{Job: serviceJob, Live: true})
	if err != nil {
		return err
	}
	listed, err := r.master.Tasks(ctx)
	if err != nil {
		return err
	}
	now, earlier := serving(listed), serving(before)
	if len(known) != serviceInstances || len(now) != serviceInstances {
		return fmt.Errorf("%s has %d live tasks, and the master runs %d", serviceJob, len(known), len(now))
	}
	for _, task := range known {
		marked := earlier[task.ID].ID != "" || slices.Contains(starts, start{task: task.ID})
		if task.State != v1.TaskRunning || now[task.ID].ID == "" || !marked {
			return fmt.Errorf("%s is %s, and has not been seen to run", task.ID, task.State)
		}
	}
	return nil
}

func (t *trial) listTasks(ctx context.Context) (listed []mesos.Task, pending []v1.Task, err error) {
	err = await(ctx, "the master lists its tasks", func(ctx context.Context) (err error) {
		listed, err = t.master.Tasks(ctx)
		return err
	})
	if err == nil {
		pending, err = client.All(ctx, t.api.Tasks, v1.TaskQuery{Job: oversizedJob})
	}
	return listed, pending, err
}

func (t *trial) gather(ctx context.Context, until time.Time) (err error) {
	if t.after, t.pendingAfter, err = t.listTasks(ctx); err != nil {
		return err
	}
	jobs, err := client.All(ctx, t.api.Jobs, v1.JobQuery{Brief: true})
	if err != nil {
		return err
	}
	if t.volumesAfter, err = t.readVolumes(ctx); err != nil {
		return err
	}
	t.versions = map[string]int{}
	for _, j := range jobs {
		t.versions[j.Name] = j.Version
	}
	// Just after a change of leader, the reason may rightly be another. The check says so if that lasts.
	_ = await(ctx, "a reason is given", func(ctx context.Context) error {
		oversized, err := t.api.JobBrief(ctx, oversizedJob)
		t.waiting = oversized.Waiting
		var v Verdict
		if checkReasons(&t.evidence, &v); v.Outcome != Held {
			return errors.Join(err, errors.New(v.Detail))
		}
		return nil
	})
	t.starts, t.traffic = t.marks.take(until), t.tap.take()
	for _, early := range t.early {
		if i := slices.Index(t.starts, early); i >= 0 {
			t.starts = slices.Delete(t.starts, i, i+1)
		}
	}
	err = t.history.annotate(ctx, t.traffic)
	t.terms = t.history.allTerms()
	return err
}

// deleteJobs removes the drill's finished jobs, so that the store's size can stay level.
func (t *trial) deleteJobs(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(8)
	for _, w := range t.writes {
		if w.job != triggeredJob && t.versions[w.job] != 0 {
			group.Go(func() error {
				_, err := t.api.DeleteJob(ctx, w.job, v1.Note{})
				return err
			})
		}
	}
	return group.Wait()
}

func (t *trial) note(format string, args ...any) { t.timeline.note(time.Now(), format, args...) }

// strike marks the moment of the fault.
func (t *trial) strike(format string, args ...any) {
	t.fault = time.Now()
	t.timeline.note(t.fault, format, args...)
}

// probe measures the time from the fault until a task that is submitted now runs.
func (t *trial) probe(ctx context.Context) error {
	ran, err := t.runTask(ctx, batchPlacement)
	if err == nil {
		t.recordTakeover(ran, 0)
	}
	return err
}

// recordTakeover leaves out the time for which the fault was kept only so that the status could name it.
func (t *trial) recordTakeover(ran time.Time, kept time.Duration) {
	t.result.Takeover = millis(ran.Sub(t.fault) - kept)
	if kept < time.Millisecond {
		t.timeline.note(ran, "a task that was submitted after the fault runs")
	} else {
		t.timeline.note(ran, "a task that was submitted after the fault runs; the takeover time leaves out %v of waiting for the status", millis(kept))
	}
}
