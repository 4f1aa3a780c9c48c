package state

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// Format 1 stored a task as varints and counted strings, in a fixed order that starts with its state.
// The limits here are that format's, and stay when the records gain values.

// isFormat1Task tells the formats apart, record by record. No tag of a later record is as low as a state.
func isFormat1Task(data []byte) bool { return len(data) > 0 && data[0] <= byte(Lost) }

// format1GivenUp is how format 1 marked a task that Task.MayLive marks now.
const format1GivenUp = "given up while its agent could not be reached; it is killed if it returns"

func (t *Task) decodeFormat1(data []byte) error {
	r := fieldReader{data: data}
	t.State = TaskState(r.number(uint64(Lost)))
	t.Health = Health(r.number(uint64(Unhealthy)))
	t.Cause = Cause(r.number(uint64(ByCancel)))
	flags := r.number(1<<4 - 1)
	for i, flag := range [...]*bool{&t.Recovery, &t.Released, &t.Begun, &t.Local} {
		*flag = flags&(1<<i) != 0
	}
	for _, n := range [...]*int32{&t.Version, &t.Round, &t.Retries, &t.Failures} {
		*n = int32(r.number(math.MaxInt32))
	}
	for _, n := range [...]*resource.Milli{&t.Need.CPUs, &t.Need.Mem, &t.Need.Disk, &t.Need.GPUs} {
		*n = resource.Milli(r.number(math.MaxInt64))
	}
	for _, n := range [...]*Time{&t.CreatedAt, &t.NotBefore, &t.LaunchedAt, &t.StartedAt, &t.ChangedAt, &t.KillAt} {
		*n = Time(r.number(math.MaxInt64))
	}
	for _, text := range [...]*string{&t.Agent, &t.Host, &t.Rack, &t.Executor, &t.Message} {
		*text = r.text()
	}
	for range r.number(uint64(len(r.data))) {
		t.Ports = append(t.Ports, uint16(r.number(math.MaxUint16)))
	}
	if r.failed || len(r.data) > 0 {
		return errors.New("it is not a whole task record of format 1")
	}
	t.MayLive = t.State == Lost && t.Message == format1GivenUp
	// Migrate would mark only the tasks of a deploy or a move. But there can be a million pending ones to
	// rewrite, and the mark costs the others no more than min_healthy before a budget counts on them.
	t.Unproven = t.State == Pending && !t.Batch() && !t.Released
	return nil
}

// fieldReader returns zeros after its first failure.
type fieldReader struct {
	data   []byte
	failed bool
}

func (r *fieldReader) number(limit uint64) uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 || n > limit {
		r.data, r.failed = nil, true
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *fieldReader) text() string {
	n := r.number(uint64(max(len(r.data)-1, 0)))
	if n > uint64(len(r.data)) {
		r.data, r.failed = nil, true
		return ""
	}
	text := string(r.data[:n])
	r.data = r.data[n:]
	return text
}
