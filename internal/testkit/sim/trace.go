package sim

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

var (
	phaseNames   = strings.Fields("STAGING STARTING RUNNING KILLING UNREACHABLE UNKNOWN FINISHED FAILED ERROR KILLED DROPPED GONE GONE_BY_OPERATOR LOST")
	becauseNames = []string{"", " (reconciliation)", " (invalid offers)", " (out of memory)", " (preempted)", " (agent)"}
	healthNames  = []string{"", " awaited", " healthy", " unhealthy"}
	// launchTail is the end of a task's ID, whose first digits are enough to tell launches apart.
	launchTail = regexp.MustCompile(`(\.[0-9a-f]{4})[0-9a-f]{28}`)
)

// log writes one line of the trace.
func (w *world) log(parts ...any) {
	if w.Trace != nil {
		fmt.Fprintf(w.Trace, "%9.3f %s\n", w.now.Seconds(), launchTail.ReplaceAllString(join(parts, " "), "$1"))
	}
}

func join[T any](parts []T, separator string) string {
	texts := make([]string, len(parts))
	for i, part := range parts {
		texts[i] = describe(part)
	}
	return strings.Join(texts, separator)
}

// describe leaves out pointers, which differ between runs.
func describe(value any) string {
	switch v := value.(type) {
	case nil, string, error, fmt.Stringer:
		return fmt.Sprint(v)
	case *scheduler.Batch:
		return join(v.Groups, "; ") + join(v.Calls, "; ")
	case []state.Change:
		return join(v, "\n             + ")
	case state.Change:
		if v.Delete {
			return "delete " + describe(v.Record)
		}
		return describe(v.Record)
	case *state.Task:
		return fmt.Sprintf("Task %s v%d %s%s agent=%s released=%t unproven=%t gated=%t cause=%s nominated=%s reservation=%08x",
			v.ID, v.Version, v.State, healthNames[v.Health], v.Agent, v.Released, v.Unproven, v.Gated, v.Cause, v.Nominated, v.Reservation)
	case *state.Version:
		return fmt.Sprintf("Version %d of %s, generation %d: %s", v.Number, v.Job, v.Generation, v.Origin)
	case *protocol.Update:
		return fmt.Sprintf("%s %s%s%s uuid=%s", v.Task, phaseNames[v.Phase], becauseNames[v.Because], healthNames[v.Health], v.UUID)
	case status:
		return fmt.Sprintf("%s%s reason=%d uuid=%s", v.state, healthNames[v.health], v.reason, v.uuid)
	case []string, []time.Duration:
		return fmt.Sprint(v)
	case protocol.Acknowledge:
		return fmt.Sprintf("Acknowledge %s uuid=%s", v.Task, v.UUID)
	case protocol.Delivered:
		return "Delivered " + join(v.Tasks, " ")
	case protocol.Launch:
		return fmt.Sprint("Launch on ", v.Agent.ID, " ", v.Offers, each(v.Tasks, func(i int) string { return v.Tasks[i].Task.ID.String() }))
	case protocol.Offered:
		return fmt.Sprint("Offered ", each(v.Offers, func(i int) string { return v.Offers[i].ID + "@" + v.Offers[i].Agent }))
	case protocol.Surveyed:
		return fmt.Sprint("Surveyed round ", v.Round, " ", each(v.Agents, func(i int) string { return v.Agents[i].ID }), " recovered ", v.Recovered)
	}
	fields, _ := json.Marshal(value) // all that is traced is plain data
	_, kind, _ := strings.Cut(fmt.Sprintf("%T", value), ".")
	return kind + " " + string(fields)
}

func each[T any](items []T, name func(int) string) []string {
	names := make([]string, len(items))
	for i := range items {
		names[i] = name(i)
	}
	return names
}
