package wording

import (
	"fmt"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// MachineStateNames are the states of agents and racks, separated by spaces.
const MachineStateNames = "active frozen decommissioning decommissioned deactivated unheard dead"

// MachineStates lists the states that agents or racks are in.
func MachineStates(c v1.MachineCounts) []Part {
	return Present(Part{"active", c.Active}, Part{"frozen", c.Frozen}, Part{"decommissioning", c.Decommissioning},
		Part{"decommissioned", c.Decommissioned}, Part{"deactivated", c.Deactivated}, Part{"unheard", c.Unheard}, Part{"dead", c.Dead})
}

// Liveness says since when an agent has been out of touch. It is empty for one that is not.
func Liveness(a v1.Agent) string {
	switch {
	case a.State == v1.Unheard:
		return fmt.Sprintf("the new Mesos master has not heard from it for %s, so its tasks' health is not known", Span(time.Since(a.UnheardSince)))
	case a.State == v1.Deactivated:
		return "it is drained or deactivated in Mesos, which offers nothing of it"
	case a.State != v1.Dead:
		return ""
	case a.Since.IsZero():
		return a.Liveness
	}
	return a.Liveness + " for " + Span(time.Since(a.Since))
}

// Intent gives "rack freeze by alice: new switch", or nothing for nil.
func Intent(intent *v1.Intent) string {
	if intent == nil {
		return ""
	}
	return fmt.Sprintf("%s %s%s%s", intent.Scope, intent.Want, Labelled(" by ", intent.Actor), Labelled(": ", intent.Reason))
}

// Departures says what has become of the tasks that have left in a drain.
func Departures(drain *v1.Drain) string {
	others := Present(Part{"killed at the deadline", drain.Killed}, Part{"stopped", drain.Stopped}, Part{"ended", drain.Ended})
	return Tally(append([]Part{{"moved", drain.Moved}}, others...))
}

// Drain says how far a drain has come.
func Drain(drain *v1.Drain) string {
	text := fmt.Sprintf("%s, %s remaining", Departures(drain), Number(drain.Remaining))
	if drain.Failed {
		text += "; it missed its deadline"
	}
	return text
}

// Foreign names the tasks of other frameworks that hold a drain up. It is empty if there are none.
func Foreign(foreign v1.Foreign) string {
	if foreign.Count == 0 {
		return ""
	}
	return Count(foreign.Count, "task") + " of other frameworks" + Labelled(": ", strings.Join(foreign.Names, ", "))
}

// DrainPreview sums up a dry run of a decommission.
func DrainPreview(p *v1.DrainPreview) string {
	text := fmt.Sprintf("%s would move, and %s would be left to finish.", Count(p.Moving, "task"), Number(p.Finishing))
	if p.KillsAtDeadline {
		text = fmt.Sprintf("%s would move, and %s could finish before the deadline. Any that is left then would be killed, whatever its budget.", Count(p.Moving, "task"), Number(p.Finishing))
	}
	if p.Abandoning > 0 {
		text += " Of those that move, " + Number(p.Abandoning) + " would start on empty volumes."
	}
	if p.Stopping > 0 {
		text += " " + Count(p.Stopping, "task") + " would stop without moving."
	}
	return text
}

// DrainVerdict says whether a decommission would have room.
func DrainVerdict(p *v1.DrainPreview) string {
	if p.Fits {
		return "Everything fits."
	}
	if p.KillsAtDeadline {
		return Number(p.Unfit) + " cannot move, and would be killed at the deadline."
	}
	var unfit, pinned string
	if p.Unfit > p.Pinned {
		unfit = Number(p.Unfit-p.Pinned) + " would not fit, and would stay until there is room."
	}
	if p.Pinned > 0 {
		pinned = Number(p.Pinned) + " would stay with persistent volumes, and hold the drain up."
	}
	return Join(" ", unfit, pinned)
}
