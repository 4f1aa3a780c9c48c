package job

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// maxListedFields is how many fields an error lists. A job has too many for that to help.
const maxListedFields = 10

// notZero holds the fields in which a spec built in Go has zero for the default. Somebody who writes 0 in a file
// wants something else, and is told how to get it.
var notZero = map[reflect.Type]map[string]string{
	reflect.TypeFor[Health](): {
		"failures": fmt.Sprintf("write 1 to replace a task at its first failed check, or %d to put that off as long as possible", MaxHealthFailures),
		"interval": "write 1s to check often, or leave health out for no checks",
		"timeout":  "write how long a check may take, such as 1m",
	},
	reflect.TypeFor[Rule]():     {"max_per": "write unlike to keep tasks off some values, or leave it out for no limit"},
	reflect.TypeFor[Deploy]():   {"deadline": "write forever for no deadline"},
	reflect.TypeFor[Executor](): {"slots": fmt.Sprintf("write 1 for no sharing, or %d for as much as possible", maxSlots)},
}

// otherNames maps what other schedulers call a field, as a spelling.Key, to its name here. They are offered and not
// read, since their values often differ too.
var otherNames = map[string]string{
	"id": "name", "type": "kind", "replicas": "instances", "count": "instances", "cmd": "command", "arguments": "args",
	"environment": "env", "uris": "fetch", "url": "uri", "memory": "mem", "ram": "mem", "cores": "cpus", "maxmemory": "max_mem",
	"healthcheck": "health", "healthchecks": "health", "path": "http", "constraints": "rules", "cron": "schedule",
	"tz": "time_zone", "dependson": "needs", "dependencies": "needs", "parents": "needs", "hostport": "host",
	"containerport": "container", "hostpath": "host", "containerpath": "container", "maxretries": "retries",
	"mountpath": "container", "field": "attribute", "canaries": "canary", "autopromote": "promote_after",
}

// field is one field of a struct, as a file has it.
type field struct {
	name    string
	index   []int
	bit     uint64
	of      reflect.Type // without its pointer
	notZero string
}

type fieldSet struct {
	names []string
	byKey map[string]*field // by name, and by spelling.Key
}

var fieldCache sync.Map // reflect.Type to *fieldSet

func fieldsOf(t reflect.Type) *fieldSet {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(*fieldSet)
	}
	fields := &fieldSet{byKey: map[string]*field{}}
	for _, f := range reflect.VisibleFields(t) {
		if f.Anonymous || fieldName(f) == "" {
			continue
		}
		name, of := fieldName(f), f.Type
		if of.Kind() == reflect.Pointer {
			of = of.Elem()
		}
		found := &field{name, f.Index, 1 << len(fields.names), of, notZero[t][name]}
		fields.names, fields.byKey[name], fields.byKey[spelling.Key(name)] = append(fields.names, name), found, found
	}
	fieldCache.Store(t, fields)
	return fields
}

func fieldName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// find returns the field that a key names, however it is spelled, or nil.
func (s *fieldSet) find(key string) *field {
	if f, exact := s.byKey[key]; exact {
		return f
	}
	return s.byKey[spelling.Key(key)]
}

// hint ends the message about an unknown key, with a guess only if there is a good one.
func (s *fieldSet) hint(key string) string {
	if guess := cmp.Or(s.guess(key), s.guessBelow(key)); guess != "" {
		return didYouMean(guess)
	}
	if len(s.names) > maxListedFields {
		return ""
	}
	return "; the fields here are " + strings.Join(s.names, ", ")
}

func (s *fieldSet) guess(key string) string {
	if f := s.byKey[otherNames[spelling.Key(key)]]; f != nil {
		return f.name
	}
	return spelling.Nearest(key, s.names)
}

// guessBelow finds a field that was written one level too high, such as cpus.
func (s *fieldSet) guessBelow(key string) string {
	for _, name := range s.names {
		if of := s.byKey[name].of; of.Kind() == reflect.Struct {
			if f := cmp.Or(fieldsOf(of).find(key), fieldsOf(of).byKey[otherNames[spelling.Key(key)]]); f != nil {
				return name + "." + f.name
			}
		}
	}
	return ""
}

func didYouMean(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", name)
}
