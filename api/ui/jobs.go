package ui

import (
	"cmp"
	"maps"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/base/natural"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	maxRackRows  = 12
	maxLabels    = 20
	maxVersions  = 10 // on one page
	maxChanges   = 30 // of one version
	maxSpecItems = 20 // of inputs, and of steps
)

func jobList(r *request) (page, error) {
	q := v1.JobQuery{Page: r.paging(), Prefix: r.param("prefix"), Kind: job.Kind(r.param("kind")), State: v1.JobState(r.param("state")), Brief: true}
	if q.Search = r.param("search"); q.State == "below_budget" {
		q.State, q.BelowBudget = "", true
	}
	list := r.view.Jobs(r.Context(), q)
	return page{Template: "jobs", Title: "Jobs", Section: "jobs", Data: listing[v1.JobQuery, v1.Job]{q, list.Items, r.pager(list.Next)}}, nil
}

// jobTab is one of a job's pages.
type jobTab struct {
	Job     v1.Job
	Tab     string
	Buttons []button
	Body    any
}

func (r *request) jobPage(tab string, body func(v1.Job) (any, error)) (page, error) {
	j, err := r.view.Job(r.Context(), r.PathValue("name"), false)
	if err != nil {
		return page{}, err
	}
	data := jobTab{Job: j, Tab: tab, Buttons: r.buttons(jobs, j.Name, r.jobVerbs(j)...)}
	data.Body, err = body(j)
	return page{Template: "job_" + tab, Title: j.Name, Section: "jobs", Data: data}, err
}

type summary struct {
	Waiting some[v1.Waiting]
	WayOn   []button // from an unfinished deploy
	Racks   some[rackShare]
	Labels  some[string]
	Steps   *steps
	Tasks   someTasks
	Volumes v1.List[v1.Volume]
	Events  []v1.Event
}

func jobSummary(r *request) (page, error) {
	return r.jobPage("summary", func(j v1.Job) (any, error) {
		// Between its runs a scheduled job waits for its next time. That is among the details, and is no trouble.
		reasons := slices.DeleteFunc(wording.Reasons(j), func(w v1.Waiting) bool {
			return w.Reason == string(placement.Scheduled) && j.State != v1.JobRunning && j.Counts.Pending == 0
		})
		s := summary{
			Waiting: first(maxReasons, reasons), Racks: byRack(r.view.State, j), Volumes: r.someVolumes(v1.VolumeQuery{Job: j.Name}),
			Events: r.latestEvents(v1.EventQuery{Job: j.Name, Tail: recentEvents}),
		}
		if d := j.Deploy; d != nil && d.State == v1.DeployPaused {
			s.WayOn = append(r.buttons(jobs, j.Name, "restart"), numbered(d.From, r.buttons(jobs, j.Name, "rollback"))...)
		} else if d != nil {
			s.WayOn = r.buttons(jobs, j.Name, r.deployVerbs(j)...)
		}
		if j.Spec != nil {
			s.Labels = first(maxLabels, slices.Sorted(maps.Keys(j.Spec.Labels)))
		}
		if run, err := r.view.Run(j.Name, int32(j.Run)); err == nil {
			s.Steps = drawSteps(j.Name, run)
		} else if j.Kind == job.Workflow && j.Spec != nil {
			s.Steps = drawSteps(j.Name, firstRun(j.Spec))
		}
		var err error
		// A service that has nothing alive shows the ended tasks, since they say what went wrong.
		alive := !j.Kind.Finishes() && j.Counts.Running > 0
		s.Tasks, err = r.someTasks(v1.TaskQuery{Job: j.Name, Run: j.Run, Live: alive})
		return s, err
	})
}

// firstRun is how a workflow that has not run yet will start.
func firstRun(spec *job.Spec) (run v1.Run) {
	for i, stage := range spec.Stages() {
		run.Steps = append(run.Steps, v1.RunStep{Name: stage.Name, Needs: spec.Steps[i].Needs, State: v1.JobPending, Instances: stage.Instances})
	}
	return run
}

// rackShare counts a job's placed tasks in one rack.
type rackShare struct {
	Rack         string
	State        state.MachineState
	Tasks, Ready int
	Most         int // the tasks of the fullest rack
}

// byRack keeps the fullest racks.
func byRack(stored *state.State, j v1.Job) some[rackShare] {
	shares := map[string]*rackShare{}
	for t := range stored.RunTasks(stored.Job(j.Name).Key, int32(j.Run)) {
		if !t.State.Placed() {
			continue
		}
		share := shares[t.Rack]
		if share == nil {
			share = &rackShare{Rack: t.Rack}
			shares[t.Rack] = share
		}
		if share.Tasks++; t.Ready() {
			share.Ready++
		}
	}
	fullest := first(maxRackRows, slices.SortedFunc(maps.Values(shares), func(a, b *rackShare) int {
		return cmp.Or(cmp.Compare(b.Tasks, a.Tasks), natural.Compare(a.Rack, b.Rack))
	}))
	shown := some[rackShare]{More: fullest.More}
	for _, share := range fullest.Items {
		if rack := stored.Rack(share.Rack); rack != nil {
			share.State = rack.State
		}
		share.Most = fullest.Items[0].Tasks
		shown.Items = append(shown.Items, *share)
	}
	slices.SortFunc(shown.Items, func(a, b rackShare) int { return natural.Compare(a.Rack, b.Rack) })
	return shown
}

type revision struct {
	v1.Version
	Changes some[v1.Change]
	Buttons []button
}

func jobHistory(r *request) (page, error) {
	return r.jobPage("history", func(j v1.Job) (any, error) {
		if err := r.BeginHistory(r.Context(), r.view, j.Name); err != nil {
			return nil, err
		}
		list, err := r.view.Versions(j.Name, v1.Page{Limit: maxVersions, After: r.param("after")})
		history := listing[any, revision]{Pager: r.pager(list.Next)}
		for _, version := range list.Items {
			item := revision{Version: version, Changes: first(maxChanges, version.Diff)}
			if !version.Current {
				item.Buttons = numbered(version.Number, r.buttons(jobs, j.Name, "rollback"))
			}
			history.Items = append(history.Items, item)
		}
		return history, err
	})
}

func jobRuns(r *request) (page, error) {
	return r.jobPage("runs", func(j v1.Job) (any, error) {
		list, err := r.view.Runs(j.Name, r.paging())
		return listing[any, v1.Run]{Items: list.Items, Pager: r.pager(list.Next)}, err
	})
}

type runPage struct {
	Run     v1.Run
	Steps   *steps
	Tasks   someTasks
	Buttons []button
}

func jobRun(r *request) (page, error) {
	return r.jobPage("run", func(j v1.Job) (any, error) {
		number, err := wholeNumber("run", r.PathValue("number"))
		if err != nil {
			return nil, err
		}
		run, err := r.view.Run(j.Name, int32(number))
		if err != nil {
			return nil, err
		}
		data := runPage{Run: run, Steps: drawSteps(j.Name, run)}
		if r.allows(j, v1.Retry) && r.canContinue(j, number) {
			data.Buttons = numbered(number, r.buttons(jobs, j.Name, "retry"))
		}
		data.Tasks, err = r.someTasks(v1.TaskQuery{Job: j.Name, Run: number})
		return data, err
	})
}

type specPage struct {
	YAML      string
	Shortened bool
	HidesEnv  bool
}

func jobSpec(r *request) (page, error) {
	return r.jobPage("spec", func(j v1.Job) (any, error) {
		data := specPage{HidesEnv: !r.Token().SeesEnv()}
		if j.Spec == nil {
			return data, nil
		}
		spec := *j.Spec
		spec.Inputs, spec.Steps = shorten(spec.Inputs, &data.Shortened), shorten(spec.Steps, &data.Shortened)
		for i := range spec.Steps {
			step := &spec.Steps[i]
			step.Inputs, step.Needs = shorten(step.Inputs, &data.Shortened), shorten(step.Needs, &data.Shortened)
		}
		text, err := spec.YAML()
		data.YAML = string(text)
		return data, err
	})
}

// shorten returns a copy of the first items, and notes if it left any out.
func shorten[T any](items []T, shortened *bool) []T {
	kept := first(maxSpecItems, items)
	*shortened = *shortened || kept.More > 0
	return slices.Clone(kept.Items)
}
