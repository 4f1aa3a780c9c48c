package drill

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

// The jobs that stand through all drills.
const (
	serviceJob, scheduledJob, triggeredJob, oversizedJob = "web", "tick", "tally", "oversized"

	serviceInstances, serviceMaxUnavailable = 6, 1
	// These two leave no marks. The volumes are in the racks that are lost and drained.
	volumeJob, systemJob, volumeInstances = "store", "shipper", 2
	oversizedMem                          = "900 GiB"

	// Batch work keeps off the rack that is lost, where it could rightly die before it has left its mark.
	drainedRack, lostRack = "r2", "r3"
	batchPlacement        = "placement: {racks: [r1, r2]}\n"

	marking       = "command: '" + markCommand + "'\n"
	workflowTasks = 3
	workflow      = `kind: workflow
steps:
  - {name: map, instances: 2, command: '` + markCommand + `; sleep 0.2', executor: {slots: 2}}
  - {name: reduce, needs: [map], command: '` + markCommand + `'}
` + batchPlacement
)

// put stores a job that is given as YAML without its name, environment and resources.
func (r *rig) put(ctx context.Context, name, text string) (v1.JobResult, error) {
	text += fmt.Sprintf("env: {MARKS: %q}\n", r.marks.path)
	if !strings.Contains(text, "resources:") {
		text += "resources: {cpus: 0.1, mem: 32}\n"
	}
	spec, err := job.ParseOne([]byte(text), name)
	if err != nil {
		return v1.JobResult{}, err
	}
	return r.api.PutJob(ctx, spec, client.PutOptions{})
}

func (r *rig) newName(prefix string) string { return fmt.Sprintf("%s-%d", prefix, r.serial.Add(1)) }

// startWorkload stores the standing jobs.
func (r *rig) startWorkload(ctx context.Context) error {
	standing := map[string]string{
		serviceJob: fmt.Sprintf(`instances: %d
command: '%s; exec sleep 1000000'
ports: 1
placement: {rack_sensitive: true, patience: forever}
budget: {max_unavailable: %d, max_surge: 1}
deploy: {min_healthy: 100ms}
unreachable: {replace_after: 200ms}
drain_delay: 0s
`, serviceInstances, markCommand, serviceMaxUnavailable),
		volumeJob: fmt.Sprintf(`instances: %d
command: exec sleep 1000000
volumes: [{name: data, size: 10}]
placement: {racks: [%s, %s], rack_sensitive: true, patience: forever}
deploy: {min_healthy: 100ms}
drain_delay: 0s
`, volumeInstances, drainedRack, lostRack),
		systemJob:    "kind: system\ncommand: exec sleep 1000000\ndeploy: {min_healthy: 100ms}\ndrain_delay: 0s\n",
		oversizedJob: fmt.Sprintf("instances: 3\nresources: {cpus: 0.1, mem: %s}\n", oversizedMem) + marking,
		// Its schedule is there only so that runs may overlap.
		triggeredJob: fmt.Sprintf("kind: batch\nschedule: '0 0 1 %d *'\noverlap: allow\n", time.Now().AddDate(0, 6, 0).Month()) + marking + batchPlacement,
	}
	for name, text := range standing {
		if _, err := r.put(ctx, name, text); err != nil {
			return err
		}
	}
	scheduled, err := r.put(ctx, scheduledJob, "kind: batch\nschedule: '* * * * * *'\noverlap: allow\ncatch_up: 1h\n"+marking+batchPlacement)
	if err != nil {
		return err
	}
	r.nextTick = scheduled.CreatedAt.Truncate(time.Second).Add(time.Second)
	err = await(ctx, "the services run", func(ctx context.Context) error {
		return cmp.Or(r.serviceSettled(ctx, r.marks.peek(time.Time{}), nil), r.standingSettled(ctx))
	})
	r.marks.take(time.Time{})
	return err
}

// submit stores a new batch job or workflow, and notes the acknowledgement.
func (t *trial) submit(ctx context.Context, prefix, text string, tasks int) (name string, err error) {
	name = t.newName(prefix)
	if _, err = t.put(ctx, name, text); err == nil {
		t.acknowledged(write{name, 1, tasks})
	}
	return name, err
}

func (t *trial) acknowledged(w write) {
	t.writing.Lock()
	defer t.writing.Unlock()
	t.writes = append(t.writes, w)
}

// runTask submits one task, and returns when its process started.
func (t *trial) runTask(ctx context.Context, placement string) (time.Time, error) {
	name, err := t.submit(ctx, "probe", "kind: batch\n"+marking+placement, 1)
	if err != nil {
		return time.Time{}, err
	}
	return t.marks.awaitJob(ctx, name)
}

// writeNext makes the nth write of the steady load.
func (t *trial) writeNext(ctx context.Context, n int) (err error) {
	switch n % 4 {
	case 0:
		_, err = t.submit(ctx, "flow", workflow, workflowTasks)
	case 2:
		_, err = t.submit(ctx, "batch", "kind: batch\ninstances: 2\n"+marking+batchPlacement, 2)
	default:
		var result v1.JobResult
		if result, err = t.api.JobAction(ctx, triggeredJob, v1.Trigger, v1.Note{}); err == nil {
			t.acknowledged(write{triggeredJob, result.StartedRun, 1})
		}
	}
	return err
}

// backlog counts the tasks that have been acknowledged and have not started.
func (t *trial) backlog() (tasks int) {
	for _, s := range t.marks.peek(time.Time{}) {
		if parse(s.task).Job.Name != serviceJob {
			tasks--
		}
	}
	t.writing.Lock()
	defer t.writing.Unlock()
	for _, w := range t.writes {
		tasks += w.tasks
	}
	return tasks
}

// load writes steadily until stop is closed. A write that has begun is seen through, so that its outcome is known.
// It waits while the backlog is full: agents on a busy machine start tasks more slowly than it could ask for them.
func (t *trial) load(ctx context.Context, stop <-chan struct{}) error {
	const interval, maxBacklog = 150 * time.Millisecond, 30
	for n := 0; ; {
		if t.backlog() < maxBacklog {
			if err := t.writeNext(ctx, n); err != nil {
				return fmt.Errorf("a client with every replica's address saw an error: %w", err)
			}
			n++
		}
		select {
		case <-stop:
			return nil
		case <-time.After(interval):
		}
	}
}
