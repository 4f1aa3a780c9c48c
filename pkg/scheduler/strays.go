package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/pkg/state"
)

const maxStrays = 10_000

// strays are tasks that Mesos runs and the store does not count as live.
type strays struct {
	// doomed are those that the store shows to be superseded or removed, with the time of their next KILL.
	doomed agenda[TaskRef]
	// spared are the rest, by task ID. Berth lists them and leaves them alone.
	spared map[string]TaskRef
}

func (s *strays) list() []TaskRef {
	return slices.SortedFunc(maps.Values(s.spared), func(a, b TaskRef) int { return cmp.Compare(a.Task, b.Task) })
}

func alive(phase Phase) bool { return phase <= Killing }

// updateEnded handles news of a task whose end is stored. That end is final, so a task that lives on is killed.
func (c *Core) updateEnded(t *tracked, task *state.Task, u *Update) {
	if alive(u.Phase) {
		c.doom(refOf(task))
		return
	}
	c.strays.doomed.set(refOf(task), state.Never)
	if task.Message == givenUp.message && u.Phase.Ended() {
		confirmed := *task
		confirmed.Message = "given up while its agent could not be reached; it has since ended"
		c.setTask(t, task, &confirmed)
	}
}

// updateStray handles news of a task that the store lacks, or has never launched. t is nil if its job is unknown.
func (c *Core) updateStray(t *tracked, id state.TaskID, u *Update) {
	ref := TaskRef{Task: u.Task, Agent: u.Agent}
	switch {
	case t != nil && c.adoptable(id, u) && c.knownRolledBack(id, u):
		delete(c.strays.spared, u.Task)
		c.adopt(t, id, u)
	case !alive(u.Phase):
		c.strays.doomed.set(ref, state.Never)
		delete(c.strays.spared, u.Task)
	case t != nil && c.superseded(id):
		c.doom(ref)
	case c.strays.spared[u.Task] != ref && len(c.strays.spared) < maxStrays:
		if c.strays.spared == nil {
			c.strays.spared = map[string]TaskRef{}
			c.log(state.Event{Type: "task.stray", Task: u.Task, Message: "Mesos runs tasks that the store lacks; `berth status` lists them, and they are left alone"})
		}
		c.strays.spared[u.Task] = ref
	}
}

func (c *Core) superseded(id state.TaskID) bool {
	j := c.state.JobByKey(id.Job)
	if j.Deleted {
		return true
	}
	if run := c.state.Run(id.Job, id.Run); id.Run > 0 && id.Run <= j.LastRun && (run == nil || run.State.Ended()) {
		return true
	}
	for task := range c.state.SlotTasks(id.Slot) {
		if task.ID.Attempt >= id.Attempt && task.ID != id {
			return true
		}
	}
	return false
}

func (c *Core) doom(ref TaskRef) {
	if !c.strays.doomed.has(ref) {
		c.strays.doomed.set(ref, c.now)
	}
}

func (c *Core) tendStrays() {
	for c.stream != 0 {
		ref, due := c.strays.doomed.pop(c.now)
		if !due {
			return
		}
		c.strays.doomed.set(ref, c.now.Add(killRepeat))
		if !c.paused() && !c.coldStart.holding {
			c.call(Kill{TaskRef: ref})
		}
	}
}

// adoptable reports whether a task could have been launched after a backup that this store comes from.
func (c *Core) adoptable(id state.TaskID, u *Update) bool {
	if !alive(u.Phase) && u.UUID == nil {
		return false
	}
	j := c.state.JobByKey(id.Job)
	version := c.versionFor(j, id.Run)
	if j.Deleted || version == nil || int(id.Step) >= len(version.Stages) {
		return false
	}
	if run := c.state.Run(id.Job, id.Run); run != nil && id.Instance >= run.Size(version.Stages[id.Step]) {
		return false
	}
	holder, _ := c.inSlot(id.Slot)
	return holder == nil || holder.State == state.Pending || holder.ID.Attempt <= id.Attempt && holder.State != state.Finished
}

// versionFor returns what new tasks of a service (run 0) or of an active run are made from, or nil.
func (c *Core) versionFor(j *state.Job, number int32) *state.Version {
	if number == 0 && j.LastRun == 0 {
		return c.state.Version(j.Key, j.Version)
	}
	if run := c.state.Run(j.Key, number); run != nil && run.State.Active() {
		return c.state.Version(j.Key, run.Version)
	}
	return nil
}

func (c *Core) adopt(t *tracked, id state.TaskID, u *Update) {
	version := c.versionFor(c.state.JobByKey(id.Job), id.Run)
	task := c.newTask(id.Slot, id.Attempt, version)
	if holder, _ := c.inSlot(id.Slot); holder != nil {
		task.Retries = holder.Retries
		if holder.State == state.Pending {
			c.setTask(t, holder, nil)
		} else {
			c.release(t, holder, holder.Cause)
		}
	}
	if run := c.state.Run(id.Job, id.Run); run != nil {
		task.Round = run.Round
	}
	task.ID, task.State, task.LaunchedAt, task.Agent = id, state.Launching, c.now, u.Agent
	if agent := c.state.Agent(u.Agent); agent != nil {
		task.Host, task.Rack = agent.Host, agent.Rack
	}
	if version.Stages[id.Step].Health != nil {
		task.Health = state.Awaited
	}
	c.setTask(t, nil, task)
	c.updatePlaced(t, task, u)
	if u.Phase == Staging {
		c.askLater(id)
	}
	c.stir(t.key)
	c.machines.surveyAt = c.now
}

// completeAdopted fills in what a status update does not tell of an adopted task.
func (c *Core) completeAdopted(agent *state.Agent, ports map[string][]uint16) {
	for _, task := range slices.Collect(c.state.AgentTasks(agent.ID)) {
		found := ports[task.ID.String()]
		if t := c.track(task.ID.Job); t != nil && (task.Host == "" || len(task.Ports) == 0 && len(found) > 0) {
			whole := *task
			whole.Host, whole.Rack, whole.Ports = agent.Host, agent.Rack, found
			c.setTask(t, task, &whole)
			c.journal.seal()
		}
	}
}
