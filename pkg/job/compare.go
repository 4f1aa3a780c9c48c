package job

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// Equal reports whether two normalized specs are the same but for Instances.
func (s *Spec) Equal(o *Spec) bool { return s.fingerprint() == o.fingerprint() }

func (s *Spec) fingerprint() Fingerprint {
	if s.sealed() {
		return s.seal.whole
	}
	uncounted := *s
	uncounted.Instances = nil
	return new(hasher).sum(&uncounted)
}

// SameTasks reports whether tasks started from one normalized spec can stand for those of the
// other without a restart. Spelling out a default changes nothing.
func (s *Spec) SameTasks(o *Spec) bool {
	return s.Kind == o.Kind && len(s.Steps) == len(o.Steps) && s.tasksFingerprint(s.Stages()) == o.tasksFingerprint(o.Stages())
}

func (s *Spec) tasksFingerprint(stages []*Stage) Fingerprint {
	if s.sealed() {
		return s.seal.tasks
	}
	var h hasher
	var sum Fingerprint
	var launched Stage
	for _, stage := range stages {
		launched = stage.launched()
		sum = h.sum(&sum[0], &sum[1], &launched)
	}
	return sum
}

// launched leaves only what shapes a running task, each fact in one form.
func (s Stage) launched() Stage {
	if s.Name == "" {
		s.Instances = 0
	}
	s.Priority, s.Patience, s.ReplaceAfter = 0, 0, 0
	t := &s.Template
	t.Placement = t.Placement.canonical()
	t.Priority, t.Placement.Patience, t.Unreachable = nil, nil, nil
	t.Revocable, t.Retries, t.Timeout, t.KillGrace = nil, nil, nil, nil // the stage has them resolved
	t.Network = cmp.Or(t.Network, HostNetwork)
	t.Docker, t.Sidecars = t.resolvedDocker(), slices.Clone(t.Sidecars)
	for i := range t.Sidecars {
		own := t.Sidecars[i].template(&Template{})
		t.Sidecars[i].Docker = own.resolvedDocker()
	}
	if s.Name == "" && t.HasPersistentVolumes() { // a step has none, and may share a long list
		t.Volumes = slices.Clone(t.Volumes)
		for i := range t.Volumes {
			if v := &t.Volumes[i]; v.Persistent() {
				v.Disk = cmp.Or(v.Disk, resource.RootDisk)
			}
		}
	}
	return s
}

func (t *Template) resolvedDocker() *Docker {
	docker := valueOr(t.Docker, Docker{})
	docker.Containerizer = t.Containerizer()
	docker.Entrypoint = cmp.Or(docker.Entrypoint, ImageEntrypoint)
	return &docker
}

// Hidden stands in for a value that a reader may not see.
const Hidden = "(hidden)"

// Redacted returns a copy that hides the values of variables and JVM properties, and the credentials in URIs. The copy shares the rest with s.
func (s *Spec) Redacted() *Spec {
	c := *s
	c.Steps = slices.Clone(s.Steps)
	for _, t := range c.templates() {
		t.redact()
	}
	return &c
}

func (t *Template) redact() {
	t.Sidecars = slices.Clone(t.Sidecars)
	for i := range t.Sidecars {
		c := &t.Sidecars[i]
		own := c.alone()
		own.redact()
		c.Env, c.Docker = own.Env, own.Docker
	}
	if t.Env != nil {
		hidden := make(map[string]string, len(t.Env))
		for name := range t.Env {
			hidden[name] = Hidden
		}
		t.Env = hidden
	}
	t.JVMOptions, t.Fetch = hideProperties(t.JVMOptions), slices.Clone(t.Fetch)
	for i, f := range t.Fetch {
		t.Fetch[i].URI = uriCredential.ReplaceAllString(f.URI, "${1}${4}"+Hidden+"${3}")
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
	for rest := s.templates(); len(rest) > 0; rest = rest[1:] {
		t := rest[0]
		for i := range t.Sidecars {
			rest = append(rest, t.Sidecars[i].alone())
		}
		names = slices.AppendSeq(names, maps.Values(t.Secrets))
		if t.Docker != nil && t.Docker.Login != "" {
			names = append(names, t.Docker.Login)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// templates returns the job's own template, followed by those of its steps.
func (s *Spec) templates() []*Template {
	all := []*Template{&s.Template}
	for i := range s.Steps {
		all = append(all, &s.Steps[i].Template)
	}
	return all
}
