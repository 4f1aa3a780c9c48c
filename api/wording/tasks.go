package wording

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// TroubleFirst chooses the few tasks that stand for a job or run: those in trouble, then the live ones, then the rest.
// more says that the query's limit left some out.
func TroubleFirst(list func(v1.TaskQuery) (v1.List[v1.Task], error), q v1.TaskQuery) (tasks []v1.Task, more bool, err error) {
	troubled, live := q, q
	troubled.Troubled, live.Live = true, true
	for _, query := range slices.Compact([]v1.TaskQuery{troubled, live, q}) {
		page, err := list(query)
		if err != nil {
			return nil, false, err
		}
		for _, task := range page.Items {
			if !slices.ContainsFunc(tasks, func(t v1.Task) bool { return t.ID == task.ID }) {
				tasks = append(tasks, task)
			}
		}
		if page.Next != "" || len(tasks) > q.Limit {
			return tasks[:min(len(tasks), q.Limit)], true, nil
		}
	}
	return tasks, false, nil
}

// Failure says when and where an attempt failed, and how.
func Failure(f *v1.Failure) string {
	text := Ago(f.At) + Labelled(" on ", f.Host)
	if f.Run > 0 {
		text += fmt.Sprint(", in run ", f.Run)
	}
	return text + Labelled(": ", f.Message)
}

// MemberName names one process of a task with sidecars.
func MemberName(m v1.Member) string { return cmp.Or(m.Name, "(main)") }

// MemberCondition is TaskCondition for one process of a task.
func MemberCondition(m v1.Member) string {
	return TaskCondition(v1.Task{State: m.State, Health: m.Health, Healthy: m.Health == "" || m.Health == "healthy"})
}

// Sidecars names a spec's sidecars. It is empty if it has none.
func Sidecars(spec *job.Spec) string {
	var names []string
	for _, sidecar := range spec.Sidecars {
		names = append(names, sidecar.Name)
	}
	return strings.Join(names, ", ")
}

// Needs says what each task of a job asks for, with its sidecars. Of a workflow whose steps differ, it names the first few.
func Needs(spec *job.Spec) string {
	const most, unit = 3, float64(resource.Unit)
	stages := spec.Stages()
	describe := func(stage *job.Stage) string {
		need := stage.Need
		return Resources(v1.Resources{CPUs: float64(need.CPUs) / unit, Mem: float64(need.Mem) / unit, Disk: float64(need.Disk) / unit, GPUs: float64(need.GPUs) / unit})
	}
	if !slices.ContainsFunc(stages, func(stage *job.Stage) bool { return stage.Need != stages[0].Need }) {
		return describe(stages[0])
	}
	var texts []string
	for _, stage := range stages[:min(len(stages), most)] {
		texts = append(texts, stage.Name+": "+describe(stage))
	}
	if len(stages) > most {
		texts = append(texts, "and "+Count(len(stages)-most, "more step"))
	}
	return strings.Join(texts, "; ")
}

// Measure is a task's use of one resource.
type Measure struct {
	Name, Text string
	v1.Use
}

// Usage sets what a task uses beside what it asked for. It leaves out a disk that was neither asked for nor measured.
func Usage(u v1.TaskUsage) (measures []Measure) {
	add := func(name string, use v1.Use, amount func(float64) string, both func(used, asked float64) string) {
		text := amount(use.Asked) + " asked for; its use is unknown: " + use.Unknown
		if use.Used != nil {
			text = both(*use.Used, use.Asked) + " in use"
		}
		measures = append(measures, Measure{name, text, use})
	}
	sizes := func(used, asked float64) string { return SizeOutOf(used, " of ", asked) }
	add("CPUs", u.CPUs, CPUs, func(used, asked float64) string { return CPUs(used) + " of " + CPUs(asked) })
	add("Memory", u.Mem, Size, sizes)
	if u.Disk.Asked > 0 || u.Disk.Used != nil {
		add("Disk", u.Disk, Size, sizes)
	}
	return measures
}

// SharedUsage warns that the figures are not the task's alone. It is empty if they are.
func SharedUsage(u v1.TaskUsage) string {
	if u.Executor == "" {
		return ""
	}
	if u.WithSidecars {
		return "these figures are those of all its processes, sidecars and executor included"
	}
	return "these figures are those of its whole executor, with " + Count(u.ExecutorTasks, "task")
}
