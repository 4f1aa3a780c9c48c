package job

import (
	"cmp"
	"reflect"
	"slices"
)

// Equal reports whether two normalized specs are the same but for Instances.
func (s *Spec) Equal(o *Spec) bool {
	a, b := *s, *o
	a.Instances, b.Instances = nil, nil
	return reflect.DeepEqual(&a, &b)
}

// SameTasks reports whether tasks started from one normalized spec can stand for those of the
// other without a restart. Spelling out a default changes nothing.
func (s *Spec) SameTasks(o *Spec) bool {
	return s.Kind == o.Kind && slices.EqualFunc(s.Stages(), o.Stages(), func(a, b *Stage) bool {
		return reflect.DeepEqual(a.launched(), b.launched())
	})
}

// launched leaves only what shapes a running task, each fact in one form.
func (s Stage) launched() *Stage {
	if s.Name == "" {
		s.Instances = 0
	}
	s.Priority, s.Patience, s.ReplaceAfter = 0, 0, 0
	t := &s.Template
	t.Priority, t.Placement.Patience, t.Unreachable = nil, nil, nil
	t.Revocable, t.Retries, t.Timeout, t.KillGrace = nil, nil, nil, nil // the stage has them resolved
	t.Network = cmp.Or(t.Network, HostNetwork)
	docker := valueOr(t.Docker, Docker{})
	docker.Containerizer = t.Containerizer()
	t.Docker = &docker
	return &s
}

// Hidden stands in for a value that a reader may not see.
const Hidden = "(hidden)"

// Redacted returns a copy with the values of variables hidden. The copy shares the rest with s.
func (s *Spec) Redacted() *Spec {
	c := *s
	c.redact()
	c.Steps = slices.Clone(s.Steps)
	for i := range c.Steps {
		c.Steps[i].redact()
	}
	return &c
}

func (t *Template) redact() {
	if t.Env != nil {
		hidden := make(map[string]string, len(t.Env))
		for name := range t.Env {
			hidden[name] = Hidden
		}
		t.Env = hidden
	}
	if t.Docker == nil {
		return
	}
	docker := *t.Docker
	docker.Parameters = slices.Clone(docker.Parameters)
	for i, p := range docker.Parameters {
		if p.Key == "env" {
			docker.Parameters[i].Value = Hidden
		}
	}
	t.Docker = &docker
}

// SecretNames returns the secrets that the job's tasks read, sorted and each once.
func (s *Spec) SecretNames() []string {
	var names []string
	s.eachTemplate(func(t *Template) *Error {
		for _, name := range t.Secrets {
			names = append(names, name)
		}
		if t.Docker != nil && t.Docker.Login != "" {
			names = append(names, t.Docker.Login)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// eachTemplate visits the job's own template and those of its steps, up to the first error.
func (s *Spec) eachTemplate(visit func(*Template) *Error) *Error {
	err := visit(&s.Template)
	for i := 0; err == nil && i < len(s.Steps); i++ {
		err = visit(&s.Steps[i].Template).at("steps", i)
	}
	return err
}
