package view

import (
	"cmp"
	"encoding/hex"
	"hash/fnv"
	"iter"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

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

// Endpoints lists the ready tasks of services, and returns the cursor of the next page. It heeds neither Tag nor Wait.
// The list may be the whole cluster's, so it is never held whole: each endpoint is valid only until the next is yielded.
func (v View) Endpoints(q v1.EndpointQuery) (endpoints iter.Seq[*v1.Endpoint], next string, err error) {
	after, err := parseTaskCursor(q.After)
	if err = cmp.Or(err, v.requireFilter(q.Job)); err != nil {
		return nil, "", err
	}
	// A load balancer that knows nothing of pages must not lose backends, so the default is the whole list.
	page, next := paged(v.ready(q.Job, after), cmp.Or(q.Limit, math.MaxInt), taskCursor)
	return func(yield func(*v1.Endpoint) bool) {
		var e v1.Endpoint
		named, ipOf := map[string]uint16{}, v.agentIPs()
		for t, stage := range v.withStages(slices.Values(page)) {
			clear(named)
			for i, port := range stage.Ports[:min(len(stage.Ports), len(t.Ports))] {
				if port.Name != "" {
					named[port.Name] = t.Ports[i]
				}
			}
			e = v1.Endpoint{
				Job: t.ID.Job.Name, Task: t.ID.String(), Instance: int(t.ID.Instance), Version: int(t.Version),
				Host: t.Host, IP: ipOf(t.Agent), Rack: t.Rack, Ports: ports(t), NamedPorts: named, Labels: stage.Labels,
			}
			if !yield(&e) {
				return
			}
		}
	}, next, nil
}

// Targets lists the endpoints for Prometheus's HTTP service discovery. Each group is valid only until the next is yielded.
func (v View) Targets(q v1.TargetQuery) (iter.Seq[*v1.TargetGroup], error) {
	return func(yield func(*v1.TargetGroup) bool) {
		var last *job.Stage
		var port int
		group, ipOf := v1.TargetGroup{Targets: make([]string, 1)}, v.agentIPs()
		for t, stage := range v.withStages(v.ready(q.Job, state.TaskID{})) {
			if stage != last {
				last, group.Labels = stage, targetLabels(t.ID.Job.Name, stage)
				port = slices.IndexFunc(stage.Ports, func(p job.Port) bool { return matches(q.Port, p.Name) })
			}
			if port < 0 || port >= len(t.Ports) {
				continue
			}
			group.Targets[0] = net.JoinHostPort(cmp.Or(ipOf(t.Agent), t.Host), strconv.Itoa(int(t.Ports[port])))
			group.Labels[metaLabel+"instance"] = strconv.Itoa(int(t.ID.Instance))
			group.Labels[metaLabel+"host"], group.Labels[metaLabel+"rack"] = t.Host, t.Rack
			if !yield(&group) {
				return
			}
		}
	}, v.requireFilter(q.Job)
}

const metaLabel = "__meta_berth_"

// targetLabels goes in order, so that names which become the same have the same winner each time.
func targetLabels(name string, stage *job.Stage) map[string]string {
	labels := map[string]string{metaLabel + "job": name}
	for _, label := range slices.Sorted(maps.Keys(stage.Labels)) {
		labels[metaLabel+"label_"+strings.Map(labelRune, label)] = stage.Labels[label]
	}
	return labels
}

func labelRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// withStages pairs the tasks of services with their stages. It looks one up only where the job or the version changes.
func (v View) withStages(tasks iter.Seq[*state.Task]) iter.Seq2[*state.Task, *job.Stage] {
	return func(yield func(*state.Task, *job.Stage) bool) {
		var last *state.Task
		var stage *job.Stage
		for t := range tasks {
			if last == nil || last.ID.Job != t.ID.Job || last.Version != t.Version {
				last, stage = t, v.stage(t)
			}
			if !yield(t, stage) {
				return
			}
		}
	}
}

// agentIPs returns a function that looks each agent's IP address up once.
func (v View) agentIPs() func(agent string) string {
	ips := map[string]string{}
	return func(agent string) string {
		ip, known := ips[agent]
		if !known {
			if a := v.State.Agent(agent); a != nil {
				ip = a.IP
			}
			ips[agent] = ip
		}
		return ip
	}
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
