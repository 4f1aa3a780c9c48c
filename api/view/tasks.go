package view

import (
	"iter"
	"slices"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Tasks lists tasks by job, run, step, instance and attempt. Those of a deleted job are listed until they end.
func (v View) Tasks(q v1.TaskQuery) (v1.List[v1.Task], error) {
	tasks, err := v.selectTasks(q)
	if err != nil {
		return v1.List[v1.Task]{}, err
	}
	page, next := pagedBySize(tasks, q.Limit, taskCursor, func(t *state.Task) int { return len(t.Message) + 6*len(t.Ports) + membersSize(t) })
	return v1.List[v1.Task]{Items: convert(page, v.task), Next: next}, nil
}

func taskCursor(t *state.Task) string { return t.ID.String() }

func parseTaskCursor(text string) (after state.TaskID, err error) {
	if text != "" {
		if after, err = state.ParseTaskID(text); err != nil {
			return after, badCursor(text)
		}
	}
	return after, nil
}

func (v View) selectTasks(q v1.TaskQuery) (iter.Seq[*state.Task], error) {
	after, err := parseTaskCursor(q.After)
	if err != nil {
		return nil, err
	}
	q.Prefix, _ = state.CutMember(q.Prefix)
	q.Job, q.Rack = v.jobNamed(q.Job), v.rackNamed(q.Rack)
	if q.Job == "" && (q.Run != 0 || q.Step != "") {
		return nil, failure.BadInput.Errorf("run and step select within one job: give job too")
	}
	if err := v.requireFilter(q.Job); err != nil {
		return nil, err
	}
	wanted, byState := state.ParseTaskState(string(q.State))
	host, agent := v.hostOf(q.Host)
	var candidates iter.Seq[*state.Task]
	switch {
	case q.Prefix != "":
		candidates = v.prefixedAfter(after, q.Prefix)
	case host != "" && (q.Live || wanted.Placed()):
		candidates = v.placedAfter(after, host)
	case q.Job != "":
		candidates = v.ofJobAfter(after, q.Job, int32(q.Run))
	default:
		candidates = v.ofJobsAfter(after, "")
	}
	var owner *state.Job
	return where(candidates, func(t *state.Task) bool {
		if byState && t.State != wanted || q.Live && t.State.Ended() ||
			!matches(host, t.Host) || !matches(agent, t.Agent) || !matches(q.Rack, t.Rack) ||
			!matches(q.Job, t.ID.Job.Name) || !matches(int32(q.Run), t.ID.Run) || !v.Token.Covers(t.ID.Job.Name) ||
			q.Step != "" && v.stepName(t) != q.Step || q.Troubled && !v.troubled(t) {
			return false
		}
		if !t.State.Ended() {
			return true
		}
		if owner == nil || owner.Key != t.ID.Job {
			owner = v.State.JobByKey(t.ID.Job)
		}
		return owner != nil && !owner.Deleted
	}), nil
}

// requireFilter refuses a filter by a job that the token may not see.
func (v View) requireFilter(job string) error {
	if job == "" {
		return nil
	}
	return v.Token.RequireJob(job)
}

// TaskID parses the ID of a task that the token may see, whether or not it exists. A sidecar's ID in Mesos stands for its task.
func (v View) TaskID(text string) (state.TaskID, error) {
	text, _ = state.CutMember(text)
	id, err := state.ParseTaskID(text)
	if err != nil {
		return id, failure.NotFound.Errorf("%v", err)
	}
	return id, v.Token.RequireJob(id.Job.Name)
}

// FindTask returns the record of a task that the token may see.
func (v View) FindTask(text string) (*state.Task, error) {
	id, err := v.TaskID(text)
	if err != nil {
		return nil, err
	}
	if t := v.State.Task(id); t != nil {
		return t, nil
	}
	return nil, failure.NotFound.Errorf("there is no task %s", text)
}

// Task returns one task with its timeline.
func (v View) Task(id string) (v1.Task, error) {
	t, err := v.FindTask(id)
	if err != nil {
		return v1.Task{}, err
	}
	item := v.task(t)
	item.Timeline, item.LastFailure = timeline(t), failureOf(v.earlierFailure(t))
	return item, nil
}

var healthNames = [...]string{state.Awaited: "awaited", state.Healthy: "healthy", state.Unhealthy: "unhealthy"}

func (v View) task(t *state.Task) v1.Task {
	item := v1.Task{
		ID: t.ID.String(), Job: t.ID.Job.Name, Version: int(t.Version), Run: int(t.ID.Run), Step: v.stepName(t),
		Instance: int(t.ID.Instance), Attempt: int(t.ID.Attempt), State: v1.TaskState(t.State.String()),
		Healthy: t.Ready(), Health: healthNames[t.Health], Recovery: t.Recovery, Local: t.Local,
		Agent: t.Agent, Host: t.Host, Rack: t.Rack, Ports: ports(t), Resources: resources(t.Need), Executor: t.Executor,
		Cause: t.Cause.String(), Message: t.Message, Failed: t.EndedBadly(), CreatedAt: instant(t.CreatedAt), StartedAt: instant(t.StartedAt),
	}
	switch {
	case v.unheard(t) || t.State == state.Unreachable:
		item.Healthy, item.Health = false, v1.HealthUnknown
	case t.State.Ended():
		item.Health, item.EndedAt = "", instant(t.ChangedAt)
	case t.State == state.Killing:
		item.Health = ""
	}
	item.Members, item.SidecarAtFault = v.members(t, item), sidecarAtFault(t)
	if r := v.State.ReservationOf(t); r != nil {
		item.Volumes = volumeIDs(r)
	}
	return item
}

func ports(t *state.Task) []uint16 {
	if t.Ports == nil {
		return []uint16{}
	}
	return t.Ports
}

func (v View) stage(t *state.Task) *job.Stage {
	if stage := v.State.Stage(t); stage != nil {
		return stage
	}
	return &job.Stage{}
}

func (v View) stepName(t *state.Task) string {
	if !t.Batch() {
		return ""
	}
	return v.stage(t).Name
}

func timeline(t *state.Task) []v1.Moment {
	var moments []v1.Moment
	add := func(at state.Time, what, detail string) {
		if when := instant(at); !when.IsZero() {
			moments = append(moments, v1.Moment{At: when, What: what, Detail: detail})
		}
	}
	if t.Recovery {
		add(t.CreatedAt, "created", "to replace a task that failed or was lost")
	} else {
		add(t.CreatedAt, "created", "")
	}
	if t.NotBefore > t.CreatedAt && (!t.State.Ended() || t.NotBefore <= t.ChangedAt) {
		add(t.NotBefore, "backoff over", "")
	}
	add(t.LaunchedAt, "launched", "on "+t.Host+" in rack "+t.Rack)
	add(t.StartedAt, "running", "")
	if !t.State.Ended() || t.KillAt <= t.ChangedAt {
		add(t.KillAt, "kill due", t.Cause.String())
	}
	switch {
	case t.State == state.Running && t.Health >= state.Healthy:
		add(t.ChangedAt, healthNames[t.Health], "")
	case t.State == state.Killing:
		add(t.ChangedAt, t.State.String(), t.Cause.String())
	case t.State > state.Killing:
		add(t.ChangedAt, t.State.String(), t.Message)
	}
	slices.SortStableFunc(moments, func(a, b v1.Moment) int { return a.At.Compare(b.At) })
	return moments
}
