package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// diagnosis is what a walk over all agents shows for one class. All its jobs share it.
type diagnosis struct {
	version uint64    // of the placer, when it was made
	source  source    // if offered, held offers count before estimates
	hasRoom []bool    // by agent index
	roomy   int       // how many have
	reasons []Waiting // why the others cannot take a task, most telling first
}

// rejections sums up the agents that cannot take a task of a class.
type rejections struct {
	class   *class
	byCause [tooSmall]struct {
		agents int
		names  []string       // the first few that they go by
		best   resource.Milli // the most that any has free of what they lack
	}
	missingPort  uint16           // a fixed port that is lacking, or zero
	offeredPorts resource.PortSet // by the first of the agents that lack it
}

const maxNames = 3

// listNames gives the first few of some names.
func listNames(names []string) string {
	if len(names) > maxNames {
		return strings.Join(names[:maxNames], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

// countAgents gives a count with its verb, such as "1 agent is" or "2 agents are".
func countAgents(n int, one, many string) string {
	if n == 1 {
		return "1 agent " + one
	}
	return fmt.Sprintf("%d agents %s", n, many)
}

func nounOf(kind resource.Kind) string {
	if kind == resource.Mem {
		return "memory"
	}
	return string(kind)
}

func (p *Placer) diagnose(c *class, from source) *diagnosis {
	d, r := &c.diagnosis, rejections{class: c}
	if d.version == p.version && d.source == from {
		return d
	}
	*d = diagnosis{version: p.version, source: from, hasRoom: make([]bool, len(p.agents))}
	for i, a := range p.agents {
		switch why := c.check(a); {
		case why == tooSmall && c.racks == nil:
			r.measure(a, &offer{free: a.size, pool: resource.Pool{{Kind: resource.Ports, Ports: a.ports}}})
		case why == tooSmall || why == eligible:
			if d.hasRoom[i] = r.hasRoom(a, from); d.hasRoom[i] {
				d.roomy++
			}
		case why == frozen:
			r.add(why, a.intent.Target.String())
		case a.Liveness != state.Alive && (why != lost || c.racks != nil): // worth a word only if nothing else would do
		case why == rackDecommissioning || why == otherRack:
			r.add(why, a.Rack)
		default:
			r.add(why, a.Host)
		}
	}
	d.reasons = append(r.shortages(), r.exclusions()...)
	return d
}

func (r *rejections) add(why cause, name string) {
	t := &r.byCause[why]
	if t.agents++; len(t.names) <= maxNames && !slices.Contains(t.names, name) {
		t.names = append(t.names, name)
	}
}

// hasRoom judges an agent by its offers, or without any by the estimate, and notes what it lacks.
func (r *rejections) hasRoom(a *agent, from source) bool {
	c, estimate := r.class, a.offers[estimated][0]
	var best *offer
	for _, o := range a.offers[from] {
		if c.takesRole(o) && (best == nil || o.fits(&c.whole) || o.free.of(c.revocable).Covers(*best.free.of(c.revocable)) && !best.fits(&c.whole)) {
			best = o
		}
	}
	if best == nil && len(a.offers[from]) > 0 && estimate.fits(&c.whole) {
		r.add(otherRole, a.offers[from][0].role)
		return false
	}
	return r.measure(a, cmp.Or(best, estimate))
}

// measure reports whether an offer fits, and notes what it lacks.
func (r *rejections) measure(a *agent, o *offer) bool {
	const mostMerged = 100
	free, need := o.free.of(r.class.revocable), &r.class.whole
	switch {
	case !free.Covers(need.Amounts):
		r.lack(lacksCPUs, free.CPUs, need.Amounts.CPUs)
		r.lack(lacksMem, free.Mem, need.Amounts.Mem)
		r.lack(lacksDisk, free.Disk, need.Amounts.Disk)
		r.lack(lacksGPUs, free.GPUs, need.Amounts.GPUs)
	case o.fits(need):
		return true
	default:
		ports, t := o.pool.PortSet(), &r.byCause[lacksPorts]
		t.agents, t.best = t.agents+1, max(t.best, resource.Milli(ports.Len()))
		if i := slices.IndexFunc(need.Ports, func(port uint16) bool { return port != 0 && !ports.Contains(port) }); i >= 0 {
			if r.missingPort = cmp.Or(r.missingPort, need.Ports[i]); t.agents <= mostMerged {
				r.offeredPorts = r.offeredPorts.Union(a.ports)
			}
		}
	}
	return false
}

func (r *rejections) lack(why cause, free, need resource.Milli) {
	if t := &r.byCause[why]; free < need {
		t.agents, t.best = t.agents+1, max(t.best, free)
	}
}

// shortages words what agents lack, the commonest first.
func (r *rejections) shortages() (found []Waiting) {
	for i, reason := range [...]Reason{InsufficientCPUs, InsufficientMem, InsufficientDisk, InsufficientGPUs, InsufficientPorts} {
		t := r.byCause[lacksCPUs+cause(i)]
		// Tasks counts agents until they are sorted.
		switch lack := countAgents(t.agents, "lacks", "lack"); {
		case t.agents == 0:
		case reason == InsufficientPorts:
			found = append(found, Waiting{Reason: reason, Detail: r.portDetail(lack), Tasks: t.agents})
		default:
			found = append(found, Waiting{Reason: reason, Detail: r.scalarDetail(lack, resource.Scalars[i], t.best), Tasks: t.agents})
		}
	}
	slices.SortStableFunc(found, func(a, b Waiting) int { return cmp.Compare(b.Tasks, a.Tasks) })
	return found
}

func (r *rejections) scalarDetail(lack string, kind resource.Kind, best resource.Milli) string {
	c, noun := r.class, nounOf(kind)
	if c.revocable && kind == resource.CPUs {
		noun = "revocable cpus"
	}
	needed := kind.Format(c.whole.Amounts.Of(kind)) + " needed"
	if c.overhead.Of(kind) > 0 {
		needed += " with the executor"
	}
	if c.racks == nil {
		return fmt.Sprintf("the task is larger than any agent that it may use; %s %s: %s, the largest has %s", lack, noun, needed, kind.Format(best))
	}
	return fmt.Sprintf("%s %s: %s, the best has %s free", lack, noun, needed, kind.Format(best))
}

func (r *rejections) portDetail(lack string) string {
	const mostShown = 8
	if r.missingPort == 0 {
		return fmt.Sprintf("%s ports: %d needed, the best has %d free", lack, len(r.class.whole.Ports), r.byCause[lacksPorts].best)
	}
	ranges := r.offeredPorts[:min(len(r.offeredPorts), mostShown)].String()
	if len(r.offeredPorts) > mostShown {
		ranges += " and others"
	}
	if r.offeredPorts.Contains(r.missingPort) && r.class.racks != nil {
		return fmt.Sprintf("%s port %d: it is in use; the offered ports are %s", lack, r.missingPort, ranges)
	}
	return fmt.Sprintf("%s port %d: the offered ports are %s", lack, r.missingPort, ranges)
}

// exclusions words why agents are out of the question, whatever they have free.
func (r *rejections) exclusions() (found []Waiting) {
	rules := r.class.rules
	add := func(why cause, reason Reason, before, after string) {
		if t := &r.byCause[why]; t.agents > 0 {
			found = append(found, Waiting{Reason: reason, Detail: countAgents(t.agents, "is ", "are ") + before + listNames(t.names) + after})
		}
	}
	add(otherRole, NoOffers, "offered to role ", ", and the job needs role "+r.class.role)
	add(rackDecommissioning, RackDecommissioning, "out of service with rack ", "")
	add(hostDecommissioning, AgentDecommissioning, "out of service: ", "")
	add(frozen, Frozen, "frozen: ", "")
	add(deactivated, NoOffers, "deactivated in Mesos: ", "")
	add(lost, NoOffers, "lost: ", "")
	if n := r.byCause[otherAttributes].agents; n > 0 {
		wanted := slices.Sorted(maps.Keys(rules.Attributes))
		for i, name := range wanted {
			wanted[i] += "=" + rules.Attributes[name]
		}
		found = append(found, Waiting{Reason: AttributeMismatch, Detail: countAgents(n, "lacks", "lack") + " the attributes " + strings.Join(wanted, ", ")})
	}
	add(otherRack, RackAffinity, "in rack ", ", and the job may use only "+listNames(rules.Racks))
	return found
}
