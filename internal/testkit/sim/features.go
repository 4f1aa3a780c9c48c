package sim

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// This file has what Options.Features adds to the workload. Without it, nothing here draws a random number.

// addFeatures gives a job some of volumes, sidecars, canaries and rules, or makes it a system job. It still fits while any one rack is closed.
func (w *world) addFeatures(spec *job.Spec) {
	if spec.Kind == job.Workflow {
		return
	}
	if spec.Executor == nil && (spec.Revocable == nil || !*spec.Revocable) && w.chance(0.4) {
		sidecar := job.Sidecar{Name: "side", Args: []string{serves}, Resources: job.Resources{CPUs: 100, Mem: mebibytes(8)}, Ports: make(job.Ports, w.random.IntN(2))}
		if spec.Kind == job.Batch {
			sidecar.Args[0] = pick(w, serves, serves, works, crashes)
		} else if spec.Health != nil && w.chance(0.5) {
			sidecar.Health = new(*spec.Health)
		}
		spec.Sidecars = []job.Sidecar{sidecar}
	}
	rules := []job.Rule{{Attribute: "zone", Spread: true}}
	if placement := &spec.Placement; placement.Racks == nil && placement.Agents != job.Separate {
		rules = append(rules, job.Rule{Attribute: job.HostAttribute, Unlike: "h[14]"}, job.Rule{Attribute: "zone", MaxPer: 4}, job.Rule{Attribute: job.RackAttribute, MaxPer: 3})
	}
	if w.chance(0.6) {
		spec.Placement.Rules = []job.Rule{pick(w, rules...)}
	}
	if spec.Kind != job.Service {
		return
	}
	if w.chance(0.4) {
		spec.Deploy.Canary, spec.Deploy.PromoteAfter = pick(w, &job.Share{Value: 1}, &job.Share{Value: 50, Percent: true}), pick(w, nil, seconds(4))
	}
	inPlace := &job.Budget{MaxUnavailable: &job.Share{Value: pick(w, 1, 1, 2)}}
	switch w.random.IntN(3) {
	case 0:
		spec.Volumes, spec.Budget = []job.Volume{{Name: "data", Size: mebibytes(5)}, {Name: "log", Size: mebibytes(2)}}[:pick(w, 1, 1, 2)], inPlace
		// A limit could bar an instance from the host of its volumes for ever.
		spec.Placement.Agents, spec.Placement.Rules = pick(w, job.Greedy, job.Optimistic), rules[:w.random.IntN(2)]
	case 1:
		spec.Kind, spec.Instances, spec.Budget, spec.Resources.CPUs = job.System, nil, inPlace, 100
		spec.Placement = job.Placement{Racks: spec.Placement.Racks, Rules: pick(w, nil, []job.Rule{{Attribute: "zone", Like: "z0"}})}
	}
}

func (o *operator) featureActions() []func() {
	judge := func() {
		o.act(pick(o.world, o.specs...).Name, pick(o.world, scheduler.Promote, scheduler.Promote, scheduler.Abort))
	}
	return []func(){judge, o.destroyAny}
}

func (o *operator) destroyAny() {
	if all := slices.Collect(o.checker.state.Reservations(state.ReservationID{})); len(all) > 0 {
		o.destroy(pick(o.world, all...))
	}
}

func (o *operator) destroy(r *state.Reservation) {
	var ids []string
	for _, v := range r.Volumes {
		ids = append(ids, r.ID.Volume(v.Name))
	}
	o.give(scheduler.Command{Destroy: &scheduler.DestroyVolumes{Volumes: ids}})
}

// repairFeatures promotes canaries, and frees the instances whose volumes are on a host that is drained or will never return.
func (o *operator) repairFeatures() {
	stored := o.checker.state
	for j := range stored.Jobs("") {
		if j.Deploy.AwaitsPromotion() {
			o.act(j.Key.Name, scheduler.Promote)
		}
	}
	for intent := range stored.Intents() {
		if intent.Target.Scope == state.MaintenanceScope {
			continue
		} else if !intent.Drains() {
			o.actOn(intent.Target, scheduler.MachineAction{Verb: scheduler.Activate})
		} else if intent.Volumes != state.AbandonVolumes || o.awaitsVolumesUnder(intent) {
			o.actOn(intent.Target, scheduler.MachineAction{Verb: scheduler.Decommission, Volumes: state.AbandonVolumes})
		}
	}
	for r := range stored.Reservations(state.ReservationID{}) {
		if r.Kept() && r.Missing || r.Phase == state.Current && !slices.Contains(o.master.hosts, o.master.byID[r.Agent].host) {
			o.destroy(r)
		}
	}
	for p := range o.master.running {
		if o.checker.restored && p.volumes() != nil && stored.Task(p.task.ID) == nil {
			o.give(scheduler.Command{Kill: &scheduler.KillTask{ID: p.id}})
		}
	}
}

// awaitsVolumesUnder reports whether a task is pinned to a host that a drain covers. A drain abandons only the volumes that are in use when it is asked to.
func (o *operator) awaitsVolumesUnder(drain *state.Intent) bool {
	stored := o.checker.state
	for task := range stored.TasksFrom(state.TaskID{}) {
		if r := stored.ReservationOf(task); r != nil && !task.State.Ended() && r.Phase == state.Current && !r.Forfeit && o.master.byID[r.Agent].host.within(drain.Target) {
			return true
		}
	}
	return false
}
