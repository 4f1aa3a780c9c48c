package sim

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// The specs are such that every service fits, with its surge, while any one rack is closed.
const maxInstances = 3

// largeJobs are sizes for which a step, a commit and a batch of calls each hold only a part of the work.
var largeJobs = []int{2600, 4500}

func seconds(n int) *job.Duration { return new(job.Duration(time.Duration(n) * time.Second)) }

func mebibytes(n int) job.Size { return job.Size(resource.Milli(n) * resource.Unit) }

func (w *world) serviceSpec(name string) job.Spec {
	spec := job.Spec{Name: name, Kind: job.Service, Instances: new(1 + w.random.IntN(maxInstances)), Template: w.template(serves)}
	spec.Resources.CPUs = pick[job.Count](w, 100, 300, 500)
	spec.Ports = make(job.Ports, w.random.IntN(2))
	spec.Unreachable = &job.Unreachable{ReplaceAfter: seconds(pick(w, 0, 3, 10, 60))}
	spec.DrainDelay = seconds(pick(w, 0, 1, 3))
	spec.Deploy = &job.Deploy{MinHealthy: seconds(pick(w, 0, 2, 3)), Deadline: *seconds(pick(w, 20, 40)), OnFailure: pick(w, job.Rollback, job.Rollback, job.Pause)}
	if w.chance(0.6) {
		spec.Health = &job.Health{Command: "true", Interval: *seconds(1), Timeout: *seconds(1), Grace: seconds(pick(w, 2, 2, 3600)), Failures: pick(w, 1, 3)}
	}
	if w.chance(0.6) {
		shares := pick(w, [2]job.Share{{Value: 1}, {}}, [2]job.Share{{Value: 1}, {Value: 1}}, [2]job.Share{{}, {Value: 2}},
			[2]job.Share{{Value: 50, Percent: true}, {Value: 25, Percent: true}})
		spec.Budget = &job.Budget{MaxUnavailable: &shares[0], MaxSurge: &shares[1]}
	}
	return spec
}

func (w *world) template(behaviour string) job.Template {
	t := job.Template{Args: []string{behaviour}, Resources: job.Resources{CPUs: pick[job.Count](w, 500, 1500, 2000), Mem: mebibytes(128)}}
	t.Priority, t.KillGrace = new(w.random.IntN(2)), seconds(3)
	t.Placement = job.Placement{RackSensitive: w.chance(0.4), Agents: pick(w, job.Greedy, job.Greedy, job.Optimistic, job.Separate), Patience: seconds(pick(w, 1, 5))}
	if t.Placement.Agents != job.Separate && w.chance(0.2) {
		t.Placement.Racks = pick(w, racks[:2], racks[1:])
	}
	if w.chance(0.15) {
		t.Placement.PreferHosts = []string{pick(w, w.master.hosts...).name}
	}
	return t
}

func (w *world) batchTemplate() job.Template {
	t := w.template(pick(w, works, works, works, works, works, crashes, hangs, bloats))
	t.Retries, t.Revocable = new(w.random.IntN(3)), new(w.chance(0.15))
	if t.Args[0] == hangs || w.chance(0.2) {
		t.Timeout = seconds(4)
	}
	if t.Args[0] == bloats {
		t.Resources.MaxMem = mebibytes(pick(w, 200, 512))
	}
	if w.chance(0.3) {
		t.Resources.CPUs = 500
		t.Executor = &job.Executor{Slots: 2, Resources: job.Resources{CPUs: 100, Mem: mebibytes(64), Disk: mebibytes(10)}}
		t.Executor.Command = pick(w, "", "executor")
	}
	if w.chance(0.2) {
		t.Unreachable = &job.Unreachable{ReplaceAfter: seconds(5)}
	}
	return t
}

func (w *world) batchSpec(name string) job.Spec {
	spec := job.Spec{Name: name, Kind: job.Batch, Instances: new(1 + w.random.IntN(maxInstances)), Template: w.batchTemplate()}
	if w.chance(0.35) {
		spec.Schedule, spec.Overlap = "* * * * *", pick(w, job.Skip, job.Queue, job.Allow, job.Replace)
		spec.CatchUp = pick(w, &job.CatchUp{Latest: true}, &job.CatchUp{Within: *seconds(180)}, &job.CatchUp{})
	}
	return spec
}

func (w *world) workflowSpec(name string) job.Spec {
	spec := job.Spec{Name: name, Kind: job.Workflow}
	for i := range 2 + w.random.IntN(2) {
		step := job.Step{Name: fmt.Sprint("step", i), Instances: new(1 + w.random.IntN(2)), Template: w.batchTemplate()}
		for _, earlier := range spec.Steps {
			if w.chance(0.7) {
				step.Needs = append(step.Needs, earlier.Name)
			}
		}
		spec.Steps = append(spec.Steps, step)
	}
	return spec
}

// enlarge gives a job enough small instances for the core to make its tasks bit by bit.
func enlarge(spec *job.Spec, instances int) {
	spec.Instances, spec.Ports, spec.Executor, spec.Schedule, spec.Overlap, spec.CatchUp = &instances, nil, nil, "", "", nil
	spec.Resources, spec.Placement.Agents = job.Resources{CPUs: job.Count(max(2000/instances, 1)), Mem: job.Size(resource.Unit / 2)}, job.Greedy
	spec.Placement.Racks, spec.Revocable = nil, nil
	if spec.Kind == job.Service {
		spec.Budget = &job.Budget{MaxUnavailable: &job.Share{Value: 25, Percent: true}, MaxSurge: &job.Share{Value: 25, Percent: true}}
	}
}

func (w *world) normalized(spec job.Spec) *job.Spec {
	if err := spec.Normalize(); err != nil {
		panic(err)
	}
	return &spec
}
