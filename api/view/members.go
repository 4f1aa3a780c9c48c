package view

import (
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// members describes the processes of a task with sidecars, given the task as it is shown.
func (v View) members(t *state.Task, whole v1.Task) []v1.Member {
	if t.Group == nil {
		return nil
	}
	ports := map[string][]uint16{}
	for _, m := range v.stage(t).Members() {
		if end := m.FirstPort + len(m.Ports); end <= len(t.Ports) {
			ports[m.Name] = t.Ports[m.FirstPort:end]
		}
	}
	return convert(t.Group.Members, func(m state.Member) v1.Member {
		item := v1.Member{Name: m.Name, State: v1.TaskState(m.State.String()), Ports: ports[m.Name], Message: m.Message}
		switch {
		case m.State.Ended():
		case t.State > state.Running: // what befalls the whole group is recorded only for the task
			item.State = whole.State
		default:
			item.Health = healthNames[m.Health]
		}
		if !m.State.Ended() && whole.Health == v1.HealthUnknown {
			item.Health = v1.HealthUnknown
		}
		return item
	})
}

// sidecarAtFault names the sidecar because of which a task has failed or is not ready. It is empty if the main process is the cause, or nothing is wrong.
func sidecarAtFault(t *state.Task) string {
	if t.Group == nil {
		return ""
	}
	unhealthy := func(m state.Member) bool { return m.Health == state.Unhealthy }
	suspects := []func(state.Member) bool{unhealthy}
	switch main := t.Group.Members[0]; {
	case t.Cause == state.ByHealth:
	case !t.EndedBadly():
		suspects = append(suspects, func(m state.Member) bool { return m.Health == state.Awaited })
	case main.State != state.Killed:
		return ""
	default:
		suspects = []func(state.Member) bool{
			func(m state.Member) bool { return m.State == state.Failed || m.State == state.Lost },
			func(m state.Member) bool { return m.State == state.Finished && !t.Batch() },
		}
	}
	for _, suspect := range suspects {
		if i := slices.IndexFunc(t.Group.Members, suspect); i >= 0 {
			return t.Group.Members[i].Name
		}
	}
	return ""
}

// Sidecars returns the names of a task's sidecars. Those of a task that has not been launched are its spec's.
func (v View) Sidecars(t *state.Task) (names []string) {
	if t.Group != nil {
		return t.Group.Names()[1:]
	}
	for _, sidecar := range v.stage(t).Sidecars {
		names = append(names, sidecar.Name)
	}
	return names
}

// membersSize estimates what members adds to an encoded task.
func membersSize(t *state.Task) (size int) {
	for i := 0; t.Group != nil && i < len(t.Group.Members); i++ {
		size += 8*valueBytes + len(t.Group.Members[i].Message)
	}
	return size
}
