package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// finding is what a walk over all agents shows for one shape. All its jobs share it.
type finding struct {
	roomy   []*node   // the agents that should be able to take a task
	reasons []Waiting // why the others cannot, most telling first
}

// findings remembers findings until anything changes, or they list too many agents.
type findings struct {
	stamp   uint64
	byShape map[*shape]*finding
	agents  int
}

const maxRemembered = 1 << 20

// census sorts the agents that cannot take a shape by the cause.
type census struct {
	shape     *shape
	tooLarge  bool // no agent is large enough, so shortages are measured against empty agents
	shortages [len(resource.Scalars)]shortage
	ports     portShortage

	decommissioning, frozen, deactivated, dead, otherRole names
	closedRacks, otherRacks                               names
	otherAttributes                                       int
}

type shortage struct {
	agents int
	best   resource.Milli
}

type portShortage struct {
	agents  int
	best    int              // the most free ports
	missing uint16           // a fixed port that is lacking, or zero
	offered resource.PortSet // by the first of the agents that lack it
}

// names counts agents, and keeps the first few names that they go by.
type names struct {
	agents int
	first  []string
	more   bool
}

const maxNames = 3

func (n *names) add(name string) {
	n.agents++
	switch {
	case n.more || slices.Contains(n.first, name):
	case len(n.first) < maxNames:
		n.first = append(n.first, name)
	default:
		n.more = true
	}
}

func (n names) String() string {
	if n.more {
		return strings.Join(n.first, ", ") + " and others"
	}
	return strings.Join(n.first, ", ")
}

func namesOf(list []string) names {
	var n names
	for _, name := range list {
		n.add(name)
	}
	return n
}

// agents gives a count with its verb, such as "1 agent is" or "2 agents are".
func agents(n int, one, many string) string {
	if n == 1 {
		return "1 agent " + one
	}
	return fmt.Sprintf("%d agents %s", n, many)
}

func (p *Placer) findingFor(s *shape) *finding {
	known := &p.findings
	if known.stamp != p.stamp || known.agents > maxRemembered {
		*known = findings{stamp: p.stamp, byShape: map[*shape]*finding{}}
	}
	if f := known.byShape[s]; f != nil {
		return f
	}
	f, c := &finding{}, census{shape: s, tooLarge: len(s.racks) == 0}
	allowed := make([]bool, len(p.racks))
	for i, r := range p.racks {
		allowed[i] = s.filter.allowsRack(r)
	}
	for _, n := range p.ordered {
		if c.eligible(n, allowed[n.rack.number]) && p.hasRoom(&c, n) {
			f.roomy = append(f.roomy, n)
		}
	}
	f.reasons = slices.Concat(c.lacking(), c.excluded())
	known.byShape[s], known.agents = f, known.agents+len(f.roomy)+1
	return f
}

// eligible reports whether an agent is open and meets the shape's filter, and notes why not.
func (c *census) eligible(n *node, rackAllowed bool) bool {
	a := n.agent
	alive := a.Liveness == state.Alive
	switch {
	case !rackAllowed:
		if alive {
			c.otherRacks.add(a.Rack)
		}
	case !c.shape.filter.hasAttributes(a):
		if alive {
			c.otherAttributes++
		}
	case n.open:
		return true
	case !alive:
		c.dead.add(a.Host)
	case n.intent == nil:
		c.deactivated.add(a.Host)
	case n.intent.Want == state.Freeze:
		c.frozen.add(n.intent.Target.String())
	case n.intent.Target.Scope == state.RackScope:
		c.closedRacks.add(a.Rack)
	default:
		c.decommissioning.add(a.Host)
	}
	return false
}

// hasRoom judges an agent by its offers, or without any by the estimate, and notes what it lacks.
func (p *Placer) hasRoom(c *census, n *node) bool {
	s := c.shape
	if c.tooLarge {
		return c.measure(n, &n.size, func() resource.PortSet { return n.ports })
	}
	var offered *lot
	for _, l := range n.lots {
		if !s.takesRole(l) {
			continue
		}
		if l.fits(&s.whole) {
			return true
		}
		if offered == nil || l.free.of(s.revocable).Covers(offered.free.of(s.revocable)) {
			offered = l
		}
	}
	if offered != nil {
		return c.measure(n, &offered.free, offered.pool.PortSet)
	}
	roomy := c.measure(n, p.estimate(n), func() resource.PortSet { return p.estimatePorts(n) })
	if roomy && len(n.lots) > 0 {
		c.otherRole.add(n.lots[0].role)
		return false
	}
	return roomy
}

func (c *census) measure(n *node, has *room, ports func() resource.PortSet) bool {
	free, need := has.of(c.shape.revocable), &c.shape.whole
	if !free.Covers(need.Amounts) {
		c.shortages[0].note(free.CPUs, need.Amounts.CPUs)
		c.shortages[1].note(free.Mem, need.Amounts.Mem)
		c.shortages[2].note(free.Disk, need.Amounts.Disk)
		c.shortages[3].note(free.GPUs, need.Amounts.GPUs)
		return false
	}
	if len(need.Ports) == 0 {
		return true
	}
	set := ports()
	if set.Satisfies(need.Ports) {
		return true
	}
	c.ports.note(n, set, need.Ports)
	return false
}

func (s *shortage) note(free, need resource.Milli) {
	if free < need {
		s.agents, s.best = s.agents+1, max(s.best, free)
	}
}

func (s *portShortage) note(n *node, free resource.PortSet, wanted []uint16) {
	const mostMerged = 100
	s.agents, s.best = s.agents+1, max(s.best, free.Len())
	if i := slices.IndexFunc(wanted, func(port uint16) bool { return port != 0 && !free.Contains(port) }); i >= 0 {
		s.missing = cmp.Or(s.missing, wanted[i])
		if s.agents <= mostMerged && !s.offered.Covers(n.ports) {
			s.offered = s.offered.Union(n.ports)
		}
	}
}

// scalarWords follows the order of resource.Scalars.
var scalarWords = [...]struct {
	reason Reason
	noun   string
}{{InsufficientCPUs, "cpus"}, {InsufficientMem, "memory"}, {InsufficientDisk, "disk"}, {InsufficientGPUs, "gpus"}}

// lacking words the shortages, the commonest first.
func (c *census) lacking() []Waiting {
	var found []Waiting // Tasks counts agents until they are sorted
	for i, kind := range resource.Scalars {
		if s := c.shortages[i]; s.agents > 0 {
			found = append(found, Waiting{Reason: scalarWords[i].reason, Detail: c.scalarDetail(kind, scalarWords[i].noun, s), Tasks: s.agents})
		}
	}
	if c.ports.agents > 0 {
		found = append(found, Waiting{Reason: InsufficientPorts, Detail: c.portDetail(), Tasks: c.ports.agents})
	}
	slices.SortStableFunc(found, func(a, b Waiting) int { return cmp.Compare(b.Tasks, a.Tasks) })
	return found
}

func (c *census) scalarDetail(kind resource.Kind, noun string, s shortage) string {
	if c.shape.revocable && kind == resource.CPUs {
		noun = "revocable cpus"
	}
	needed := kind.Format(c.shape.whole.Amounts.Of(kind)) + " needed"
	if c.shape.overhead.Of(kind) > 0 {
		needed += " with the executor"
	}
	lack := agents(s.agents, "lacks", "lack")
	if c.tooLarge {
		return fmt.Sprintf("the task is larger than any agent that it may use; %s %s: %s, the largest has %s", lack, noun, needed, kind.Format(s.best))
	}
	return fmt.Sprintf("%s %s: %s, the best has %s free", lack, noun, needed, kind.Format(s.best))
}

func (c *census) portDetail() string {
	const mostShown = 8
	s, lack := c.ports, agents(c.ports.agents, "lacks", "lack")
	if s.missing == 0 {
		return fmt.Sprintf("%s ports: %d needed, the best has %d free", lack, len(c.shape.whole.Ports), s.best)
	}
	ranges := s.offered[:min(len(s.offered), mostShown)].String()
	if len(s.offered) > mostShown {
		ranges += " and others"
	}
	if s.offered.Contains(s.missing) && !c.tooLarge {
		return fmt.Sprintf("%s port %d: it is in use; the offered ports are %s", lack, s.missing, ranges)
	}
	return fmt.Sprintf("%s port %d: the offered ports are %s", lack, s.missing, ranges)
}

// excluded words why agents are out of the question, whatever they have free.
func (c *census) excluded() []Waiting {
	var found []Waiting
	add := func(reason Reason, n int, one, many, format string, args ...any) {
		if n > 0 {
			found = append(found, Waiting{Reason: reason, Detail: agents(n, one, many) + " " + fmt.Sprintf(format, args...)})
		}
	}
	s := c.shape
	add(NoOffers, c.otherRole.agents, "is", "are", "offered to role %s, and the job needs role %s", c.otherRole, s.role)
	add(RackDecommissioning, c.closedRacks.agents, "is", "are", "out of service with rack %s", c.closedRacks)
	add(AgentDecommissioning, c.decommissioning.agents, "is", "are", "out of service: %s", c.decommissioning)
	add(Frozen, c.frozen.agents, "is", "are", "frozen: %s", c.frozen)
	add(NoOffers, c.deactivated.agents, "is", "are", "deactivated in Mesos: %s", c.deactivated)
	if c.tooLarge {
		add(NoOffers, c.dead.agents, "is", "are", "lost: %s", c.dead)
	}
	wanted := make([]string, len(s.filter.attributes))
	for i, a := range s.filter.attributes {
		wanted[i] = a.name + "=" + a.text
	}
	add(AttributeMismatch, c.otherAttributes, "lacks", "lack", "the attributes %s", strings.Join(wanted, ", "))
	add(RackAffinity, c.otherRacks.agents, "is", "are", "in rack %s, and the job may use only %s", c.otherRacks, namesOf(s.placement.Racks))
	return found
}
