package placement

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Placer holds the pending tasks and the offers, and matches them. It is not safe for concurrent use.
type Placer struct {
	state *state.State
	knowledge
	derived

	agents []*agent // by host and ID, as last read from the state
	stale  bool     // the state's agents may differ from those

	held   map[string]*heldOffer   // by ID; the same offers as in arrivals
	heldOn map[string][]*heldOffer // by agent, oldest first
	source source                  // what the queues are being placed on

	queues  map[queueKey]*queue
	jobs    map[state.JobKey]*jobTurn // those that have a queue
	latest  *queue                    // see queueOf; it may have been dropped, unless it is in changed
	changed []*queue                  // their status and timer are out of date
	timers  agenda.Agenda[*queue, state.Time]

	serving  *queue // see guard
	failures []failure

	effort      int        // counts the looks at an agent, a rack or an offer, and other work of that size
	behindSince state.Time // since when changed has not been empty after an update, or zero

	round                 uint64 // the latest turn that was served
	made, arrived, passes uint64 // number the queues, the offers and the passes
	changes               uint64 // see Demand
	version               uint64 // grows with whatever could change a diagnosis
}

// knowledge is what a snapshot passes on. The slices in nominations and roles are replaced, never changed.
type knowledge struct {
	suffix       string
	others       *btree.Map[string, resource.Amounts] // what other frameworks use, by agent
	nominations  *btree.Map[string, []Candidate]      // by agent
	nomineeCount int
	arrivals     *btree.Map[uint64, *heldOffer] // by serial number
	quotas       []Quota
	roles        []string
	hold         hold
}

// derived is all that invalidate drops.
type derived struct {
	agentByID  map[string]*agent
	hosts      map[string]*host // by short name
	rackByName map[string]*rack
	racks      []*rack
	touched    [sources][]*agent // their offers must be listed again

	holders   map[attribute][]int         // the indexes of the agents that have each; nil until it is needed
	namesakes map[string][]*rack          // by canonical name; made with holders
	values    map[string]map[string][]int // see valuesOf
	shapes    []*agent                    // one of each; nil until it is needed
	fleets    map[fleetKey]*fleet
	classes   map[classKey]*class
	feasible  []*class // the classes that some agent is eligible for
	spreads   map[state.StageKey][]*spread

	runnable     []*class // the next pass visits these
	waiting      int      // counts the queues that are not idle
	quotaWaiters waitlist
	lastRefusal  refusal
	unannounced  room // covers the offers that the classes have yet to hear of
	interrupted  bool // the last pass ran out of effort
}

// spareEntries is how many classes and spreads may outlive their queues, so that moving one instance
// after another does not build them again each time.
const spareEntries = 1024

const (
	// callEffort bounds the effort of one update and of one pass, to a few milliseconds. Later calls go on from there.
	callEffort = 200_000
	// queueEffort is what the least work on a queue counts for.
	queueEffort = 40
	// Tasks keep their order by waiting until every queue is up to date, but no longer than this.
	orderWait = time.Second
)

// New returns a placer that reads s, which its owner changes in place between calls. It finds the placed tasks
// there, and must be told of the pending ones by Observe. The suffix may be left out of preferred hosts.
func New(s *state.State, hostSuffix string) *Placer {
	p := &Placer{state: s, stale: true, held: map[string]*heldOffer{}, heldOn: map[string][]*heldOffer{}, queues: map[queueKey]*queue{}, jobs: map[state.JobKey]*jobTurn{}}
	p.suffix, p.hold = strings.TrimSuffix("."+strings.Trim(strings.ToLower(hostSuffix), "."), "."), hold{until: state.Never, reviewAt: state.Never}
	p.others, p.nominations, p.arrivals = new(btree.Map[string, resource.Amounts]), new(btree.Map[string, []Candidate]), new(btree.Map[uint64, *heldOffer])
	p.invalidate()
	return p
}

func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: 16})
}

// Observe reports a change of a task, after it was applied to the state and before any question is asked.
// Either record may be nil.
func (p *Placer) Observe(old, now *state.Task, stage *job.Stage) {
	if old != nil && old.State == state.Pending {
		p.withdraw(old)
		p.dequeue(old, stage)
	}
	if now != nil && now.State == state.Pending && stage != nil {
		if p.nominate(now, stage); !now.Gated {
			p.enqueue(now, stage)
		}
	}
	was, is := old != nil && old.State.Placed(), now != nil && now.State.Placed()
	if was && is && old.Agent == now.Agent && old.Need == now.Need && old.Reservation == now.Reservation && old.Leaving() == now.Leaving() && len(old.Ports) == len(now.Ports) {
		return
	}
	if was {
		p.recount(old, old.Agent, -1)
	}
	if is {
		p.recount(now, now.Agent, 1)
	} else if was && len(p.quotas) > 0 && (now != nil || p.state.Task(old.ID) == nil) {
		p.refund(old)
		p.wake(p.quotaWaiters)
	}
}

// Demand says what the placer wants at this time.
func (p *Placer) Demand(now state.Time) Demand {
	p.update(now)
	d := Demand{Waiting: p.waiting > 0 || len(p.changed) > 0, Changes: p.changes, More: p.hasWork() || len(p.changed) > 0, Wake: p.timers.Next(state.Never)}
	if d.Waiting {
		d.Wake = min(d.Wake, p.hold.reviewAt)
	}
	return d
}

func (p *Placer) hasWork() bool {
	return len(p.runnable) > 0 && (len(p.held) > 0 || p.source == estimated)
}

// update takes in what has happened since the last call.
func (p *Placer) update(now state.Time) {
	p.sync(p.source)
	for q, due := p.timers.Pop(now); due; q, due = p.timers.Pop(now) {
		p.recheck(q)
		p.changes++
	}
	done := 0
	p.guard(func() {
		for limit := p.effortLimit(); done < len(p.changed) && p.effort < limit && !p.HasFailures(); {
			p.serving, p.effort, done = p.changed[done], p.effort+queueEffort, done+1
			p.reschedule(p.serving, now)
		}
	})
	if p.changed = slices.Delete(p.changed, 0, done); len(p.changed) > 0 {
		p.behindSince = cmp.Or(p.behindSince, now)
	} else if p.behindSince != 0 {
		p.behindSince, p.changes = 0, p.changes+1 // offers may have been handed back meanwhile
	}
	if now >= p.hold.reviewAt && p.behindSince == 0 {
		p.reviewHold(now)
		p.update(now)
	}
}

// effortLimit returns the effort at which work that begins now stops. A preview runs beside the loop, and has no limit.
func (p *Placer) effortLimit() int {
	if p.source == estimated {
		return math.MaxInt
	}
	return p.effort + callEffort
}

// sync brings the agents, and the offers of one source, up to date.
func (p *Placer) sync(from source) {
	if p.readAgents() || len(p.classes)+len(p.spreads) > spareEntries+2*(len(p.queues)+p.nomineeCount) {
		p.invalidate()
	}
	for p.relist(from) {
		p.invalidate()
	}
}

// invalidate drops all that was derived, so that every queue looks at every offer again.
func (p *Placer) invalidate() {
	p.changes++
	p.derived = derived{
		agentByID: make(map[string]*agent, len(p.agents)), hosts: make(map[string]*host, len(p.agents)), rackByName: map[string]*rack{},
		fleets: map[fleetKey]*fleet{}, classes: map[classKey]*class{}, spreads: map[state.StageKey][]*spread{},
		values: map[string]map[string][]int{},
	}
	p.indexAgents()
	before := len(p.changed)
	for _, q := range p.queues {
		q.queueCache = queueCache{}
		p.recheck(q)
	}
	slices.SortFunc(p.changed[before:], func(a, b *queue) int { return cmp.Compare(a.serial, b.serial) })
}

// touch notes that the room on an agent, or the load of its host, has changed.
func (p *Placer) touch(agentID string) {
	if a := p.agentByID[agentID]; a != nil {
		p.touchHost(a.host)
	}
}

// UsageChanged reports that a reservation on an agent has changed. The placer calls it for tasks itself.
func (p *Placer) UsageChanged(agentID string) {
	if a := p.agentByID[agentID]; a != nil {
		a.usage = nil
		p.touchHost(a.host)
	}
}

func (p *Placer) touchHost(h *host) {
	p.lastRefusal.class = nil
	for _, a := range h.agents {
		for from := range sources {
			if !a.touched[from] {
				a.touched[from], p.touched[from] = true, append(p.touched[from], a)
			}
		}
	}
}

// Check compares what the placer keeps with what the state gives, once every pending task has been observed.
// It is for tests: it reads every task, and changes no decision.
func (p *Placer) Check() error {
	var kept, wanted []*state.Task // a task that is both queued and nominated is there twice
	for _, q := range p.queues {
		kept = append(kept, q.tasks.Items()...)
	}
	for _, list := range p.nominations.Scan {
		for _, c := range list {
			kept = append(kept, c.Task)
		}
	}
	for t := range p.state.TasksFrom(state.TaskID{}) {
		if j := p.state.JobByKey(t.ID.Job); t.State != state.Pending || j != nil && j.SetAside != "" {
			continue
		}
		for _, isKept := range [...]bool{!t.Gated, t.Nominated != ""} {
			if isKept && p.state.Stage(t) != nil {
				wanted = append(wanted, t)
			}
		}
	}
	if slices.SortFunc(kept, func(a, b *state.Task) int { return a.ID.Compare(&b.ID) }); !reflect.DeepEqual(kept, wanted) {
		return fmt.Errorf("the %d queued and nominated tasks are not the %d of the state", len(kept), len(wanted))
	}
	if p.stale {
		return nil // the rest may be about to be dropped
	}
	asRead := func(a *agent, record *state.Agent) bool {
		return placesAlike(a.Agent, record) && a.closed == p.whyClosed(record)
	}
	if !slices.EqualFunc(p.agents, slices.Collect(p.state.Agents("")), asRead) {
		return fmt.Errorf("the %d agents are not as they were read, and AgentsChanged was not called", len(p.agents))
	}
	for key, spreads := range p.spreads {
		for _, s := range spreads {
			if fresh := p.newSpread(key, s.class, s.Balance); !maps.Equal(s.hosts, fresh.hosts) || !reflect.DeepEqual(s.loads, fresh.loads) || !slices.Equal(s.claims, fresh.claims) {
				return fmt.Errorf("the tasks of %s are miscounted by domain or host", key.Job)
			}
		}
	}
	for _, a := range p.agents {
		if a.closed == eligible && !a.touched[estimated] {
			a.usage = nil
			fresh := p.estimate(a, nil)
			if p.keepRoom(fresh, nil); !reflect.DeepEqual(a.offers[estimated][0].pool, fresh.pool) {
				return fmt.Errorf("the estimate of agent %s is out of date", a.ID)
			}
		}
	}
	return nil
}
