package ui

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

const electedEvent = "leader.elected"

func anyEvent(*state.Event) bool { return true }

// latestEvents returns the query's tail, the newest first.
func (r *request) latestEvents(q v1.EventQuery) []v1.Event {
	return r.view.LatestEvents(q, math.MaxUint64, q.Tail, anyEvent)
}

func (r *request) eventsAbout(concerns func(*state.Event) bool) []v1.Event {
	return r.view.LatestEvents(v1.EventQuery{}, math.MaxUint64, recentEvents, concerns)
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
	after := cmp.Or(r.param("after"), strconv.FormatUint(math.MaxUint64, 10))
	before, err := strconv.ParseUint(after, 10, 64)
	if err != nil {
		return eventPage{}, failure.BadInput.Errorf("after: %.80q is not the number of an event", after)
	}
	shown, next := first(pageSize, r.view.LatestEvents(q, before, pageSize+1, anyEvent)), ""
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

func (f failovers) Median() int  { return (f.Times[(len(f.Times)-1)/2] + f.Times[len(f.Times)/2]) / 2 }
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
