package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// JobKey identifies one life of a job. A job that is deleted and created again gets another UID.
type JobKey struct {
	Name string `json:"name"`
	UID  uint32 `json:"uid"`
}

// Compare orders keys by name.
func (k JobKey) Compare(o JobKey) int {
	if k.Name != o.Name {
		return strings.Compare(k.Name, o.Name)
	}
	return cmp.Compare(k.UID, o.UID)
}

func (k JobKey) append(b []byte) []byte {
	var uid [4]byte
	binary.BigEndian.PutUint32(uid[:], k.UID)
	return hex.AppendEncode(append(append(b, k.Name...), '.'), uid[:])
}

func (k JobKey) String() string { return string(k.append(nil)) }

func parseJobKey(text string) (JobKey, bool) {
	name, uid := cutLast(text, '.')
	n, err := strconv.ParseUint(uid, 16, 32)
	return JobKey{name, uint32(n)}, err == nil && name != ""
}

// StageKey identifies the like tasks of one run. Services have run 0, and only workflows have steps above 0.
type StageKey struct {
	Job       JobKey
	Run, Step int32
}

// Compare orders keys by job, run and step.
func (k StageKey) Compare(o StageKey) int {
	if k.Job != o.Job {
		return k.Job.Compare(o.Job)
	}
	if k.Run != o.Run {
		return cmp.Compare(k.Run, o.Run)
	}
	return cmp.Compare(k.Step, o.Step)
}

// Slot is the place of one instance, which a series of tasks fills.
type Slot struct {
	StageKey
	Instance int32
}

// TaskID identifies one launch. Its text form is the task's ID in Mesos.
type TaskID struct {
	Slot
	Attempt int32
	Launch  uuid.UUID
}

// Compare orders IDs by slot, then attempt.
func (id *TaskID) Compare(o *TaskID) int {
	switch {
	case id.StageKey != o.StageKey:
		return id.StageKey.Compare(o.StageKey)
	case id.Instance != o.Instance:
		return cmp.Compare(id.Instance, o.Instance)
	case id.Attempt != o.Attempt:
		return cmp.Compare(id.Attempt, o.Attempt)
	}
	return bytes.Compare(id.Launch[:], o.Launch[:])
}

// String gives NAME.UID.RUN-STEP-INSTANCE.ATTEMPT.LAUNCH.
func (id TaskID) String() string { return string(id.append(make([]byte, 0, 128))) }

func (id *TaskID) append(b []byte) []byte {
	b = strconv.AppendInt(append(id.Job.append(b), '.'), int64(id.Run), 10)
	b = strconv.AppendInt(append(b, '-'), int64(id.Step), 10)
	b = strconv.AppendInt(append(b, '-'), int64(id.Instance), 10)
	b = strconv.AppendInt(append(b, '.'), int64(id.Attempt), 10)
	return hex.AppendEncode(append(b, '.'), id.Launch[:])
}

// ParseTaskID is the inverse of String. It takes no other spelling, since to Mesos that would be another task.
func ParseTaskID(text string) (TaskID, error) {
	var id TaskID
	rest, launch := cutLast(text, '.')
	ok := len(launch) == hex.EncodedLen(len(id.Launch))
	if ok {
		_, err := hex.Decode(id.Launch[:], []byte(launch))
		ok = err == nil
	}
	number := func(separator byte) int32 {
		var digits string
		rest, digits = cutLast(rest, separator)
		n, err := strconv.ParseUint(digits, 10, 31)
		ok = ok && err == nil
		return int32(n)
	}
	id.Attempt = number('.')
	id.Instance = number('-')
	id.Step = number('-')
	id.Run = number('.')
	key, named := parseJobKey(rest)
	id.Job = key
	if !ok || !named || string(id.append(make([]byte, 0, 192))) != text {
		return TaskID{}, fmt.Errorf("%.300q is not a Berth task ID", text)
	}
	return id, nil
}

// cutLast splits from the right, because a job's name may hold the separator.
func cutLast(text string, separator byte) (before, after string) {
	i := strings.LastIndexByte(text, separator)
	return text[:max(i, 0)], text[i+1:]
}
