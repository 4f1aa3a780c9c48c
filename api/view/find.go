package view

import (
	"iter"
	"slices"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// search returns a test of whether a name holds every word of a text, in any case.
func search(text string) func(name string) bool {
	words := strings.Fields(strings.ToLower(text))
	return func(name string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(strings.ToLower(name), word) })
	}
}

// pagedInOrder takes the first page of records in another order than their index has. It holds at most two pages
// at a time, so that a short page of a long list costs one comparison for most records.
func pagedInOrder[R any](records iter.Seq[R], order func(a, b R) int, limit int) iter.Seq[R] {
	if limit == 0 {
		limit = v1.DefaultLimit
	}
	var kept []R
	trimmed := false
	for record := range records {
		if trimmed && order(record, kept[limit]) > 0 {
			continue
		}
		// One more than a page is kept, which shows that another page follows.
		if kept = append(kept, record); len(kept)/2 > limit {
			slices.SortFunc(kept, order)
			kept, trimmed = kept[:limit+1], true
		}
	}
	slices.SortFunc(kept, order)
	return slices.Values(kept)
}

// The filters take a name with spaces around it, and in another case if nothing has it as it is written.

func (v View) jobNamed(text string) string {
	if text = strings.TrimSpace(text); text != "" && v.State.Job(text) == nil {
		for j := range where(v.jobsAfter("", ""), func(j *state.Job) bool { return strings.EqualFold(j.Key.Name, text) }) {
			return j.Key.Name
		}
	}
	return text
}

func (v View) rackNamed(text string) string {
	if text = strings.TrimSpace(text); text != "" && !v.hasRack(text) {
		for a := range where(v.State.Agents(""), func(a *state.Agent) bool { return strings.EqualFold(a.Rack, text) }) {
			return a.Rack
		}
	}
	return text
}

func (v View) hasRack(id string) bool {
	for range v.State.AgentsOf(rackTarget(id)) {
		return true
	}
	return false
}

// hostOf returns the host that a name stands for, and the agent if the name is an ID.
func (v View) hostOf(name string) (host, agent string) {
	name = strings.TrimSpace(name)
	switch a := v.findAgent(name); {
	case a != nil && a.ID == name:
		return a.Host, a.ID
	case a != nil:
		return a.Host, ""
	case name != "":
		for a := range where(v.State.Agents(""), func(a *state.Agent) bool { return v.spellsHost(name, a.Host) }) {
			return a.Host, ""
		}
	}
	return name, ""
}

// spellsHost reports whether a text is a host's name in any case, with or without the cluster's suffix.
func (v View) spellsHost(text, host string) bool {
	if len(text) > len(host) || !strings.EqualFold(text, host[:len(text)]) {
		return false
	}
	rest, dotted := strings.CutPrefix(host[len(text):], ".")
	return rest == "" || dotted && rest == strings.Trim(v.HostSuffix, ".")
}
