package view

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/natural"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Agents lists agents by host, in natural order, and ID.
func (v View) Agents(ctx context.Context, q v1.AgentQuery) (v1.List[v1.Agent], error) {
	var after state.Agent
	if q.After != "" {
		host, id, cut := strings.Cut(q.After, "/")
		host, err := url.PathUnescape(host)
		if !cut || err != nil {
			return v1.List[v1.Agent]{}, badCursor(q.After)
		}
		after = state.Agent{Host: host, ID: id}
	}
	candidates, found, whole := v.State.Agents(""), search(q.Search), strings.TrimSpace(q.Search)
	if rack := v.rackNamed(q.Rack); rack != "" {
		candidates = v.State.AgentsOf(rackTarget(rack))
	}
	page, next := paged(pagedInOrder(where(candidates, func(a *state.Agent) bool {
		return (found(a.Host) || a.ID == whole || a.IP == whole) && byHost(a, &after) > 0 && !v.State.Superseded(a) &&
			(q.State == "" || q.State == v1.MachineState(v.State.AgentState(a)))
	}), byHost, q.Limit), q.Limit, func(a *state.Agent) string { return url.PathEscape(a.Host) + "/" + a.ID })

	list := v1.List[v1.Agent]{Items: convert(page, v.agent), Next: next}
	var drains drainSet
	for _, item := range list.Items {
		// What blocks a rack is told once, with the rack.
		if item.Drain != nil && item.Intent.Scope != string(state.RackScope) {
			drains.add(hostTarget(item.Host), item.Drain)
		}
	}
	v.addBlockers(ctx, drains)
	return list, nil
}

func byHost(a, b *state.Agent) int {
	return cmp.Or(natural.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID))
}

func hostTarget(name string) state.Target { return state.Target{Scope: state.HostScope, Name: name} }
func rackTarget(name string) state.Target { return state.Target{Scope: state.RackScope, Name: name} }

// Agent returns the agent with this ID, or the one that stands for this host.
func (v View) Agent(ctx context.Context, name string) (v1.Agent, error) {
	a := v.findAgent(name)
	if a == nil {
		return v1.Agent{}, failure.NotFound.Errorf("there is no agent or host named %q", name)
	}
	item := v.agent(a)
	var drains drainSet
	drains.add(hostTarget(a.Host), item.Drain)
	v.addBlockers(ctx, drains)
	return item, nil
}

// AgentRecords returns the records that a name stands for: one agent by its ID, or all of a host's.
func (v View) AgentRecords(name string) []*state.Agent {
	a := v.findAgent(name)
	if a == nil {
		return nil
	} else if v.State.Superseded(a) {
		return []*state.Agent{a}
	}
	return slices.Collect(v.State.AgentsOf(hostTarget(a.Host)))
}

func (v View) findAgent(name string) *state.Agent {
	if a := v.State.Agent(name); a != nil || name == "" {
		return a
	}
	host, _ := scheduler.Resolve(&v.State.Reader, hostTarget(name), v.HostSuffix)
	return v.State.FindAgent(host.Name)
}

func (v View) agent(a *state.Agent) v1.Agent {
	governing := v.State.Governing(a.Host, a.Rack)
	item := v1.Agent{
		ID: a.ID, Host: a.Host, Rack: a.Rack, State: v1.MachineState(v.State.AgentState(a)), IP: a.IP, Attributes: a.Attributes,
		Liveness: string(a.Liveness), Since: instant(a.Since), UnheardSince: instant(a.UnheardSince), Deactivated: a.Deactivated, Tasks: v.tasksOn(a),
		Total: resources(a.Total), Used: resources(v.usedOn(a)), Intent: intent(governing), Drain: v.drain(hostTarget(a.Host), governing),
		Tag: scheduler.MachineTag(&v.State.Reader, hostTarget(a.Host)),
	}
	for _, disk := range a.Disks {
		item.Disks = append(item.Disks, v1.Disk{Kind: string(disk.Kind), Root: disk.Root, Size: mebibytes(disk.Size)})
	}
	if a.Maintenance != (state.Window{}) {
		item.Maintenance = &v1.Window{Start: instant(a.Maintenance.Start), End: instant(a.Maintenance.End)}
	}
	return item
}

// tasksOn counts the token's tasks on an agent.
func (v View) tasksOn(a *state.Agent) (n int) {
	if v.Token.Prefix == "" {
		return int(v.State.Usage(a.ID).Tasks)
	}
	for t := range v.State.AgentTasks(a.ID) {
		if v.Token.Covers(t.ID.Job.Name) {
			n++
		}
	}
	return n
}

// Racks lists racks by ID, in natural order.
func (v View) Racks(ctx context.Context, q v1.RackQuery) v1.List[v1.Rack] {
	found := search(q.Search)
	page, next := paged(pagedInOrder(where(v.State.Racks(), func(r *state.Rack) bool {
		return natural.Compare(r.ID, q.After) > 0 && found(r.ID) && matches(q.State, v1.MachineState(r.State))
	}), func(a, b *state.Rack) int { return natural.Compare(a.ID, b.ID) }, q.Limit), q.Limit, func(r *state.Rack) string { return r.ID })
	return v1.List[v1.Rack]{Items: v.racks(ctx, page), Next: next}
}

// Rack returns one rack.
func (v View) Rack(ctx context.Context, id string) (v1.Rack, error) {
	r := v.State.Rack(id)
	if r == nil {
		return v1.Rack{}, failure.NotFound.Errorf("there is no rack named %q", id)
	}
	return v.racks(ctx, []*state.Rack{r})[0], nil
}

func (v View) racks(ctx context.Context, racks []*state.Rack) []v1.Rack {
	var drains drainSet
	items := convert(racks, func(r *state.Rack) v1.Rack {
		item := v1.Rack{
			ID: r.ID, State: v1.MachineState(r.State), Total: resources(r.Total),
			Used: resources(v.usedIn(r)), Intent: intent(r.Intent), Drain: v.drain(rackTarget(r.ID), r.Intent),
			Tag: scheduler.MachineTag(&v.State.Reader, rackTarget(r.ID)),
		}
		for _, a := range r.Agents {
			countMachine(&item.Agents, v.State.AgentState(a))
		}
		for a := range v.State.AgentsOf(rackTarget(r.ID)) {
			item.Tasks += v.tasksOn(a)
		}
		drains.add(rackTarget(r.ID), item.Drain)
		return item
	})
	v.addBlockers(ctx, drains)
	return items
}

func countMachine(c *v1.MachineCounts, s state.MachineState) {
	c.Total++
	switch s {
	case state.Active:
		c.Active++
	case state.Frozen:
		c.Frozen++
	case state.Decommissioning:
		c.Decommissioning++
	case state.Decommissioned:
		c.Decommissioned++
	case state.Deactivated:
		c.Deactivated++
	case state.Unheard:
		c.Unheard++
	case state.Dead:
		c.Dead++
	}
}

func intent(i *state.Intent) *v1.Intent {
	if i == nil {
		return nil
	}
	item := &v1.Intent{
		Want: v1.MachineVerb(i.Want), Scope: string(i.Target.Scope), Actor: i.Actor, Reason: i.Reason,
		Since: instant(i.Since), Deadline: instant(i.Deadline), DeadlineActor: i.DeadlineActor, ForgetWhenGone: i.Forget, Volumes: v1.VolumePolicy(i.Volumes),
	}
	if i.KillAtDeadline {
		item.OnDeadline = v1.KillAtDeadline
	} else if !item.Deadline.IsZero() {
		item.OnDeadline = v1.FailAtDeadline
	}
	return item
}
