package job

import (
	"cmp"
)

// footprint sums up the parts of a template that take long to read, so that a step's checks
// read only what the step sets, and not again what it inherits.
type footprint struct {
	// Bytes of text.
	args, env, secrets, labels, fetch, volumes, parameters, executor int

	heap Size
	// setTwice is the first variable that is both in env and in secrets.
	setTwice string
}

func (t *Template) footprint() footprint { return footprint{}.with(t, t) }

// with returns the footprint of whole, a template that sets own and inherits the rest from one with the footprint f.
func (f footprint) with(own, whole *Template) footprint {
	if own.Command != "" || own.Args != nil {
		f.args = sizeOf(own.Args, func(arg string) int { return len(arg) })
	}
	if own.Env != nil {
		f.env = sizeOfEntries(whole.Env)
	}
	if own.Secrets != nil {
		f.secrets = sizeOfEntries(whole.Secrets)
	}
	if own.Env != nil || own.Secrets != nil {
		f.setTwice = firstCommonKey(whole.Env, whole.Secrets)
	}
	if own.Labels != nil {
		f.labels = sizeOfEntries(whole.Labels)
	}
	if own.Fetch != nil {
		f.fetch = sizeOf(own.Fetch, Fetch.size)
	}
	if own.Volumes != nil {
		f.volumes = sizeOf(own.Volumes, func(v Volume) int { return len(v.Host) + len(v.Container) })
	}
	if own.Docker != nil {
		f.parameters = sizeOf(own.Docker.Parameters, func(p Parameter) int { return len(p.Key) + len(p.Value) })
	}
	if own.Executor != nil {
		f.executor = sizeOfEntries(own.Executor.Settings) + sizeOf(own.Executor.Fetch, Fetch.size)
	}
	if own.JVMOptions != "" {
		f.heap, _ = heapOf(own.JVMOptions)
	}
	return f
}

// text adds up the free text that every launch carries.
func (f footprint) text() int {
	return f.args + f.env + f.secrets + f.labels + f.fetch + f.volumes + f.parameters + f.executor
}

func (f Fetch) size() int { return len(f.URI) + len(f.Output) }

func sizeOf[T any](list []T, size func(T) int) (total int) {
	for _, item := range list {
		total += size(item)
	}
	return total
}

func sizeOfEntries(entries map[string]string) (total int) {
	for key, value := range entries {
		total += len(key) + len(value)
	}
	return total
}

func firstCommonKey(a, b map[string]string) (first string) {
	if len(a) > len(b) {
		a, b = b, a
	}
	for key := range a {
		if _, both := b[key]; both {
			first = min(key, cmp.Or(first, key))
		}
	}
	return first
}
