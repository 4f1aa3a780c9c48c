package ui

import (
	"math"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

const electedEvent = "leader.elected"

// latestEvents returns the newest first. The query's job must be one that the token may see.
func (r *request) latestEvents(q v1.EventQuery) []v1.Event {
	q.Limit = math.MaxInt          // the log is bounded
	list, _, _ := r.view.Events(q) // refuses only a cursor, or a job outside the prefix
	slices.Reverse(list.Items)
	return list.Items
}

func (r *request) eventsAbout(concerns func(v1.Event) bool) []v1.Event {
	events := slices.DeleteFunc(r.latestEvents(v1.EventQuery{}), func(e v1.Event) bool { return !concerns(e) })
	return first(recentEvents, events).Items
}

type eventPage struct {
	Query  v1.EventQuery
	Events []v1.Event
	Pager  pager
}

// pageOfEvents goes back in time from the cursor.
func (r *request) pageOfEvents(q v1.EventQuery) (eventPage, error) {
	if q.Job != "" {
		if err := r.Token().RequireJob(q.Job); err != nil {
			return eventPage{}, err
		}
	}
	events := r.latestEvents(q)
	if after := r.param("after"); after != "" {
		seq, err := strconv.ParseUint(after, 10, 64)
		if err != nil {
			return eventPage{}, failure.BadInput.Errorf("after: %q is not the number of an event", after)
		}
		events = slices.DeleteFunc(events, func(e v1.Event) bool { return e.Seq >= seq })
	}
	shown, next := first(pageSize, events), ""
	if shown.More > 0 {
		next = strconv.FormatUint(shown.Items[pageSize-1].Seq, 10)
	}
	return eventPage{q, shown.Items, r.pager(next)}, nil
}

func eventList(r *request) (page, error) {
	data, err := r.pageOfEvents(v1.EventQuery{Job: r.param("job"), Type: r.param("type")})
	return page{Template: "events", Title: "Events", Section: "events", Data: data}, err
}

type failovers struct {
	eventPage
	// Times are the takeovers of this page in milliseconds, shortest first.
	Times   []int
	Buttons []button
}

func (f failovers) Median() int  { return f.Times[len(f.Times)/2] }
func (f failovers) Longest() int { return f.Times[len(f.Times)-1] }

func failoverList(r *request) (page, error) {
	events, err := r.pageOfEvents(v1.EventQuery{Type: electedEvent})
	data := failovers{eventPage: events, Buttons: r.buttons(cluster, "", "resign")}
	for _, e := range events.Events {
		if e.TakeoverMillis > 0 {
			data.Times = append(data.Times, int(e.TakeoverMillis))
		}
	}
	slices.Sort(data.Times)
	return page{Template: "failovers", Title: "Failovers", Section: "events", Data: data}, err
}
