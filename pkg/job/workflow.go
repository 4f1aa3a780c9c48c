package job

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/spelling"
)

func (s *Spec) normalizeWorkflow() *Error {
	switch steps := len(s.Steps); {
	case steps == 0:
		return invalid("steps", "a workflow needs at least one step")
	case steps > MaxSteps:
		return tooMany("steps", steps, MaxSteps)
	}
	if err := s.checkTotals(); err != nil {
		return err
	}
	indexes := make(map[string]int, len(s.Steps))
	instances, inherited := 0, s.footprint()
	for i := range s.Steps {
		step := &s.Steps[i]
		if err := step.normalizeIn(s, inherited); err != nil {
			return err.at("steps", i)
		}
		if first, taken := indexes[step.Name]; taken {
			return invalid("name", "steps[%d] is also called %q", first, step.Name).at("steps", i)
		}
		indexes[step.Name] = i
		if instances += cmp.Or(len(step.Inputs), valueOr(step.Instances, 1)); instances > MaxInstances {
			return invalid("steps", "together they have more than the limit of %d instances", MaxInstances)
		}
	}
	if err := checkNeeds(s.Steps, indexes); err != nil {
		return err
	}
	return checkCycles(s.Steps, indexes)
}

// checkTotals bounds what the steps cost together, before any of them is resolved.
func (s *Spec) checkTotals() *Error {
	copied, needs := s.CopiedEntries(), 0
	for i := range s.Steps {
		needs += len(s.Steps[i].Needs)
	}
	switch mostCopies := min(freeCopies+copiesPerStep*len(s.Steps), maxCopies); {
	case needs > maxNeeds:
		return invalid("steps", "their needs have %d entries, more than the limit of %d; let one step stand between two large groups", needs, maxNeeds)
	case copied > mostCopies:
		return invalid("steps", "each step that adds to env, secrets, labels or placement.attributes copies the workflow's, "+
			"and that makes %d entries, more than the limit of %d for %d steps; pass what differs in the command or as inputs", copied, mostCopies, len(s.Steps))
	}
	return nil
}

// CopiedEntries counts the entries of the workflow's maps that its stages hold again: a step that adds to one of
// those maps has its own copy of it. All else that steps inherit is shared.
func (s *Spec) CopiedEntries() (copied int) {
	for i := range s.Steps {
		step := &s.Steps[i]
		copied += copies(s.Env, step.Env) + copies(s.Secrets, step.Secrets) + copies(s.Labels, step.Labels) +
			copies(s.Placement.Attributes, step.Placement.Attributes)
	}
	return copied
}

// copies returns how many of the inherited entries mergeMaps copies.
func copies(inherited, own map[string]string) int {
	if len(own) == 0 {
		return 0
	}
	return len(inherited)
}

func (s *Step) normalizeIn(workflow *Spec, inherited footprint) *Error {
	if s.Health != nil {
		return invalid("health", "has no meaning for a step; it needs kind: service")
	}
	if s.HasPersistentVolumes() {
		return invalid("volumes", "has no meaning for a step; it needs kind: service if they are persistent")
	}
	if err := cmp.Or(checkName(s.Name), s.checkUncheckedSidecars(), s.normalize(), s.checkInstances(s.Instances, Batch)); err != nil {
		return err
	}
	whole := s.inherit(&workflow.Template)
	footprint := inherited.with(&s.Template, &whole)
	whole.sizeFor(footprint.heap)
	if s.Resources.MaxMem == 0 {
		whole.Resources.MaxMem = 0 // a step may start above the workflow's cap
	}
	return whole.checkComplete(footprint)
}

func checkNeeds(steps []Step, indexes map[string]int) *Error {
	lastNeededBy := slices.Repeat([]int{-1}, len(steps))
	for i := range steps {
		for j, name := range steps[i].Needs {
			parent, known := indexes[name]
			if !known {
				return invalid("", "no step is called %.100q%s", name, didYouMean(spelling.Nearest(name, stepNames(steps)))).at("needs", j).at("steps", i)
			}
			if lastNeededBy[parent] == i {
				return invalid("", "%q is named twice", name).at("needs", j).at("steps", i)
			}
			lastNeededBy[parent] = i
		}
	}
	return nil
}

func stepNames(steps []Step) []string {
	names := make([]string, len(steps))
	for i := range steps {
		names[i] = steps[i].Name
	}
	return names
}

func checkCycles(steps []Step, indexes map[string]int) *Error {
	const unseen, onPath, done = 0, 1, 2
	marks := make([]uint8, len(steps))
	var path []string
	var visit func(i int) *Error
	visit = func(i int) *Error {
		marks[i], path = onPath, append(path, steps[i].Name)
		for j, name := range steps[i].Needs {
			switch parent := indexes[name]; marks[parent] {
			case onPath:
				return invalid("", "steps need each other in a cycle: %s", describeCycle(path, name)).at("needs", j).at("steps", i)
			case unseen:
				if err := visit(parent); err != nil {
					return err
				}
			}
		}
		marks[i], path = done, path[:len(path)-1]
		return nil
	}
	for i := range steps {
		if marks[i] != unseen {
			continue
		}
		if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

func describeCycle(path []string, start string) string {
	const shownAtEachEnd = 10
	cycle := slices.Concat(path[slices.Index(path, start):], []string{start})
	if len(cycle) > 3*shownAtEachEnd {
		cycle = slices.Replace(cycle, shownAtEachEnd, len(cycle)-shownAtEachEnd, "...")
	}
	return strings.Join(cycle, " -> ")
}
