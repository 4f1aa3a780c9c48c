package ui

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

const electedEvent = "leader.elected"

// latestEvents returns the query's tail, the newest first.
func (r *request) latestEvents(q v1.EventQuery) []v1.Event {
	return r.view.LatestEvents(q, math.MaxUint64, q.Tail)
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
	shown, next := first(pageSize, r.view.LatestEvents(q, before, pageSize+1)), ""
	if shown.More > 0 {
		next = strconv.FormatUint(shown.Items[pageSize-1].Seq, 10)
	}
	return eventPage{q, shown.Items, r.pager(next)}, nil
}

func eventList(r *request) (page, error) {
	data, err := r.pageOfEvents(v1.EventQuery{Job: r.param("job"), Host: r.param("host"), Rack: r.param("rack"), Type: r.param("type")})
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

// hasStandby reports whether any replica could take a handover.
func (r *request) hasStandby() bool {
	status, _ := r.Status(r.Context()) // without one, no standby is known
	return status.Leader != "" && slices.ContainsFunc(status.Replicas, func(replica v1.Replica) bool { return !replica.Leader && replica.CaughtUp })
}

func failoverList(r *request) (page, error) {
	events, err := r.pageOfEvents(v1.EventQuery{Type: electedEvent})
	data := failovers{eventPage: events}
	if offered := r.buttons(cluster, "", "resign"); offered != nil && r.hasStandby() {
		data.Buttons = offered
	}
	for _, e := range events.Events {
		if e.TakeoverMillis > 0 {
			data.Times = append(data.Times, int(e.TakeoverMillis))
		}
	}
	slices.Sort(data.Times)
	return page{Template: "failovers", Title: "Failovers", Section: "events", Data: data}, err
}
