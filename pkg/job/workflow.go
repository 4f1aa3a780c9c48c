package job

import (
	"cmp"
	"slices"
	"strings"
)

func (s *Spec) normalizeWorkflow() *Error {
	switch steps := len(s.Steps); {
	case steps == 0:
		return invalid("steps", "a workflow needs at least one step")
	case steps > MaxSteps:
		return tooMany("steps", steps, MaxSteps)
	case steps*(s.entries()+len(s.JVMOptions)/64) > maxInherited:
		return invalid("steps", "%d steps would inherit more than the limit of %d entries in all", steps, maxInherited)
	}
	indexes := make(map[string]int, len(s.Steps))
	instances := 0
	for i := range s.Steps {
		step := &s.Steps[i]
		if err := step.normalizeIn(s); err != nil {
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

func (s *Step) normalizeIn(workflow *Spec) *Error {
	if s.Health != nil {
		return invalid("health", "has no meaning for a step; it needs kind: service")
	}
	if err := cmp.Or(checkName(s.Name), s.normalize(), s.checkInstances(s.Instances, Batch)); err != nil {
		return err
	}
	whole := s.inherit(&workflow.Template)
	whole.sizeForHeap()
	if s.Resources.MaxMem == 0 {
		whole.Resources.MaxMem = 0 // a step may start above the workflow's cap
	}
	return whole.checkComplete()
}

func checkNeeds(steps []Step, indexes map[string]int) *Error {
	lastNeededBy := slices.Repeat([]int{-1}, len(steps))
	for i := range steps {
		for j, name := range steps[i].Needs {
			parent, known := indexes[name]
			if !known {
				return invalid("", "no step is called %.100q; %s", name, suggest(name, stepNames(steps))).at("needs", j).at("steps", i)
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
