package machines

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	surveyPeriod = 30 * time.Second
	surveyGap    = 250 * time.Millisecond // at least, between surveys that news calls for
	// While a drain is young, other frameworks' tasks are counted this often; later, once in slowCount.
	quickCount  = 3 * time.Second
	slowCount   = 5 * time.Minute
	youngDrain  = 30 * time.Minute
	maxStrayIDs = 10 // of each agent
	// A dead agent with no tasks is forgotten after this time, unless it alone shows an operator's intent.
	deadAgentKept = 7 * 24 * time.Hour
)

// surveyor times the surveys, in which the master lists its agents. They are numbered in rounds, because answers may come late.
type surveyor struct {
	at, askedAt, countedAt state.Time
	subscribedAt           state.Time
	round                  uint64
	// countFrom is the first round that began after a drain last asked for other frameworks' tasks to be counted.
	countFrom uint64
	// listFrom is the first round whose list of Berth's own tasks is recent enough, and listed the last that had one.
	listFrom, listed uint64
	// news holds the round in which the stream last changed an agent. A survey asked before that is out of date for it.
	news            map[string]uint64
	reservationNews map[state.ReservationID]uint64 // likewise
}

func (s *surveyor) soon()      { s.at = min(s.at, s.askedAt.Add(surveyGap)) }
func (s *surveyor) countSoon() { s.at, s.countFrom = 0, s.round+1 }
func (s *surveyor) listSoon()  { s.soon(); s.listFrom = s.round + 1 }

func (s *surveyor) outdated(round uint64, agent string) bool {
	changedIn, changed := s.news[agent]
	return changed && changedIn >= round
}

// Subscribed has the new stream's master surveyed at once.
func (m *Machines) Subscribed() {
	m.survey.at, m.survey.subscribedAt, m.survey.listFrom = 0, m.now(), m.survey.round+1
}

// OwnListed reports whether the master has listed Berth's tasks since a restored store last adopted one.
func (m *Machines) OwnListed() bool { return m.survey.listed >= m.survey.listFrom }

func (m *Machines) askSurvey() {
	s, now := &m.survey, m.now()
	s.round, s.askedAt, s.at = s.round+1, now, now.Add(surveyPeriod)
	call := protocol.Survey{Round: s.round, WithOwn: m.state.Control().Brake.Is(state.Restored)}
	for intent := range m.state.Intents() {
		if intent.Want != state.Decommission {
			continue
		}
		call.WithTasks = call.WithTasks || now >= s.countedAt.Add(slowCount)
		// Nothing is launched on a closed host, so strays are looked for only at the start and until they have gone.
		strays := m.hasForeign(intent.Target, func(f state.Foreign) int { return f.Strays })
		call.WithOwn = call.WithOwn || strays || !intent.Surveyed || s.round == s.countFrom
		if !intent.Surveyed || now < intent.Since.Add(youngDrain) && (intent.EmptiedAt == 0 || strays || m.hasForeign(intent.Target, func(f state.Foreign) int { return f.Count })) {
			call.WithTasks, s.at = true, now.Add(quickCount)
		}
	}
	if call.WithTasks {
		s.countedAt = now
	}
	m.applier.Call(call)
}

func (m *Machines) hasForeign(target state.Target, count func(state.Foreign) int) bool {
	return slices.ContainsFunc(slices.Collect(m.state.AgentsOf(target)), func(a *state.Agent) bool { return count(a.Foreign) > 0 })
}

// Tasks is the part of the core that learns of tasks from a survey.
type Tasks interface {
	// GiveUp says that Berth counts an agent as lost although the master does not yet, and will answer no question about its tasks.
	GiveUp(agent string)
	NoteRecovered(count int)
	CompleteAdopted(agent *protocol.SurveyedAgent)
	KeepFinished(own protocol.OwnTask)
}

// Surveyed takes in a survey. Its agents are dealt with over the next steps, a bounded number at a time.
func (m *Machines) Surveyed(e *protocol.Surveyed, tasks Tasks) {
	later := func(chore func()) { m.chores = append(m.chores, chore) }
	restored := e.WithOwn && m.state.Control().Brake.Is(state.Restored)
	registered := make(map[string]bool, len(e.Agents)+len(e.Recovered))
	for _, id := range e.Recovered {
		registered[id] = false
		m.survey.at = min(m.survey.at, m.now().Add(quickCount))
	}
	for i := range e.Agents {
		registered[e.Agents[i].ID] = true
		later(func() {
			m.noteRegistered(e, &e.Agents[i])
			if m.noteReservations(e.Round, &e.Agents[i]); restored {
				tasks.CompleteAdopted(&e.Agents[i])
			}
		})
	}
	for known := range m.state.Agents("") {
		if present, listed := registered[known.ID]; !present {
			later(func() {
				switch agent := m.state.Agent(known.ID); {
				case agent == nil || m.survey.outdated(e.Round, agent.ID):
				case !listed:
					m.noteAbsent(agent)
				case m.noteUnheard(agent):
					tasks.GiveUp(agent.ID)
				}
			})
		}
	}
	for i := 0; restored && i < len(e.Finished); i++ {
		later(func() { tasks.KeepFinished(e.Finished[i]) })
	}
	later(func() {
		m.endSurvey(e)
		tasks.NoteRecovered(len(e.Recovered))
	})
}

func (m *Machines) endSurvey(e *protocol.Surveyed) {
	maps.DeleteFunc(m.survey.news, func(_ string, round uint64) bool { return round < e.Round })
	maps.DeleteFunc(m.survey.reservationNews, func(_ state.ReservationID, round uint64) bool { return round < e.Round })
	m.pruneReservations()
	if m.placer.SetQuotas(e.Quotas); e.WithOwn {
		m.survey.listed = max(m.survey.listed, e.Round)
	}
	m.applier.RoomChanged()
	for _, intent := range slices.Collect(m.state.Intents()) {
		if e.WithTasks && e.WithOwn && e.Round >= m.survey.countFrom && intent.Want == state.Decommission && !intent.Surveyed {
			next := *intent
			next.Surveyed = true
			m.applier.Put(&next)
		}
	}
}

func (m *Machines) noteRegistered(e *protocol.Surveyed, found *protocol.SurveyedAgent) {
	old, next := m.state.Agent(found.ID), found.Agent
	if next.Liveness = state.Alive; old != nil {
		if next.Since = old.Since; m.survey.outdated(e.Round, old.ID) {
			next.Liveness, next.Maintenance, next.Deactivated = old.Liveness, old.Maintenance, old.Deactivated
		}
		if !e.WithTasks {
			next.Foreign = old.Foreign
		}
		next.Foreign.Strays, next.Foreign.StrayIDs = old.Foreign.Strays, old.Foreign.StrayIDs
	}
	if intent := m.state.Governing(next.Host, next.Rack); intent == nil || intent.Want != state.Decommission {
		next.Foreign = state.Foreign{}
	} else if e.WithOwn {
		next.Foreign.Strays, next.Foreign.StrayIDs = m.straysAmong(found.Own)
	}
	if old == nil || !sameAgent(*old, next) {
		m.setAgent(old, next)
	}
	m.placer.SetOthers(next.ID, found.Allocated.Minus(m.state.Usage(next.ID).Total))
}

// straysAmong leaves out a task with a stored result, which has ended since the master listed it.
func (m *Machines) straysAmong(live []protocol.OwnTask) (count int, first []string) {
	for _, own := range live {
		if task := m.state.Task(own.ID); task == nil || task.State == state.Pending || task.State == state.Lost {
			first = append(first, own.Task)
		}
	}
	slices.Sort(first)
	return len(first), first[:min(len(first), maxStrayIDs)]
}

// sameAgent compares as the store would, to which empty and absent are the same.
func sameAgent(a, b state.Agent) bool {
	for _, agent := range []*state.Agent{&a, &b} {
		if len(agent.Attributes) == 0 {
			agent.Attributes = nil
		}
		if len(agent.Ports) == 0 {
			agent.Ports = nil
		}
		if len(agent.Disks) == 0 {
			agent.Disks = nil
		}
	}
	return reflect.DeepEqual(a, b)
}

// noteUnheard follows an agent that a new master knows only from its registry, and reports whether it counts as lost.
// Mesos waits ten minutes for such an agent, which is too long when a rack's power cut took the old master with it.
func (m *Machines) noteUnheard(agent *state.Agent) bool {
	next := *agent
	if next.UnheardSince = cmp.Or(agent.UnheardSince, m.now()); agent.Liveness != state.Alive {
		return true
	}
	if limit := m.unheardUntil(next.UnheardSince); m.now() >= limit {
		next.Liveness, next.UnheardSince, next.Foreign = state.Missing, 0, state.Foreign{}
	} else if m.survey.at = min(m.survey.at, limit); agent.Unheard() {
		return false
	}
	m.setAgent(agent, next)
	return next.Liveness == state.Missing
}

// unheardUntil gives an agent time to register with this stream's master, which may be yet another: all of it anew
// if its time ran out during an outage.
func (m *Machines) unheardUntil(since state.Time) state.Time {
	limit, subscribed := m.config.UnheardLimit, m.survey.subscribedAt
	if since.Add(limit) <= subscribed {
		return subscribed.Add(limit)
	}
	return max(since.Add(limit), subscribed.Add(limit/4))
}

func (m *Machines) noteAbsent(agent *state.Agent) {
	if agent.Liveness == state.Alive {
		next := *agent
		next.Liveness, next.UnheardSince, next.Foreign = state.Missing, 0, state.Foreign{}
		m.setAgent(agent, next)
		return
	}
	showsIntent := m.state.Governing(agent.Host, agent.Rack) != nil && m.state.FindAgent(agent.Host) == agent
	if m.now() >= agent.Since.Add(deadAgentKept) && m.state.Usage(agent.ID).Tasks == 0 && !showsIntent {
		m.applier.Apply(plan.Delete(agent))
	}
}
