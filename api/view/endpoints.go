package view

import (
	"cmp"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Endpoints lists the ready tasks of services, and returns the cursor of the next page. The list may be the whole
// cluster's, so each endpoint is valid only until the next is yielded. It has no labels: those are its stage's.
func (v View) Endpoints(selected Services, cursor string, limit int) (endpoints iter.Seq2[*v1.Endpoint, *job.Stage], next string, err error) {
	after, err := parseTaskCursor(cursor)
	if err != nil {
		return nil, "", err
	}
	// A load balancer that knows nothing of pages must not lose backends, so the default is the whole list.
	tasks := selected.ready(v.State, after)
	if limit > 0 {
		var page []*state.Task
		page, next = paged(tasks, limit, taskCursor)
		tasks = slices.Values(page)
	}
	return func(yield func(*v1.Endpoint, *job.Stage) bool) {
		var e v1.Endpoint
		named, ipOf := map[string]uint16{}, v.agentIPs()
		for t, stage := range v.withStages(tasks) {
			clear(named)
			for i, port := range stage.Ports[:min(len(stage.Ports), len(t.Ports))] {
				if port.Name != "" {
					named[port.Name] = t.Ports[i]
				}
			}
			e = v1.Endpoint{
				Job: t.ID.Job.Name, Task: t.ID.String(), Instance: int(t.ID.Instance), Version: int(t.Version),
				Host: t.Host, IP: ipOf(t.Agent), Rack: t.Rack, Ports: ports(t), NamedPorts: named,
			}
			if !yield(&e, stage) {
				return
			}
		}
	}, next, nil
}

// Targets lists the endpoints for Prometheus's HTTP service discovery. Each group is valid only until the next is
// yielded, and lacks the TargetLabels of its stage.
func (v View) Targets(selected Services, portName string) iter.Seq2[*v1.TargetGroup, *job.Stage] {
	return func(yield func(*v1.TargetGroup, *job.Stage) bool) {
		var last *job.Stage
		var port int
		group, ipOf := v1.TargetGroup{Targets: make([]string, 1), Labels: map[string]string{}}, v.agentIPs()
		for t, stage := range v.withStages(selected.ready(v.State, state.TaskID{})) {
			if stage != last {
				last, port = stage, slices.IndexFunc(stage.Ports, func(p job.Port) bool { return matches(portName, p.Name) })
			}
			if port < 0 || port >= len(t.Ports) {
				continue
			}
			group.Targets[0] = net.JoinHostPort(cmp.Or(ipOf(t.Agent), t.Host), strconv.Itoa(int(t.Ports[port])))
			group.Labels[metaLabel+"job"], group.Labels[metaLabel+"instance"] = t.ID.Job.Name, strconv.Itoa(int(t.ID.Instance))
			group.Labels[metaLabel+"host"], group.Labels[metaLabel+"rack"] = t.Host, t.Rack
			group.Labels[metaLabel+"version"] = strconv.Itoa(int(t.Version))
			if !yield(&group, stage) {
				return
			}
		}
	}
}

const metaLabel = "__meta_berth_"

// TargetLabels returns a stage's labels as Prometheus names them. It goes in order, so that names which become the
// same have the same winner each time.
func TargetLabels(stage *job.Stage) map[string]string {
	labels := map[string]string{}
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
