package api

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
)

func TestListsAreSearchedInAnyCaseAndPagedInNaturalOrder(t *testing.T) {
	f := start(t)
	for _, name := range []string{"job-10", "job-2", "job-1", "job-11", "job-9"} {
		f.put(name, once)
	}
	f.put("job-3", huge)
	one, order := v1.Page{Limit: 1}, []string{"job-1", "job-2", "job-3", "job-9", "job-10", "job-11"}
	jobs := func(q v1.JobQuery) []string {
		return each(must(client.All(f.ctx, f.Jobs, q))(t), func(j v1.Job) string { return j.Name })
	}
	tasks := func(q v1.TaskQuery) []string {
		return slices.Compact(each(must(client.All(f.ctx, f.Tasks, q))(t), func(task v1.Task) string { return task.Job }))
	}
	same(t, jobs(v1.JobQuery{Page: one}), order)
	same(t, tasks(v1.TaskQuery{Page: one}), order)
	same(t, tasks(v1.TaskQuery{Page: one, Prefix: "job"}), order)
	same(t, jobs(v1.JobQuery{Page: one, Search: " JOB 1"}), []string{"job-1", "job-10", "job-11"})
	same(t, tasks(v1.TaskQuery{Job: " Job-9 "}), []string{"job-9"})

	for _, text := range []string{"3", "Agent-3", " agent 3 ", "S3"} {
		same(t, each(must(f.Agents(f.ctx, v1.AgentQuery{Search: text}))(t).Items, func(a v1.Agent) string { return a.ID }), []string{"S3"})
	}
}

func TestEventsAreNarrowedToARackOrHost(t *testing.T) {
	f := start(t)
	must(f.AgentAction(f.ctx, "agent-1", v1.Freeze, v1.MachineOptions{}))(t)
	must(f.AgentAction(f.ctx, "agent-3", v1.Freeze, v1.MachineOptions{}))(t)
	must(f.RackAction(f.ctx, "r2", v1.Freeze, v1.MachineOptions{}))(t)
	freezes := func(q v1.EventQuery) (types []string) {
		for _, e := range must(f.Events(f.ctx, q))(t).Items {
			if strings.HasSuffix(e.Type, ".freeze") {
				types = append(types, e.Type)
			}
		}
		return types
	}
	same(t, freezes(v1.EventQuery{Rack: "R2"}), []string{"agent.freeze", "rack.freeze"})
	same(t, freezes(v1.EventQuery{Rack: "r1"}), []string{"agent.freeze"})
	same(t, freezes(v1.EventQuery{Host: "Agent-1"}), []string{"agent.freeze"})
	same(t, freezes(v1.EventQuery{Host: "agent-2"}), nil)
}
