package ui

import (
	"cmp"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// maxReasons is how many blockers or reasons for waiting are shown.
const maxReasons = 10

// listing is one page of a list, with the query that selected it.
type listing[Q, T any] struct {
	Query Q
	Items []T
	Pager pager
}

func agentList(r *request) (page, error) {
	q := v1.AgentQuery{Page: r.paging(), Rack: r.param("rack"), State: v1.MachineState(r.param("state"))}
	q.Search = cmp.Or(r.param("search"), r.param("host"))
	list, err := r.view.Quiet().Agents(r.Context(), q)
	data := listing[v1.AgentQuery, v1.Agent]{q, list.Items, r.pager(list.Next)}
	return page{Template: "agents", Title: "Agents", Section: "agents", Data: data}, err
}

func rackList(r *request) (page, error) {
	q := v1.RackQuery{Page: r.paging(), Search: r.param("search"), State: v1.MachineState(r.param("state"))}
	list := r.view.Quiet().Racks(r.Context(), q)
	return page{Template: "racks", Title: "Racks", Section: "racks", Data: listing[v1.RackQuery, v1.Rack]{q, list.Items, r.pager(list.Next)}}, nil
}

// machine is what the pages of an agent and of a rack share.
type machine struct {
	Intent     *v1.Intent
	Drain      *v1.Drain
	Blocked    some[v1.Blocker]
	HasVolumes bool
	Buttons    []button
	Events     []v1.Event
}

func newMachine(intent *v1.Intent, drain *v1.Drain) machine {
	m := machine{Intent: intent, Drain: drain}
	if drain != nil {
		m.Blocked = first(maxReasons, drain.Blocked)
	}
	return m
}

func agentDetail(r *request) (page, error) {
	a, err := r.view.Agent(r.Context(), r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	m, held := newMachine(a.Intent, a.Drain), r.someVolumes(v1.VolumeQuery{Host: a.Host})
	m.HasVolumes = len(held.Items) > 0
	m.Buttons = r.buttons(agents, r.PathValue("name"), r.machineVerbs(state.HostScope, a.State, m, r.view.AgentRecords(a.ID))...)
	m.Events = r.latestEvents(v1.EventQuery{Host: a.Host, Tail: recentEvents})
	tasks, err := r.someTasks(v1.TaskQuery{Host: a.ID, Live: true})
	data := struct {
		Agent   v1.Agent
		Machine machine
		Tasks   []v1.Task
		Volumes v1.List[v1.Volume]
	}{a, m, tasks.Items, held}
	return page{Template: "agent", Title: a.Host, Section: "agents", Data: data}, err
}

func rackDetail(r *request) (page, error) {
	rack, err := r.view.Rack(r.Context(), r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	m := newMachine(rack.Intent, rack.Drain)
	m.HasVolumes = rack.Drain != nil && len(r.someVolumes(v1.VolumeQuery{Rack: rack.ID}).Items) > 0
	records := slices.Collect(r.view.State.AgentsOf(state.Target{Scope: state.RackScope, Name: rack.ID}))
	m.Buttons = r.buttons(racks, rack.ID, r.machineVerbs(state.RackScope, rack.State, m, records)...)
	m.Events = r.latestEvents(v1.EventQuery{Rack: rack.ID, Tail: recentEvents})
	tiles, err := r.agentTiles(rack.ID, rack.Agents.Total > maxNamedAgents)
	data := struct {
		Rack    v1.Rack
		Machine machine
		Tiles   agentTiles
	}{rack, m, tiles}
	return page{Template: "rack", Title: "Rack " + rack.ID, Section: "racks", Data: data}, err
}
