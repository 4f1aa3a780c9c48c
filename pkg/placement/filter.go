package placement

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// cause is why an agent cannot take a task. Explanations give the causes after lacksPorts in this order.
type cause uint8

const (
	eligible cause = iota
	// The first four follow resource.Scalars.
	lacksCPUs
	lacksMem
	lacksDisk
	lacksGPUs
	lacksPorts
	otherRole
	rackDecommissioning
	hostDecommissioning
	frozen
	deactivated
	lost
	otherAttributes
	otherRack
	tooSmall // even when empty; explanations turn it into what is lacking
)

// check is the one test of eligibility: whether an agent could take a task of the class, given room.
func (c *class) check(a *agent) cause {
	why := c.verdicts[a.index]
	if why == eligible && (!c.fits(&a.size) || len(c.whole.Ports) > 0 && !a.ports.Satisfies(c.whole.Ports)) {
		return tooSmall
	}
	return why
}

func (c *class) mayUse(a *agent) bool { return c.check(a) == eligible }

// agentOn returns the first of a host's agents that the class may use, or nil. The host may be nil.
func (c *class) agentOn(h *host) *agent {
	if h != nil {
		if i := slices.IndexFunc(h.agents, c.mayUse); i >= 0 {
			return h.agents[i]
		}
	}
	return nil
}

// lastResort reports whether other agents come first: this one awaits maintenance, or its GPUs would be stranded.
func (c *class) lastResort(a *agent, now state.Time) bool {
	return a.Maintenance.End > now || a.size.ordinary.GPUs > 0 && c.whole.Amounts.GPUs == 0
}

func whyClosed(a *state.Agent, intent *state.Intent) cause {
	switch {
	case a.Liveness != state.Alive:
		return lost
	case intent == nil && a.Deactivated:
		return deactivated
	case intent == nil:
		return eligible
	case intent.Want == state.Freeze:
		return frozen
	case intent.Target.Scope == state.RackScope:
		return rackDecommissioning
	}
	return hostDecommissioning
}

func constraintsKey(rules *job.Placement) string {
	if len(rules.Racks) == 0 && len(rules.Attributes) == 0 {
		return ""
	}
	return fmt.Sprintf("%q%q", rules.Racks, rules.Attributes)
}

// judgeAgents applies the filters that do not depend on a task's size, by agent index.
func (p *Placer) judgeAgents(rules *job.Placement) []cause {
	verdicts := make([]cause, len(p.agents))
	for i, a := range p.agents {
		verdicts[i] = a.closed
	}
	for name, value := range rules.Attributes {
		matches := matchAny(value)
		for i, a := range p.agents {
			if !slices.ContainsFunc(a.Attributes[name], matches) {
				verdicts[i] = otherAttributes
			}
		}
	}
	allowed := matchAny(rules.Racks...)
	for _, r := range p.racks {
		if len(rules.Racks) > 0 && !allowed(r.name) {
			for _, a := range r.agents {
				verdicts[a.index] = otherRack
			}
		}
	}
	return verdicts
}

// matchAny returns a test for any of these rack or attribute values. Mesos turns text that looks like
// a number into one, so 007 must match the 7 that an agent then reports.
func matchAny(values ...string) func(string) bool {
	var numbers []float64
	for _, text := range values {
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	return func(text string) bool {
		if found := slices.Contains(values, text); found || numbers == nil {
			return found
		}
		number, err := strconv.ParseFloat(text, 64)
		return err == nil && slices.Contains(numbers, number)
	}
}
