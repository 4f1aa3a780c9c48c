package plan

import (
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/agenda"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/state"
)

// hostIndex matches the instances of a system job with its hosts.
type hostIndex struct {
	allowed   map[string]placement.SystemHost
	inService int32
	instances map[string][]int32         // one number for each live task on a host
	vacant    agenda.Agenda[string, int] // the hosts in service that have none
}

// SetHosts gives a system job the hosts that its placement allows, and returns the instances whose host has changed.
func (x *Index) SetHosts(allowed map[string]placement.SystemHost) (concerned []int32) {
	h := &x.hosts
	var changed []string
	h.inService = 0
	for name, host := range allowed {
		if host.InService {
			h.inService++
		}
		if h.allowed[name] != host {
			changed = append(changed, name)
		}
	}
	for name := range h.allowed {
		if _, still := allowed[name]; !still {
			changed = append(changed, name)
		}
	}
	h.allowed = allowed
	slices.Sort(changed)
	for _, name := range changed {
		h.refile(name)
		concerned = append(concerned, h.instances[name]...)
	}
	return concerned
}

// InstancesOn returns the instances of a system job that have a live task on a host. The caller may not change them.
func (x *Index) InstancesOn(host string) []int32 { return x.hosts.instances[host] }

func (h *hostIndex) refile(name string) {
	if h.allowed[name].InService && h.instances[name] == nil {
		h.vacant.By(name, 0)
	} else {
		h.vacant.Remove(name)
	}
}

func onHost(task *state.Task) bool {
	return task != nil && task.System && task.Host != "" && !task.State.Ended()
}

func (h *hostIndex) taskChanged(old, now *state.Task) {
	if onHost(old) && onHost(now) && old.Host == now.Host {
		return
	}
	if onHost(old) {
		numbers := h.instances[old.Host]
		i := slices.Index(numbers, old.ID.Instance)
		if h.instances[old.Host] = slices.Delete(numbers, i, i+1); len(numbers) == 1 {
			delete(h.instances, old.Host)
		}
		h.refile(old.Host)
	}
	if onHost(now) {
		set(&h.instances, now.Host, append(h.instances[now.Host], now.ID.Instance))
		h.refile(now.Host)
	}
}

// equals compares the index with one that was just built from the records.
func (h *hostIndex) equals(fresh *hostIndex) bool {
	for name, host := range h.allowed {
		if h.vacant.Has(name) != (host.InService && fresh.instances[name] == nil) {
			return false
		}
	}
	return maps.EqualFunc(h.instances, fresh.instances, func(a, b []int32) bool { return slices.Equal(slices.Sorted(slices.Values(a)), b) })
}
