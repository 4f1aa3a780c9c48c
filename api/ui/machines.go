package ui

import (
	"net/url"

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
	host := r.param("host")
	if host != "" && q.After == "" {
		q.After = url.PathEscape(host) + "/"
	}
	list, err := r.view.Quiet().Agents(r.Context(), q)
	data := struct {
		listing[v1.AgentQuery, v1.Agent]
		Host string
	}{listing[v1.AgentQuery, v1.Agent]{q, list.Items, r.pager(list.Next)}, host}
	return page{Template: "agents", Title: "Agents", Section: "agents", Data: data}, err
}

func rackList(r *request) (page, error) {
	q := v1.RackQuery{Page: r.paging(), State: v1.MachineState(r.param("state"))}
	list := r.view.Quiet().Racks(r.Context(), q)
	return page{Template: "racks", Title: "Racks", Section: "racks", Data: listing[v1.RackQuery, v1.Rack]{q, list.Items, r.pager(list.Next)}}, nil
}

// machine is what the pages of an agent and of a rack share.
type machine struct {
	Intent  *v1.Intent
	Drain   *v1.Drain
	Blocked some[v1.Blocker]
	Buttons []button
	Events  []v1.Event
}

func newMachine(intent *v1.Intent, drain *v1.Drain) machine {
	m := machine{Intent: intent, Drain: drain}
	if drain != nil {
		m.Blocked = first(maxReasons, drain.Blocked)
	}
	return m
}

// machineVerbs lists what would change a host or rack. It cannot lift an intent of another scope.
func machineVerbs(scope string, now v1.MachineState, intent *v1.Intent, drain *v1.Drain) (verbs []string) {
	if intent != nil && intent.Scope == scope {
		verbs = append(verbs, "activate")
	}
	if intent == nil {
		verbs = append(verbs, "freeze")
	}
	if drain == nil || drain.Failed {
		verbs = append(verbs, "decommission")
	}
	if now == v1.Dead || now == v1.Unheard {
		verbs = append(verbs, "gone")
	}
	if now == v1.Dead {
		verbs = append(verbs, "forget")
	}
	return verbs
}

func agentDetail(r *request) (page, error) {
	a, err := r.view.Agent(r.Context(), r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	m := newMachine(a.Intent, a.Drain)
	m.Buttons = r.buttons(agents, r.PathValue("name"), machineVerbs("host", a.State, a.Intent, a.Drain)...)
	m.Events = r.eventsAbout(func(e *state.Event) bool { return e.Host == a.Host })
	tasks, err := r.view.Tasks(v1.TaskQuery{Host: a.ID, Live: true, Page: v1.Page{Limit: previewTasks}})
	data := struct {
		Agent   v1.Agent
		Machine machine
		Tasks   []v1.Task
	}{a, m, tasks.Items}
	return page{Template: "agent", Title: a.Host, Section: "agents", Data: data}, err
}

func rackDetail(r *request) (page, error) {
	rack, err := r.view.Rack(r.Context(), r.PathValue("name"))
	if err != nil {
		return page{}, err
	}
	m := newMachine(rack.Intent, rack.Drain)
	m.Buttons = r.buttons(racks, rack.ID, machineVerbs("rack", rack.State, rack.Intent, rack.Drain)...)
	m.Events = r.eventsAbout(func(e *state.Event) bool { return e.Rack == rack.ID })
	tiles, err := r.agentTiles(rack.ID, rack.Agents.Total > maxNamedAgents)
	data := struct {
		Rack    v1.Rack
		Machine machine
		Tiles   agentTiles
	}{rack, m, tiles}
	return page{Template: "rack", Title: "Rack " + rack.ID, Section: "racks", Data: data}, err
}
