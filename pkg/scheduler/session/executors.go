package session

import (
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler/plan"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// executorLinger is how long a custom executor has to exit by itself after its last task.
	executorLinger = 10 * time.Second
	// Mesos neither remembers nor confirms a SHUTDOWN, so it is sent this many times, each after twice the wait.
	// Together they outlast the time for which an agent can be disconnected without being lost.
	shutdowns = 7
	// executorRecall is how far back a new leader looks for executors that its predecessor may have left running.
	executorRecall = executorLinger << shutdowns
)

// sharedExecutor names a custom executor, and the stage whose tasks it runs.
type sharedExecutor struct {
	protocol.Shutdown
	stage state.StageKey
}

// noteVacated has the custom executor of an ended task looked at. Berth never gives it another, so it would hold its resources for ever.
func (s *Session) noteVacated(v *plan.View, task *state.Task) {
	if task.Executor != "" && v.Stage(task).HasCustomExecutor() {
		e := sharedExecutor{protocol.Shutdown{Executor: task.Executor, Agent: task.Agent}, task.ID.StageKey}
		s.vacated.Set(e, s.now().Add(executorLinger))
	}
}

// Loaded looks for the executors that a job's tasks left under an earlier leader. Nothing else is known of them.
func (s *Session) Loaded(key state.JobKey) (atRest bool) {
	custom := false
	for version := range s.state.Versions(key) {
		custom = custom || slices.ContainsFunc(version.Stages, (*job.Stage).HasCustomExecutor)
	}
	if !custom {
		return false
	}
	for task := range s.state.JobTasks(key) {
		agent := s.state.Agent(task.Agent)
		if task.State.Ended() && agent != nil && (agent.Liveness == state.Missing || s.now().Since(max(task.ChangedAt, agent.Since)) < executorRecall) {
			s.noteVacated(s.applier.View(key), task)
		}
	}
	return false
}

func (s *Session) shutDownExecutors() {
	for {
		e, due := s.vacated.Pop(s.now())
		if !due {
			return
		}
		agent := s.state.Agent(e.Agent)
		if agent == nil || agent.Liveness == state.Gone || s.occupied(e) || s.shutdowns[e] == shutdowns {
			delete(s.shutdowns, e)
			continue
		}
		if agent.Liveness == state.Alive && !agent.Unheard() && s.applier.Call(e.Shutdown) {
			s.shutdowns[e]++
		}
		s.vacated.Set(e, s.now().Add(executorLinger<<s.shutdowns[e]))
	}
}

// occupied reports whether an executor may still have a task. An adopted task does not name its executor.
func (s *Session) occupied(e sharedExecutor) bool {
	for task := range s.state.AgentTasks(e.Agent) {
		if task.Executor == e.Executor || task.Executor == "" && task.ID.StageKey == e.stage {
			return true
		}
	}
	return false
}
