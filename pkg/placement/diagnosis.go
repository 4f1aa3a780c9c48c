package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/plural"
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
	byCause [int(lacksScalar) + len(resource.Scalars)]struct {
		agents int
		names  []string       // the first few that they go by
		best   resource.Milli // the most that any has free of what they lack
	}
	missingPort  uint16           // a fixed port that is lacking, or zero
	offeredPorts resource.PortSet // by the first of the agents that lack it
}

const maxNames = 3

// shortages are in the order of resource.Scalars.
var shortages = [...]Reason{InsufficientCPUs, InsufficientMem, InsufficientDisk, InsufficientGPUs}

// listNames gives the first few of some names.
func listNames(names []string) string {
	if len(names) > maxNames {
		return strings.Join(names[:maxNames], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}

func nounOf(kind resource.Kind) string { return strings.Replace(string(kind), "mem", "memory", 1) }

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
		case why == eligible && a.Unheard():
			r.add(unheard, a.Host)
		case why == tooSmall || why == eligible:
			if d.hasRoom[i] = r.hasRoom(a, from); d.hasRoom[i] {
				d.roomy++
			}
		case why == frozen:
			r.add(why, p.state.Governing(a.Host, a.Rack).Target.String())
		case a.Liveness != state.Alive && (why != lost || c.racks != nil): // worth a word only if nothing else would do
		case why == breaksRule:
			r.add(why, c.refusing(a).rule.String())
		case why == rackDecommissioning || why == otherRack:
			r.add(why, a.Rack)
		default:
			r.add(why, a.Host)
		}
	}
	d.reasons = r.reasons()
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
		has, wants := [...]resource.Milli{free.CPUs, free.Mem, free.Disk, free.GPUs}, [...]resource.Milli{need.Amounts.CPUs, need.Amounts.Mem, need.Amounts.Disk, need.Amounts.GPUs}
		for i := range has {
			if t := &r.byCause[lacksScalar+cause(i)]; has[i] < wants[i] {
				t.agents, t.best = t.agents+1, max(t.best, has[i])
			}
		}
	case o.fits(need) && r.class.canReserve(o.pool, o):
		return true
	case o.fits(need):
		r.add(lacksReservation, r.class.whyNoReservation(o))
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

// reasons words the shortages, the commonest first, and then why agents are out of the question.
func (r *rejections) reasons() (found []Waiting) {
	c := r.class
	// Tasks counts agents until the reasons are sorted.
	add := func(why cause, reason Reason, one, many, rest string) {
		if n := r.byCause[why].agents; n > 0 {
			found = append(found, Waiting{Reason: reason, Detail: plural.Of(n, "agent "+one, "agents "+many) + " " + rest, Tasks: n})
		}
	}
	names := func(why cause) string { return listNames(r.byCause[why].names) }
	for i, reason := range shortages {
		if why := lacksScalar + cause(i); r.byCause[why].agents > 0 {
			if add(why, reason, "lacks", "lack", r.scalarDetail(resource.Scalars[i], r.byCause[why].best)); c.racks == nil {
				found[len(found)-1].Detail = "the task is larger than any agent that it may use; " + found[len(found)-1].Detail
			}
		}
	}
	add(lacksPorts, InsufficientPorts, "lacks", "lack", r.portDetail())
	add(lacksReservation, InsufficientDisk, "lacks", "lack", strings.Join(r.byCause[lacksReservation].names, ", or "))
	slices.SortStableFunc(found, func(a, b Waiting) int { return cmp.Compare(b.Tasks, a.Tasks) })
	wanted := slices.Sorted(maps.Keys(c.rules.Attributes))
	for i, name := range wanted {
		wanted[i] += "=" + c.rules.Attributes[name]
	}
	role := "role " + c.role
	if c.role == "" {
		role = "one that can reserve"
	}
	add(otherRole, NoOffers, "is", "are", "offered to role "+names(otherRole)+", and the job needs "+role)
	add(rackDecommissioning, RackDecommissioning, "is", "are", "out of service with rack "+names(rackDecommissioning))
	add(hostDecommissioning, AgentDecommissioning, "is", "are", "out of service: "+names(hostDecommissioning))
	add(frozen, Frozen, "is", "are", "frozen: "+names(frozen))
	add(deactivated, NoOffers, "is", "are", "deactivated in Mesos: "+names(deactivated))
	add(unheard, NoOffers, "has", "have", "not been heard from by the new master: "+names(unheard))
	add(lost, NoOffers, "is", "are", "lost: "+names(lost))
	add(otherAttributes, AttributeMismatch, "lacks", "lack", "the attributes "+strings.Join(wanted, ", "))
	add(breaksRule, RuleMismatch, "does", "do", "not meet the rule "+strings.Join(r.byCause[breaksRule].names, " or "))
	add(otherRack, RackAffinity, "is", "are", "in rack "+names(otherRack)+", and the job may use only "+listNames(c.rules.Racks))
	if found == nil && c.racks == nil {
		return []Waiting{{Reason: NoOffers, Detail: "no agent is registered with Mesos"}}
	}
	return found
}

func (r *rejections) scalarDetail(kind resource.Kind, best resource.Milli) string {
	c := r.class
	need := c.whole.Amounts.Of(kind)
	needed := nounOf(kind) + ": " + formatBeside(need, kind, need) + " needed"
	if c.revocable && kind == resource.CPUs {
		needed = "revocable " + needed
	}
	if c.overhead.Of(kind) > 0 {
		needed += " with the executor"
	}
	if rootSpace(c.volumes).Of(kind) > 0 {
		needed += " with the volumes"
	}
	if c.racks == nil {
		return needed + ", the largest has " + formatBeside(need, kind, best)
	}
	return needed + ", the best has " + formatBeside(need, kind, best) + " free"
}

// formatBeside gives an amount in the unit of the need that it is compared with, which for sizes is MiB or GiB.
// It rounds down, so that what falls short reads so. The need itself is always exact.
func formatBeside(need resource.Milli, kind resource.Kind, amount resource.Milli) string {
	if kind != resource.Mem && kind != resource.Disk {
		return kind.Format(amount)
	} else if strings.HasSuffix(need.Size(), "MiB") {
		return amount.String() + " MiB"
	}
	const hundredth = resource.Unit / 100
	return (amount / 1024 / hundredth * hundredth).String() + " GiB"
}

func (r *rejections) portDetail() string {
	const mostShown = 8
	ranges := r.offeredPorts[:min(len(r.offeredPorts), mostShown)].String()
	if len(r.offeredPorts) > mostShown {
		ranges += " and others"
	}
	switch {
	case r.missingPort == 0:
		return fmt.Sprintf("ports: %d needed, the best has %d free", len(r.class.whole.Ports), r.byCause[lacksPorts].best)
	case r.offeredPorts.Contains(r.missingPort) && r.class.racks != nil:
		return fmt.Sprintf("port %d: it is in use; the offered ports are %s", r.missingPort, ranges)
	}
	return fmt.Sprintf("port %d: the offered ports are %s", r.missingPort, ranges)
}
