// Package session is the core's side of the subscription to Mesos: it asks for offers and launches on them,
// reconciles, and deals with what Mesos runs and the store does not count as live.
// It changes the state and calls Mesos only through the applier.
package session

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/apply"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// After a restore, launches wait this long for Mesos to name the tasks that the store lacks.
	adoptionTime = 2 * time.Second
	// After a cold start, launches and kills wait this long for the first sign that the store was rolled back.
	coldHold = time.Second
	// A large cluster's answers take longer than that, and count as a sign for this long.
	coldWatch = time.Minute
)

// Session lasts for one term. Its offers, reconciler and inverse offers last for one stream.
type Session struct {
	applier *apply.Applier
	state   *state.Reader
	placer  *placement.Placer

	stream     protocol.Stream
	offers     offerPolicy
	reconciler reconciler
	strays     strays
	vacated    agenda.Agenda[sharedExecutor, state.Time]
	shutdowns  map[sharedExecutor]int // how often each has been told
	// inverse holds the unanswered inverse offer of each agent that still has tasks.
	inverse map[string]string
	// launchAt is the end of a wait for Mesos to name all of its tasks, and waryUntil that of the cold watch.
	launchAt, waryUntil state.Time
}

// New returns a session that is not subscribed. cold says that this leader cannot know whether etcd was restored before its term.
func New(applier *apply.Applier, placer *placement.Placer, cold bool) *Session {
	applier.SetConditions(plan.Conditions{Disconnected: "Berth has not subscribed yet", Cold: cold})
	return &Session{applier: applier, state: applier.State(), placer: placer, shutdowns: map[sharedExecutor]int{}, strays: strays{spared: map[string]protocol.TaskRef{}}}
}

func (s *Session) now() state.Time { return s.applier.Now() }

// Stream returns the open stream, or zero.
func (s *Session) Stream() protocol.Stream { return s.stream }

// Subscribed opens a stream.
func (s *Session) Subscribed(stream protocol.Stream) {
	s.setStream(stream, "")
	if control := *s.state.Control(); !control.Registered {
		control.Registered = true
		s.applier.Put(&control)
	}
	s.offers = newOfferPolicy(s.now())
	s.beginRound(true)
	if s.state.Control().Brake.Is(state.Restored) {
		s.askForAllFirst(adoptionTime)
	} else if s.applier.Conditions().Cold {
		s.askForAllFirst(coldHold)
		s.waryUntil = s.now().Add(coldWatch)
	}
}

// Disconnected ends the stream, and with it every offer.
func (s *Session) Disconnected(cause string) {
	if s.stream != 0 {
		s.applier.Put(&state.Event{Type: "mesos.disconnected", Message: cause})
	}
	s.setStream(0, cause)
}

func (s *Session) setStream(stream protocol.Stream, disconnected string) {
	s.stream, s.reconciler, s.inverse, s.launchAt = stream, newReconciler(), map[string]string{}, 0
	s.applier.VoidCalls()
	s.placer.Release(state.Never)
	conditions := s.applier.Conditions()
	conditions.Disconnected = disconnected
	s.applier.SetConditions(conditions)
	s.applier.Lift(plan.Mesos)
}

// askForAllFirst has launches wait for Mesos to name every task that it knows.
func (s *Session) askForAllFirst(wait time.Duration) {
	s.applier.Call(protocol.Reconcile{})
	s.launchAt = s.now().Add(wait)
}

// BrakeForRestore pauses a cluster whose store is older than what Mesos runs.
func (s *Session) BrakeForRestore(reason string) {
	control := *s.state.Control()
	control.Brake, control.RestoredAt = &state.Brake{Cause: state.Restored, Reason: reason, Since: s.now()}, s.now()
	s.applier.Put(&control, &state.Event{Type: "brake.restore", Message: "nothing is launched or killed until `berth resume`", Reason: reason})
}

// InverseOffered holds an inverse offer until it is true that Berth has left the agent.
// One that was declined would not come again: Mesos sends them only to frameworks that use the agent.
func (s *Session) InverseOffered(e protocol.InverseOffered) {
	s.inverse[e.Agent] = e.ID
	s.answerInverse(e.Agent)
}

func (s *Session) answerInverse(agent string) {
	if id, held := s.inverse[agent]; held && s.state.Usage(agent).Tasks == 0 {
		delete(s.inverse, agent)
		s.applier.Call(protocol.AnswerInverse{ID: id, Accept: true})
	}
}

// Changed follows each change of the state.
func (s *Session) Changed(old, now state.Record) {
	switch now := now.(type) {
	case *state.Task:
		if now.State.Ended() && now.Agent != "" {
			s.answered(now.ID)
			s.answerInverse(now.Agent)
		}
	case *state.Agent:
		if old, known := old.(*state.Agent); known && old.Liveness != now.Liveness && s.stream != 0 {
			// The updates that should come with an agent's loss or return can be dropped.
			s.askAboutAgent(now.ID)
			if now.Liveness == state.Alive {
				s.askForAllSoon() // it may bring back tasks that were given up
			}
		}
	}
}

// Update takes in a task's status, and acknowledges it once its effect is stored.
// It returns the task's record as it was, if Berth counted the task as placed.
func (s *Session) Update(u *protocol.Update) (placed *state.Task) {
	var task *state.Task
	var view *plan.View
	main, _ := state.CutMember(u.Task)
	id, err := state.ParseTaskID(main)
	if err == nil {
		if view = s.applier.View(id.Job); view != nil {
			task = s.state.Task(id)
		} else if s.applier.Damage(id.Job) != "" {
			return nil // unacknowledged, Mesos keeps the result until the job is mended
		}
	}
	switch {
	case task == nil || task.State == state.Pending:
		placed = s.updateStray(view, id, u)
	case task.State.Ended():
		s.updateEnded(task, u)
	default:
		placed = task
	}
	if placed != nil {
		if !s.applier.Update(placed, u) {
			return nil // as for a damaged job
		}
		s.answered(id)
	}
	if task != nil && u.Phase.Ended() {
		s.noteVacated(view, task)
	}
	if u.UUID != nil {
		s.applier.Call(protocol.Acknowledge{TaskRef: protocol.TaskRef{Task: u.Task, Agent: u.Agent}, UUID: u.UUID})
	}
	return placed
}

// GiveUp gives the answer for an agent's tasks that the master will give once it has given the agent up too.
func (s *Session) GiveUp(agent string) {
	for _, task := range slices.Collect(s.state.AgentTasks(agent)) {
		s.Update(&protocol.Update{Task: task.ID.String(), Agent: agent, Phase: protocol.Unreachable})
	}
}

// Releases is the part of the core that needs offers for something else than a launch.
type Releases interface {
	OffersWanted() (wanted bool, changes uint64)
}

// Run lets the applier plan, places what waits, and makes the calls that are due.
func (s *Session) Run(releases Releases) {
	if conditions := s.applier.Conditions(); conditions.Cold && s.stream != 0 && s.now() >= s.launchAt {
		conditions.Cold = false
		s.applier.SetConditions(conditions)
	}
	if s.applier.Run(s.offers.outpaced) {
		s.place()
	}
	if s.stream != 0 {
		s.killStrays()
		s.shutDownExecutors()
		s.reconcile()
		s.manageOffers(releases)
	}
}

// Next returns when Run next has something to do.
func (s *Session) Next() state.Time {
	next := s.applier.Next()
	switch {
	case s.stream == 0:
		return next
	case !s.applier.BackedUp() && s.mayPlace() && s.placer.Demand(s.now()).More:
		return s.now()
	case s.launchAt > s.now():
		next = min(next, s.launchAt)
	}
	return s.vacated.Next(s.strays.doomed.Next(min(next, s.reconciler.next(), s.offers.due)))
}
