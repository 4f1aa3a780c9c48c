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

// Endpoints lists the ready tasks of services. It heeds neither Tag nor Wait.
func (v View) Endpoints(q v1.EndpointQuery) (v1.Endpoints, error) {
	after, err := parseTaskCursor(q.After)
	if err = cmp.Or(err, v.requireFilter(q.Job)); err != nil {
		return v1.Endpoints{}, err
	}
	// A load balancer that knows nothing of pages must not lose backends, so the default is the whole list.
	page, next := paged(v.ready(q.Job, after), cmp.Or(q.Limit, math.MaxInt), taskCursor)
	return v1.Endpoints{Items: convert(page, v.describeEndpoints()), Next: next, Tag: v.EndpointTag(q.Job)}, nil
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

// describeEndpoints returns a converter that looks each agent up once, and each stage once in a row.
func (v View) describeEndpoints() func(*state.Task) v1.Endpoint {
	ips := map[string]string{}
	var last *state.Task
	var stage *job.Stage
	return func(t *state.Task) v1.Endpoint {
		if last == nil || last.ID.Job != t.ID.Job || last.Version != t.Version {
			last, stage = t, v.stage(t)
		}
		ip, known := ips[t.Agent]
		if !known {
			if a := v.State.Agent(t.Agent); a != nil {
				ip = a.IP
			}
			ips[t.Agent] = ip
		}
		return v1.Endpoint{
			Job: t.ID.Job.Name, Task: t.ID.String(), Instance: int(t.ID.Instance), Version: int(t.Version), Host: t.Host,
			IP: ip, Rack: t.Rack, Ports: ports(t), NamedPorts: namedPorts(stage.Ports, t.Ports), Labels: stage.Labels,
		}
	}
}

func namedPorts(spec job.Ports, assigned []uint16) map[string]uint16 {
	var named map[string]uint16
	for i, port := range spec[:min(len(spec), len(assigned))] {
		if port.Name != "" {
			if named == nil {
				named = map[string]uint16{}
			}
			named[port.Name] = assigned[i]
		}
	}
	return named
}

// Targets lists the endpoints for Prometheus's HTTP service discovery.
func (v View) Targets(q v1.TargetQuery) ([]v1.TargetGroup, error) {
	if err := v.requireFilter(q.Job); err != nil {
		return nil, err
	}
	tasks := slices.Collect(v.ready(q.Job, state.TaskID{}))
	groups, describe := make([]v1.TargetGroup, 0, len(tasks)), v.describeEndpoints()
	for _, t := range tasks {
		e := describe(t)
		port := e.NamedPorts[q.Port]
		if q.Port == "" && len(e.Ports) > 0 {
			port = e.Ports[0]
		}
		if port != 0 {
			address := net.JoinHostPort(e.Address(), strconv.Itoa(int(port)))
			groups = append(groups, v1.TargetGroup{Targets: []string{address}, Labels: targetLabels(&e)})
		}
	}
	return groups, nil
}

func targetLabels(e *v1.Endpoint) map[string]string {
	labels := map[string]string{
		"__meta_berth_job": e.Job, "__meta_berth_instance": strconv.Itoa(e.Instance), "__meta_berth_host": e.Host, "__meta_berth_rack": e.Rack,
	}
	// In order, so that names which become the same have the same winner each time.
	for _, name := range slices.Sorted(maps.Keys(e.Labels)) {
		labels["__meta_berth_label_"+strings.Map(labelRune, name)] = e.Labels[name]
	}
	return labels
}

func labelRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
