package job

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// What Normalize writes into a spec that says nothing.
const (
	defaultMinHealthy = Duration(5 * time.Second)
	defaultDeadline   = Duration(10 * time.Minute)
	defaultDrainDelay = Duration(5 * time.Second)

	defaultHealthInterval = Duration(5 * time.Second)
	defaultHealthTimeout  = Duration(5 * time.Second)
	defaultHealthGrace    = Duration(time.Minute)
	defaultHealthFailures = 3
)

var (
	namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*$`)
	wordPattern = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// Normalize fills in defaults and validates the spec; a fault is an *Error. Doing it again changes
// nothing, and neither does a round trip through JSON.
func (s *Spec) Normalize() error { return s.normalize().of(s.Name) }

func (s *Spec) normalize() *Error {
	if err := cmp.Or(checkName(s.Name), oneOf("kind", &s.Kind, Service, System, Batch, Workflow)); err != nil {
		return err
	}
	s.Kind = cmp.Or(s.Kind, Service)
	if err := tidySpec(s); err != nil { // the other checks count on its limits
		return err
	}
	if err := cmp.Or(s.checkKind(), s.Template.normalize(), s.normalizeSchedule()); err != nil {
		return err
	}
	if s.Kind == Workflow {
		return s.normalizeWorkflow()
	}
	footprint := s.footprint()
	s.sizeFor(footprint.heap)
	if err := cmp.Or(s.checkInstances(s.Instances, s.Kind), s.checkComplete(footprint)); err != nil || s.Kind == Batch {
		return err
	}
	fill(&s.Budget, Budget{})
	fill(&s.Deploy, Deploy{})
	fill(&s.DrainDelay, defaultDrainDelay)
	return cmp.Or(
		s.Budget.normalize(s.whyNoSurge()).under("budget"),
		s.Deploy.normalize().under("deploy"),
		finite("drain_delay", *s.DrainDelay),
	)
}

func checkName(name string) *Error {
	if name == "" {
		return invalid("name", "is required")
	}
	if len(name) > maxName || !namePattern.MatchString(name) {
		return invalid("name", "must be at most %d lower-case letters, digits, -, _ and ., starting with a letter or digit", maxName)
	}
	return nil
}

// checkKind refuses the fields that would be ignored for the job's kind.
func (s *Spec) checkKind() *Error {
	const service, batch, both = "kind: service", "kind: batch", "kind: batch or kind: workflow"
	const counted = "a kind that has a number of instances, since a system job runs on every host that it may use"
	finishes, system, rules := s.Kind.Finishes(), s.Kind == System, &s.Placement
	for _, f := range [...]struct {
		name         string
		set, allowed bool
		needs        string
	}{
		{"steps", s.Steps != nil, s.Kind == Workflow, "kind: workflow"},
		{"instances", s.Instances != nil, s.Kind != Workflow, "to be set in a step"},
		{"instances", s.Instances != nil, !system, counted},
		{"placement.rack_sensitive", rules.RackSensitive, !system, counted},
		{"placement.agents", rules.Agents != "", !system, counted},
		{"placement.prefer_hosts", rules.PreferHosts != nil, !system, counted},
		{"placement.rules", slices.ContainsFunc(rules.Rules, func(r Rule) bool { return r.Spread || r.MaxPer != 0 }), !system, "only like and unlike, or " + counted},
		{"volumes", s.HasPersistentVolumes(), s.Kind == Service, service + " if they are persistent"},
		{"sidecars", s.Sidecars != nil, s.Kind != Workflow, "to be set in a step"},
		{"inputs", s.Inputs != nil, s.Kind == Batch, batch + ", or to be set in a step"},
		{"health", s.Health != nil, !finishes, service},
		{"budget", s.Budget != nil, !finishes, service},
		{"deploy", s.Deploy != nil, !finishes, service},
		{"drain_delay", s.DrainDelay != nil, !finishes, service},
		{"schedule", s.Schedule != "", finishes, both},
		{"retries", s.Retries != nil, finishes, both},
		{"timeout", s.Timeout != nil, finishes, both},
		{"resources.max_mem", s.Resources.MaxMem != 0, finishes, both},
		{"time_zone", s.TimeZone != "", s.Schedule != "", "a schedule"},
		{"overlap", s.Overlap != "", s.Schedule != "", "a schedule"},
		{"catch_up", s.CatchUp != nil, s.Schedule != "", "a schedule"},
	} {
		if f.set && !f.allowed {
			return invalid(f.name, "has no meaning for this %s job; it needs %s", s.Kind, f.needs)
		}
	}
	if finishes {
		return s.checkUncheckedSidecars()
	}
	return nil
}

func (t *Template) checkInstances(instances *int, kind Kind) *Error {
	if len(t.Inputs) > MaxInstances {
		return tooMany("inputs", len(t.Inputs), MaxInstances)
	}
	if instances == nil {
		return nil
	}
	if len(t.Inputs) > 0 && *instances != len(t.Inputs) {
		return invalid("instances", "is %d, but there are %d inputs, one for each instance; leave it out", *instances, len(t.Inputs))
	}
	if kind == Service {
		return between("instances", *instances, 0, MaxInstances)
	}
	return between("instances", *instances, 1, MaxInstances)
}

// whyNoSurge says why two tasks of one instance can never run at once. It is empty if they can.
func (s *Spec) whyNoSurge() string {
	switch {
	case s.Kind == System:
		return "a system job has one task on each host"
	case s.HasPersistentVolumes():
		return "only one task can use a persistent volume"
	}
	return ""
}

func (b *Budget) normalize(whyNoSurge string) *Error {
	if whyNoSurge != "" {
		fill(&b.MaxUnavailable, Share{Value: 1})
		if fill(&b.MaxSurge, Share{}); b.MaxSurge.Value != 0 {
			return invalid("max_surge", "must be 0, because %s", whyNoSurge)
		} else if b.MaxUnavailable.Value == 0 {
			return invalid("max_unavailable", "must be above 0, because %s, so an old task stops before its replacement starts", whyNoSurge)
		}
	}
	fill(&b.MaxUnavailable, Share{})
	fill(&b.MaxSurge, Share{Value: 1})
	if b.MaxUnavailable.Value == 0 && b.MaxSurge.Value == 0 {
		return invalid("", "max_unavailable and max_surge are both 0, so no instance could ever be replaced; raise one")
	}
	return cmp.Or(b.MaxUnavailable.check("max_unavailable"), b.MaxSurge.check("max_surge"))
}

func (s *Share) check(field string) *Error {
	if s.Percent {
		return between(field, s.Value, 0, 100)
	}
	return between(field, s.Value, 0, MaxInstances)
}

func (d *Deploy) normalize() *Error {
	fill(&d.MinHealthy, defaultMinHealthy)
	d.Deadline = cmp.Or(d.Deadline, defaultDeadline)
	d.OnFailure = cmp.Or(fold(d.OnFailure), Rollback)
	if *d.MinHealthy >= d.Deadline {
		return invalid("min_healthy", "%s is not shorter than the deadline of %s, so every deploy would fail", *d.MinHealthy, d.Deadline)
	}
	if d.Canary != nil && d.Canary.Value == 0 {
		d.Canary = nil
	}
	if d.PromoteAfter != nil && *d.PromoteAfter == Forever {
		d.PromoteAfter = nil
	}
	if d.Canary == nil && d.PromoteAfter != nil {
		return invalid("promote_after", "has no meaning without canary")
	}
	return cmp.Or(oneOf("on_failure", &d.OnFailure, Rollback, Pause), cmp.Or(d.Canary, &Share{}).check("canary"))
}

// Canaries returns how many of a job's instances try a new version first. A percentage rounds up, and to one at least.
func (d *Deploy) Canaries(instances int32) int32 {
	if d.Canary == nil {
		return 0
	}
	return int32(max(d.Canary.of(int(instances), 99), 1))
}

func fill[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}

// oneOf puts value in lower case, and checks that it is empty or among the choices.
func oneOf[T ~string](field string, value *T, choices ...T) *Error {
	if *value = fold(*value); *value == "" || slices.Contains(choices, *value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return invalid(field, "%.100q is not one of %s", string(*value), strings.Join(names, ", "))
}

func between[T ~int | ~int64](field string, value, least, most T) *Error {
	if value < least || value > most {
		return invalid(field, "%v is not between %v and %v", value, least, most)
	}
	return nil
}

func tooMany(field string, count, limit int) *Error {
	return invalid(field, "%d is more than the limit of %d", count, limit)
}

func finite(field string, d Duration) *Error {
	if d == Forever {
		return invalid(field, "cannot be forever")
	}
	return nil
}
