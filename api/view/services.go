package view

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/api/failure"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Services selects the services and system jobs whose endpoints a token asks for. Tokens that select the same get the same answer.
type Services struct {
	named  bool
	names  []string // sorted, if named
	prefix string   // otherwise
}

// SelectServices reads the query's job and jobs. It needs no state.
func (v View) SelectServices(q v1.EndpointQuery) (Services, error) {
	switch {
	case q.Job != "" && q.Jobs != "":
		return Services{}, failure.BadInput.Errorf("give either job or jobs")
	case q.Job != "":
		return Services{named: true, names: []string{q.Job}}, v.Token.RequireJob(q.Job)
	case q.Jobs == "":
		return Services{prefix: v.Token.Prefix}, nil
	}
	// One wrong line in a balancer's map must not freeze its other backends, so a foreign name is only left out.
	names := slices.DeleteFunc(strings.Split(q.Jobs, ","), func(name string) bool { return name == "" || !v.Token.Covers(name) })
	slices.Sort(names)
	return Services{named: true, names: slices.Compact(names)}, nil
}

// Names counts the jobs that are named.
func (s Services) Names() int { return len(s.names) }

func (s Services) String() string { return fmt.Sprintf("%t %q %q", s.named, s.names, s.prefix) }

// in yields the selected services by name, from a name on.
func (s Services) in(stored *state.State, from string) iter.Seq[*state.Job] {
	return where(func(yield func(*state.Job) bool) {
		if !s.named {
			stored.Jobs(max(s.prefix, from))(func(j *state.Job) bool { return strings.HasPrefix(j.Key.Name, s.prefix) && yield(j) })
		}
		for _, name := range s.names {
			if j := stored.Job(name); j != nil && name >= from && !yield(j) {
				return
			}
		}
	}, func(j *state.Job) bool { return !j.Kind.Finishes() })
}

// ready yields the ready tasks that follow a cursor.
func (s Services) ready(stored *state.State, after state.TaskID) iter.Seq[*state.Task] {
	return func(yield func(*state.Task) bool) {
		for j := range s.in(stored, after.Job.Name) {
			var first state.TaskID
			if first.Job = j.Key; after.Job == j.Key {
				first = after
			}
			for t := range stored.TasksFrom(first) {
				if t.ID.Job != j.Key {
					break
				}
				if t.Ready() && t.ID != after && !yield(t) {
					return
				}
			}
		}
	}
}

// EndpointTags names lists of ready tasks by their content, so that every replica agrees on them. It walks each
// job's tasks once, and so is valid for the states whose editions have the same endpoints. The zero value is ready for use.
type EndpointTags struct {
	digests map[state.JobKey]uint64
	// whole holds the tags by prefix, which depend on the jobs too, for the edition at.
	whole map[string]string
	at    Edition
}

// Of returns the tag of the selected services' endpoints.
func (t *EndpointTags) Of(stored *state.State, selected Services) string {
	if t.digests == nil {
		t.digests = map[state.JobKey]uint64{}
	}
	if selected.named {
		return t.sum(stored, selected)
	}
	if now := EditionOf(stored); t.at != now {
		t.at, t.whole = now, map[string]string{}
	}
	if t.whole[selected.prefix] == "" {
		t.whole[selected.prefix] = t.sum(stored, selected)
	}
	return t.whole[selected.prefix]
}

// sum adds up, so that a job without ready tasks leaves the tag as it is.
func (t *EndpointTags) sum(stored *state.State, selected Services) string {
	var sum uint64
	for j := range selected.in(stored, "") {
		digest, known := t.digests[j.Key]
		if !known {
			digest = digestOfReady(stored, j.Key)
			t.digests[j.Key] = digest
		}
		sum += digest
	}
	return hex.EncodeToString(binary.BigEndian.AppendUint64(nil, sum))
}

func digestOfReady(stored *state.State, key state.JobKey) (digest uint64) {
	hash := fnv.New64a()
	for task := range stored.JobTasks(key) {
		if task.Ready() {
			hash.Write(task.ID.Launch[:])
			digest = hash.Sum64()
		}
	}
	return digest
}
