package scheduler

import (
	"time"

	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	// executorLinger is how long a custom executor has to exit by itself after its last task.
	executorLinger = 10 * time.Second
	// executorRecall is how far back a new leader looks for executors that its predecessor may have left running.
	executorRecall = 10 * time.Minute
)

// sharedExecutor names a custom executor, and the stage whose tasks it runs.
type sharedExecutor struct {
	Shutdown
	stage state.StageKey
}

// noteVacated has the custom executor of an ended task looked at. Berth never gives it another, so it would hold its resources for ever.
func (c *Core) noteVacated(t *tracked, task *state.Task) {
	if task.Executor == "" {
		return
	}
	if spec := c.stageOf(t, task).Executor; spec != nil && spec.Command != "" {
		c.vacated.set(sharedExecutor{Shutdown{Executor: task.Executor, Agent: task.Agent}, task.ID.StageKey}, c.now.Add(executorLinger))
	}
}

func (c *Core) tendExecutors() {
	for c.stream != 0 {
		e, due := c.vacated.pop(c.now)
		switch {
		case !due:
			return
		case c.paused() || c.coldStart.holding:
			c.vacated.set(e, c.now.Add(executorLinger))
		case !c.occupied(e):
			c.call(e.Shutdown)
		}
	}
}

// occupied reports whether an executor may still have a task. An adopted task does not name its executor.
func (c *Core) occupied(e sharedExecutor) bool {
	for task := range c.state.AgentTasks(e.Agent) {
		if task.Executor == e.Executor || task.Executor == "" && task.ID.StageKey == e.stage {
			return true
		}
	}
	return false
}
