package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Entry is one key of the store with its value. A nil value deletes the key.
type Entry struct {
	Key   string
	Value []byte
}

func (c *Control) storeKey() string { return "control" }
func (j *Job) storeKey() string     { return "job/" + j.Key.String() }
func (v *Version) storeKey() string { return fmt.Sprintf("version/%s/%d/spec", v.Job, v.Number) }
func (r *Run) storeKey() string     { return fmt.Sprintf("run/%s/%d", r.Job, r.Number) }
func (a *Agent) storeKey() string   { return "agent/" + url.PathEscape(a.ID) }
func (e *Event) storeKey() string   { return fmt.Sprintf("event/%016d", e.Seq) }
func (r *Receipt) storeKey() string { return "receipt/" + url.PathEscape(r.ID) }

func (i *Intent) storeKey() string {
	return "intent/" + string(i.Target.Scope) + "/" + url.PathEscape(i.Target.Name)
}

func (t *Task) storeKey() string {
	return string(t.ID.append(append(make([]byte, 0, 128), "task/"...)))
}

// Encode appends the stored form of an atomic group of changes to groups. The parts of
// a large spec come first, in groups of their own: they mean nothing until their head is stored.
func Encode(groups [][]Entry, changes []Change) [][]Entry {
	group := make([]Entry, 0, len(changes))
	for _, c := range changes {
		entry := Entry{Key: c.Record.storeKey()}
		switch record := c.Record.(type) {
		case *Version:
			for i, part := range record.Content.parts {
				if c.Delete {
					group = append(group, Entry{Key: record.partKey(i)})
				} else {
					groups = append(groups, []Entry{{record.partKey(i), part}})
				}
			}
			if !c.Delete {
				entry.Value = record.head()
			}
		case *Task:
			if !c.Delete {
				entry.Value = record.encode()
			}
		default:
			if !c.Delete {
				entry.Value = mustJSON(record)
			}
		}
		group = append(group, entry)
	}
	return append(groups, group)
}

// mustJSON encodes a record. Records hold nothing that JSON cannot express.
func mustJSON(record any) []byte {
	data, err := json.Marshal(record)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", record, err))
	}
	return data
}

// Load applies one stored entry. One that cannot be decoded is listed by Damaged, and the error is returned too.
func (s *State) Load(e Entry) error {
	if s.damaged.Len() > 0 {
		s.damaged.Delete(e.Key)
	}
	record, err := recordFor(e.Key)
	switch {
	case errors.Is(err, errPart) && e.Value == nil:
		s.parts.Delete(e.Key)
		return nil
	case errors.Is(err, errPart):
		s.parts.Set(e.Key, e.Value)
		return nil
	case e.Value == nil:
		if err == nil && record.storeKey() == e.Key { // another spelling of a key was never that record
			record.deleteFrom(s)
		}
		return nil
	case err == nil:
		err = s.decode(record, e)
	}
	if err == nil {
		record.putInto(s)
		return nil
	}
	s.damaged.Set(e.Key, err.Error())
	s.failSafe(e.Key)
	return fmt.Errorf("stored record %q: %w", e.Key, err)
}

func (s *State) decode(record Record, e Entry) (err error) {
	switch record := record.(type) {
	case *Task:
		return record.decode(e.Value)
	case *Version:
		err = record.decode(e.Value, s)
	default:
		err = json.Unmarshal(e.Value, record)
	}
	if err != nil {
		return err
	}
	if key := record.storeKey(); key != e.Key {
		return fmt.Errorf("it describes %q", key)
	}
	return nil
}

// failSafe keeps a host or rack closed when what the operator wants of it cannot be read,
// and a migration due when the record that marks it cannot.
func (s *State) failSafe(key string) {
	record, err := recordFor(key)
	if intent, ok := record.(*Intent); ok && err == nil {
		intent.Want, intent.Reason = Freeze, "its stored record is damaged"
		intent.putInto(s)
	}
	if clock, ok := record.(*format1Clock); ok {
		clock.putInto(s)
	}
}

var errPart = errors.New("a part of a spec")

// recordFor returns a record that holds only the identity that its key gives.
func recordFor(key string) (Record, error) {
	kind, rest, _ := strings.Cut(key, "/")
	first, second, _ := strings.Cut(rest, "/")
	switch kind {
	case "task":
		id, err := ParseTaskID(rest)
		return &Task{ID: id}, err
	case "reservation":
		id, err := ParseReservationID(rest)
		return reservationWith(id), err
	case "control":
		return &Control{}, nil
	case "clock":
		return &format1Clock{}, nil
	case "agent":
		id, err := url.PathUnescape(rest)
		return &Agent{ID: id}, err
	case "receipt":
		id, err := url.PathUnescape(rest)
		return &Receipt{ID: id}, err
	case "intent":
		name, err := url.PathUnescape(second)
		if !slices.Contains(scopes[:], Scope(first)) {
			return nil, errors.New("no intent has such a scope")
		}
		return &Intent{Target: Target{Scope(first), name}}, err
	case "event":
		seq, err := strconv.ParseUint(rest, 10, 64)
		return &Event{Seq: seq}, err
	}
	owner, ok := parseJobKey(first)
	digits, piece, _ := strings.Cut(second, "/")
	number, err := strconv.ParseInt(digits, 10, 32)
	switch {
	case ok && kind == "job":
		return &Job{Key: owner}, nil
	case ok && kind == "run":
		return &Run{Job: owner, Number: int32(number)}, err
	case ok && kind == "version" && piece == "spec":
		return &Version{Job: owner, Number: int32(number)}, err
	case ok && kind == "version":
		return nil, errPart
	}
	return nil, errors.New("no record has such a key")
}
