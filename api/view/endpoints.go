package view

import (
	"cmp"
	"encoding/hex"
	"hash/fnv"
	"iter"
	"math"
	"slices"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// EndpointTag names the list of ready tasks by its content, so that every replica agrees on it.
func (v View) EndpointTag(job string) string {
	sum := fnv.New64a()
	for t := range v.ready(job, state.TaskID{}) {
		sum.Write(t.ID.Launch[:])
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Endpoints returns what writes the ready tasks of services as a v1.Endpoints with this tag. It heeds neither Tag nor Wait.
func (v View) Endpoints(q v1.EndpointQuery, tag string) (Writer, error) {
	after, err := parseTaskCursor(q.After)
	if err = cmp.Or(err, v.requireFilter(q.Job)); err != nil {
		return nil, err
	}
	// A load balancer that knows nothing of pages must not lose backends, so the default is the whole list.
	page, next := paged(v.ready(q.Job, after), cmp.Or(q.Limit, math.MaxInt), taskCursor)
	end := `],"next":` + jsonText(next) + `,"tag":` + jsonText(tag) + "}"
	return listWriter(`{"items":[`, slices.Values(page), v.endpointEncoder(), end), nil
}

// Targets returns what writes the endpoints as a list of v1.TargetGroup, for Prometheus's HTTP service discovery.
func (v View) Targets(q v1.TargetQuery) (Writer, error) {
	portOf := perStage(v, func(stage *job.Stage) int {
		return slices.IndexFunc(stage.Ports, func(p job.Port) bool { return matches(q.Port, p.Name) })
	})
	scraped := where(v.ready(q.Job, state.TaskID{}), func(t *state.Task) bool { return portOf(t) >= 0 && portOf(t) < len(t.Ports) })
	return listWriter("[", scraped, v.targetEncoder(portOf), "]"), v.requireFilter(q.Job)
}

// ready yields the ready tasks of services, without walking the tasks of batch work.
func (v View) ready(name string, after state.TaskID) iter.Seq[*state.Task] {
	return func(yield func(*state.Task) bool) {
		for j := range v.State.Jobs(max(name, v.Token.Prefix, after.Job.Name)) {
			if !matches(name, j.Key.Name) || !v.Token.Covers(j.Key.Name) {
				return
			}
			if j.Kind != job.Service {
				continue
			}
			var first state.TaskID
			if first.Job = j.Key; after.Job == j.Key {
				first = after
			}
			for t := range v.State.TasksFrom(first) {
				if t.ID.Job != j.Key {
					break
				}
				if t.Ready() && t.ID != after && !yield(t) {
					return
				}
			}
		}
	}
}
