package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// pacePatience is how long a job's budget may hold a drain up without a new task.
	pacePatience  = time.Minute
	maxNamedHosts = 3
)

func (l *attentionList) addMachines(c Census, drains drainSet) {
	for _, rack := range c.racks {
		l.addLostAgents(rack)
	}
	if c.Agents.Unheard > 0 {
		l.add(v1.Attention{
			Kind:   v1.AgentsUnheard,
			Detail: fmt.Sprintf("the new Mesos master has not heard from %s, so the health of %s is not known", wording.Count(c.Agents.Unheard, "agent"), wording.Count(c.Tasks.Unheard, "task")),
			Next:   "`berth agent list --state unheard` lists them; they usually return within a minute",
		})
	}
	stalled := l.stalledSince(l.now.Add(-pacePatience))
	for i, d := range drains.drains {
		l.addDrain(drains.targets[i], d, stalled)
	}
}

// addLostAgents leaves out the losses that an operator knows of: agents that were marked as gone, or were emptied by a decommission.
func (l *attentionList) addLostAgents(rack *state.Rack) {
	var hosts []string
	for _, a := range rack.Agents {
		intent := l.State.Governing(a.Host, a.Rack)
		if a.Liveness == state.Missing && (intent == nil || intent.Want != state.Decommission || l.State.Usage(a.ID).Tasks > 0) {
			hosts = append(hosts, wording.ShortHost(a.Host, l.HostSuffix))
		}
	}
	if len(hosts) == 0 {
		return
	}
	named := strings.Join(hosts[:min(len(hosts), maxNamedHosts)], ", ")
	if len(hosts) > maxNamedHosts {
		named += fmt.Sprintf(" and %d more", len(hosts)-maxNamedHosts)
	}
	item := v1.Attention{
		Kind: v1.AgentsLost, Rack: rack.ID, Detail: fmt.Sprintf("Mesos has lost %d of its %s: %s", len(hosts), wording.Count(len(rack.Agents), "agent"), named),
		Next: "bring the machines back; for one that is dead, " + wording.Command("agent gone", hosts[0]) + " has its tasks replaced at once",
	}
	if rack.State == state.Dead {
		item.Kind, item.Detail = v1.RackLost, "the rack has no live agent; "+item.Detail
	}
	l.add(item)
}

// stalledSince tells real blockers from the jobs that are moving at their budgets' pace.
func (v View) stalledSince(since state.Time) func(v1.Blocker) bool {
	moving := map[string]bool{}
	return func(b v1.Blocker) bool {
		j := v.State.Job(b.Job)
		if j == nil || b.Reason != string(placement.Budget) {
			return true
		}
		if _, known := moving[b.Job]; !known {
			moving[b.Job] = false
			for t := range v.State.JobTasks(j.Key) {
				if t.LaunchedAt > since && !t.Recovery {
					moving[b.Job] = true
					break
				}
			}
		}
		return !moving[b.Job]
	}
}

func (l *attentionList) addDrain(target state.Target, d *v1.Drain, stalled func(v1.Blocker) bool) {
	item, noun := v1.Attention{Host: target.Name}, "agent"
	if target.Scope == state.RackScope {
		item, noun = v1.Attention{Rack: target.Name}, "rack"
	}
	left := wording.Count(d.Remaining, "task") + " left"
	switch first := slices.IndexFunc(d.Blocked, stalled); {
	case d.Failed:
		item.Kind, item.Detail = v1.DrainFailed, "the deadline of its decommission passed with "+left
		item.Next = wording.Command(noun+" decommission", target.Name) + " goes on, and " + wording.Command(noun+" activate", target.Name) + " gives it up"
	case first >= 0:
		item.Kind, item.Detail = v1.DrainBlocked, fmt.Sprintf("its decommission has %s; %s: %s", left, d.Blocked[first].Job, d.Blocked[first].Detail)
		item.Next = wording.Command(noun+" show", target.Name) + " lists all that it waits for"
		if d.Blocked[first].Reason == string(placement.VolumePinned) {
			item.Next = wording.Command(noun+" decommission", target.Name, "--volumes", "stop", "--dry-run") + " shows what stopping in place would do; " + item.Next
		}
	default:
		return
	}
	l.add(item)
}
