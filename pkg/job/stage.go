package job

import (
	"cmp"
	"maps"
	"time"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// What a stage gets when its spec says nothing.
const (
	defaultPatience     = Duration(30 * time.Second)
	defaultReplaceAfter = Duration(2 * time.Minute)
	defaultKillGrace    = Duration(10 * time.Second)
)

// leastExecutor is the least that Mesos accepts for its default executor.
var leastExecutor = Resources{CPUs: 10, Mem: 32 * mib, Disk: mib}

// Stages resolves a normalized spec: one stage for each step of a workflow, in the spec's order,
// and otherwise one. Stages share the spec's lists and maps, so neither may be changed.
func (s *Spec) Stages() []*Stage {
	if s.sealed() {
		return s.seal.stages
	}
	var h hasher
	heap, _ := heapOf(s.JVMOptions)
	if s.Kind != Workflow {
		return []*Stage{s.stage(&h, "", s.Instances, s.Template, heap)}
	}
	stages := make([]*Stage, len(s.Steps))
	indexes := make(map[string]int, len(s.Steps))
	for i := range s.Steps {
		step, heap := &s.Steps[i], heap
		if step.JVMOptions != "" {
			heap, _ = heapOf(step.JVMOptions)
		}
		stages[i], indexes[step.Name] = s.stage(&h, step.Name, step.Instances, step.inherit(&s.Template), heap), i
	}
	for i := range s.Steps {
		for _, name := range s.Steps[i].Needs {
			if parent, ok := indexes[name]; ok {
				stages[i].Needs = append(stages[i].Needs, parent)
				stages[parent].NeededBy = append(stages[parent].NeededBy, i)
			}
		}
	}
	return stages
}

func (s *Spec) stage(h *hasher, name string, instances *int, t Template, heap Size) *Stage {
	t.sizeFor(heap)
	t.Network = t.network()
	t.Placement.Agents = cmp.Or(t.Placement.Agents, Greedy)
	if t.Executor != nil {
		executor := *t.Executor
		executor.Slots = max(executor.Slots, 1)
		executor.Resources = executor.Resources.or(leastExecutor)
		t.Executor = &executor
	}
	stage := &Stage{
		Name:         name,
		Instances:    cmp.Or(len(t.Inputs), valueOr(instances, 1)),
		Template:     t,
		Need:         t.Resources.Amounts(),
		MaxMem:       resource.Milli(max(t.Resources.MaxMem, t.Resources.Mem)),
		Priority:     valueOr(t.Priority, 0),
		Revocable:    valueOr(t.Revocable, false),
		Retries:      valueOr(t.Retries, 0),
		Timeout:      valueOr(t.Timeout, Forever),
		Patience:     valueOr(t.Placement.Patience, defaultPatience),
		ReplaceAfter: defaultReplaceAfter,
		KillGrace:    valueOr(t.KillGrace, defaultKillGrace),
	}
	if stage.addSidecars(); s.Kind.Finishes() {
		stage.ReplaceAfter = Forever
	}
	if t.Unreachable != nil {
		stage.ReplaceAfter = valueOr(t.Unreachable.ReplaceAfter, stage.ReplaceAfter)
	}
	stage.constraints = h.constraintsOf(stage)
	return stage
}

// WithExecutor adds to what a task needs what its executor does, if it has one.
func (s *Stage) WithExecutor(need resource.Amounts) resource.Amounts {
	if s.Executor == nil {
		return need
	}
	return need.Plus(s.Executor.Resources.Amounts())
}

// ConstraintsKey is equal for stages, of any jobs, that have the same racks, attributes and rules.
// It takes constant time for a stage that came from Spec.Stages.
func (s *Stage) ConstraintsKey() Fingerprint {
	if s.constraints != (Fingerprint{}) {
		return s.constraints
	}
	return new(hasher).constraintsOf(s)
}

func (h *hasher) constraintsOf(s *Stage) Fingerprint {
	return h.sum(&s.Placement.Racks, &s.Placement.Attributes, &s.Placement.Rules)
}

// inherit returns the step's template with whatever it leaves out taken from the workflow's.
func (s *Step) inherit(from *Template) Template {
	t := s.Template
	if t.Command == "" && len(t.Args) == 0 {
		t.Command, t.Args = from.Command, from.Args
	}
	t.Env = mergeMaps(from.Env, t.Env)
	t.Secrets = mergeMaps(from.Secrets, t.Secrets)
	t.Labels = mergeMaps(from.Labels, t.Labels)
	t.User = cmp.Or(t.User, from.User)
	t.Fetch = listOr(t.Fetch, from.Fetch)
	t.JVMOptions = cmp.Or(t.JVMOptions, from.JVMOptions)
	t.Image = cmp.Or(t.Image, from.Image)
	t.Network = cmp.Or(t.Network, from.Network)
	t.Volumes = listOr(t.Volumes, from.Volumes)
	t.Docker = cmp.Or(t.Docker, from.Docker)
	t.Resources = t.Resources.or(from.Resources)
	t.Ports = listOr(t.Ports, from.Ports)
	t.Role = cmp.Or(t.Role, from.Role)
	t.Revocable = cmp.Or(t.Revocable, from.Revocable)
	t.Priority = cmp.Or(t.Priority, from.Priority)
	t.Placement = t.Placement.or(from.Placement)
	t.Executor = cmp.Or(t.Executor, from.Executor)
	t.Unreachable = cmp.Or(t.Unreachable, from.Unreachable)
	t.KillGrace = cmp.Or(t.KillGrace, from.KillGrace)
	t.Retries = cmp.Or(t.Retries, from.Retries)
	t.Timeout = cmp.Or(t.Timeout, from.Timeout)
	return t
}

func (r Resources) or(from Resources) Resources {
	return Resources{
		CPUs:   cmp.Or(r.CPUs, from.CPUs),
		Mem:    cmp.Or(r.Mem, from.Mem),
		Disk:   cmp.Or(r.Disk, from.Disk),
		GPUs:   cmp.Or(r.GPUs, from.GPUs),
		MaxMem: cmp.Or(r.MaxMem, from.MaxMem),
	}
}

func (p Placement) or(from Placement) Placement {
	return Placement{
		RackSensitive: p.RackSensitive || from.RackSensitive,
		Racks:         listOr(p.Racks, from.Racks),
		Agents:        cmp.Or(p.Agents, from.Agents),
		Attributes:    mergeMaps(from.Attributes, p.Attributes),
		Rules:         listOr(p.Rules, from.Rules),
		PreferHosts:   listOr(p.PreferHosts, from.PreferHosts),
		Patience:      cmp.Or(p.Patience, from.Patience),
	}
}

func mergeMaps(base, over map[string]string) map[string]string {
	if len(over) == 0 {
		return base
	}
	if len(base) == 0 {
		return over
	}
	merged := maps.Clone(base)
	maps.Copy(merged, over)
	return merged
}

func listOr[L ~[]E, E any](list, fallback L) L {
	if len(list) == 0 {
		return fallback
	}
	return list
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}
