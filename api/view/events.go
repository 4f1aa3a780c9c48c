package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Events lists the log, oldest first. It also returns the cursor from which to go on, even at the end of the log.
// A token with a prefix sees only the events of its jobs.
func (v View) Events(q v1.EventQuery) (list v1.List[v1.Event], resume string, err error) {
	if err := v.requireFilter(q.Job); err != nil {
		return list, "", err
	}
	selected := v.eventFilter(q)
	var after uint64
	var missed []v1.Event
	if q.After != "" {
		if after, err = strconv.ParseUint(q.After, 10, 64); err != nil {
			return list, "", badCursor(q.After)
		}
		after, missed = v.checkCursor(after)
	} else if q.Tail > 0 {
		if all := slices.Collect(where(v.State.Events(0), selected)); len(all) > q.Tail {
			after = all[len(all)-q.Tail-1].Seq
		}
	}
	page, next := pagedBySize(where(v.State.Events(after), selected), q.Limit, func(e *state.Event) string { return strconv.FormatUint(e.Seq, 10) }, eventSize)
	list = v1.List[v1.Event]{Items: slices.Insert(convert(page, event), 0, missed...), Next: next}
	if next != "" {
		return list, next, nil
	}
	_, last := v.State.EventRange()
	return list, strconv.FormatUint(last, 10), nil
}

func eventSize(e *state.Event) int { return len(e.Message) + len(e.Reason) }

// eventFilter walks no index, since each open stream makes one at each event. What an event names may be long gone.
func (v View) eventFilter(q v1.EventQuery) func(*state.Event) bool {
	family, job, host, rack := q.Type+".", strings.TrimSpace(q.Job), strings.TrimSpace(q.Host), strings.TrimSpace(q.Rack)
	isJob, isRack := spelledAs(job, job != "" && v.State.Job(job) != nil), spelledAs(rack, rack != "" && v.hasRack(rack))
	if a := v.findAgent(host); a != nil {
		host = a.Host
	}
	inRack := func(e *state.Event) bool {
		if e.Rack == "" && e.Host != "" {
			a := v.State.FindAgent(e.Host)
			return a != nil && isRack(a.Rack)
		}
		return isRack(e.Rack)
	}
	return func(e *state.Event) bool {
		return v.Token.Covers(e.Job) && (matches(q.Type, e.Type) || strings.HasPrefix(e.Type, family)) &&
			(job == "" || isJob(e.Job)) && (host == "" || v.spellsHost(host, e.Host)) && (rack == "" || inRack(e))
	}
}

// spelledAs returns a test for a name, which takes any case unless something has the name as it is written.
func spelledAs(name string, exists bool) func(string) bool {
	return func(other string) bool { return other == name || !exists && strings.EqualFold(other, name) }
}

// SkipEvents reports whether Events might have anything to say, be it an error. If not, it returns the cursor at the end of the log.
func (v View) SkipEvents(q v1.EventQuery) (resume string, news bool) {
	after, err := strconv.ParseUint(q.After, 10, 64)
	if _, missed := v.checkCursor(after); err != nil || missed != nil || v.requireFilter(q.Job) != nil {
		return q.After, true
	}
	for range where(v.State.Events(after), v.eventFilter(q)) {
		return q.After, true
	}
	_, last := v.State.EventRange()
	return strconv.FormatUint(last, 10), false
}

// LatestEvents returns the newest events before a sequence number that the query's filters select, newest first.
func (v View) LatestEvents(q v1.EventQuery, before uint64, most int) []v1.Event {
	selected := v.eventFilter(q)
	events := slices.Collect(where(v.State.Events(0), func(e *state.Event) bool { return e.Seq < before && selected(e) }))
	slices.Reverse(events)
	return convert(events[:min(most, len(events))], event)
}

// checkCursor moves a cursor that lies outside the log to its start, with an event that says so.
func (v View) checkCursor(after uint64) (uint64, []v1.Event) {
	first, last := v.State.EventRange()
	start := max(first, 1) - 1
	var message string
	switch {
	case after < start:
		message = fmt.Sprintf("events %d to %d have been dropped from the log", after+1, start)
	case after > last:
		message = fmt.Sprintf("the log ends at %d, before %d: the store was restored or replaced", last, after)
	default:
		return after, nil
	}
	missed := v1.Event{Seq: start, Type: v1.EventsMissed, Message: message}
	for oldest := range v.State.Events(start) {
		missed.At = instant(oldest.At) // it stands just before that one
		break
	}
	return start, []v1.Event{missed}
}

func event(e *state.Event) v1.Event {
	return v1.Event{
		Seq: e.Seq, At: instant(e.At), Type: e.Type, Message: e.Message, Actor: e.Actor, Reason: e.Reason,
		Job: e.Job, Task: e.Task, Host: e.Host, Rack: e.Rack, TakeoverMillis: e.TakeoverMillis,
	}
}
