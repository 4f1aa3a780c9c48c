package state

import (
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
)

// Group is the processes of a placed task that has sidecars. To Mesos each is a task of its own.
type Group struct {
	Members []Member `json:"members"` // the main process first
}

// Member is one process of a group. Its fields mean what those of a Task do.
type Member struct {
	Name         string    `json:"name,omitempty"` // empty for the main process
	State        TaskState `json:"state"`
	Health       Health    `json:"health,omitempty"`
	FailedChecks int32     `json:"failed_checks,omitempty"`
	LastCheck    uint32    `json:"last_check,omitempty"`
	Message      string    `json:"message,omitempty"`
	// FollowUp is what its end calls for, in the planner's numbers.
	FollowUp uint8 `json:"follow_up,omitempty"`
}

// NewGroup returns the group of a task that is being launched, or nil if it has no sidecars.
func NewGroup(stage *job.Stage) *Group {
	if stage.Sidecars == nil {
		return nil
	}
	g := &Group{}
	for _, m := range stage.Members() {
		member := Member{Name: m.Name, State: Launching}
		if m.Health != nil {
			member.Health = Awaited
		}
		g.Members = append(g.Members, member)
	}
	return g
}

// MainEnded reports whether at most sidecars are left. It accepts nil.
func (g *Group) MainEnded() bool { return g != nil && g.Members[0].State.Ended() }

// Names lists the members. It accepts nil.
func (g *Group) Names() (names []string) {
	for i := 0; g != nil && i < len(g.Members); i++ {
		names = append(names, g.Members[i].Name)
	}
	return names
}

func (g *Group) valid() bool {
	return len(g.Members) > 0 && !slices.ContainsFunc(g.Members, func(m Member) bool { return m.State > Lost || m.Health > Unhealthy })
}

// No job's name holds this.
const memberSeparator = "~"

// Member returns the ID in Mesos of one of a task's processes. That of the main process, which has no name, is the task's.
func (id TaskID) Member(name string) string {
	if name == "" {
		return id.String()
	}
	return id.String() + memberSeparator + name
}

// CutMember splits an ID in Mesos into that of its task and the name of its sidecar, if it is one's.
func CutMember(text string) (task, sidecar string) {
	if task, sidecar, _ = strings.Cut(text, memberSeparator); sidecar == "" {
		return text, ""
	}
	return task, sidecar
}
