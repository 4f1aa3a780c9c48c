package job

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/berth-scheduler/berth/internal/base/document"
)

// YAML writes a normalized spec as a job file, without the values that Normalize would fill in again.
func (s *Spec) YAML() ([]byte, error) {
	data, err := s.JSON()
	if err != nil {
		return nil, err
	}
	nodes, err := document.ReadJSON(data)
	if err != nil {
		return nil, err
	}
	if ports := nodes[0].Get("ports"); ports != nil && !slices.ContainsFunc(s.Ports, func(p Port) bool { return p != Port{Protocol: TCP} }) {
		*ports = document.Node{Kind: document.Scalar, Key: ports.Key, Text: strconv.Itoa(len(s.Ports))}
		if looksLikeAPort(len(s.Ports)) {
			count := document.Node{Kind: document.Scalar, Key: "count", Text: ports.Text}
			*ports = document.Node{Kind: document.Map, Key: ports.Key, Children: []document.Node{count}}
		}
	}
	return nodes[0].YAML()
}

// JSON is YAML for those who prefer JSON.
func (s *Spec) JSON() ([]byte, error) {
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	var brief Spec // a deep copy
	if err := json.Unmarshal(data, &brief); err != nil {
		return nil, err
	}
	brief.dropDefaults()
	brief.Schedule = unambiguous(brief.Schedule)
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // commands are full of & and >
	encoder.SetIndent("", "  ")
	err = encoder.Encode(&brief)
	return out.Bytes(), err
}

func (s *Spec) dropDefaults() {
	drop(&s.Kind, Service)
	drop(&s.Overlap, Skip)
	unfill(&s.CatchUp, CatchUp{Latest: true})
	unfill(&s.DrainDelay, defaultDrainDelay)
	if b := s.Budget; b != nil {
		var usual Budget
		_ = usual.normalize(s.whyNoSurge()) // the defaults are valid
		unfill(&b.MaxUnavailable, *usual.MaxUnavailable)
		unfill(&b.MaxSurge, *usual.MaxSurge)
		unfill(&s.Budget, Budget{})
	}
	if d := s.Deploy; d != nil {
		unfill(&d.MinHealthy, defaultMinHealthy)
		drop(&d.Deadline, defaultDeadline)
		drop(&d.OnFailure, Rollback)
		unfill(&s.Deploy, Deploy{})
	}
	for _, t := range s.templates() {
		dropProcessDefaults(t.Health, t.Ports)
		for _, sidecar := range t.Sidecars {
			dropProcessDefaults(sidecar.Health, sidecar.Ports)
		}
	}
}

func dropProcessDefaults(h *Health, ports Ports) {
	if h != nil {
		drop(&h.Interval, defaultHealthInterval)
		drop(&h.Timeout, defaultHealthTimeout)
		drop(&h.Failures, defaultHealthFailures)
		unfill(&h.Grace, defaultHealthGrace)
	}
	for i := range ports {
		drop(&ports[i].Protocol, TCP)
	}
}

func drop[T comparable](field *T, usual T) {
	if *field == usual {
		*field = *new(T)
	}
}

func unfill[T comparable](field **T, usual T) {
	if *field != nil && **field == usual {
		*field = nil
	}
}
