package state

import (
	"encoding/binary"
	"errors"
	"math"
	"unique"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// Tasks outnumber all other records, so they are stored as varints and counted strings, in a fixed order.
// Their ID is in the key.

func (t *Task) flags() [4]*bool { return [...]*bool{&t.Recovery, &t.Released, &t.Begun, &t.Local} }

func (t *Task) counters() [4]*int32 {
	return [...]*int32{&t.Version, &t.Round, &t.Retries, &t.Failures}
}

func (t *Task) amounts() [4]*resource.Milli {
	return [...]*resource.Milli{&t.Need.CPUs, &t.Need.Mem, &t.Need.Disk, &t.Need.GPUs}
}

func (t *Task) times() [6]*Time {
	return [...]*Time{&t.CreatedAt, &t.NotBefore, &t.LaunchedAt, &t.StartedAt, &t.ChangedAt, &t.KillAt}
}

func (t *Task) texts() [5]*string {
	return [...]*string{&t.Agent, &t.Host, &t.Rack, &t.Executor, &t.Message}
}

func (t *Task) encode() []byte {
	var flags byte
	for i, flag := range t.flags() {
		if *flag {
			flags |= 1 << i
		}
	}
	b := make([]byte, 0, 64+len(t.Agent)+len(t.Host)+len(t.Rack))
	b = append(b, byte(t.State), byte(t.Health), byte(t.Cause), flags)
	for _, n := range t.counters() {
		b = binary.AppendUvarint(b, uint64(*n))
	}
	for _, n := range t.amounts() {
		b = binary.AppendUvarint(b, uint64(*n))
	}
	for _, n := range t.times() {
		b = binary.AppendUvarint(b, uint64(*n))
	}
	for _, text := range t.texts() {
		b = append(binary.AppendUvarint(b, uint64(len(*text))), *text...)
	}
	b = binary.AppendUvarint(b, uint64(len(t.Ports)))
	for _, port := range t.Ports {
		b = binary.AppendUvarint(b, uint64(port))
	}
	return b
}

func (t *Task) decode(data []byte) error {
	r := fieldReader{data: data}
	t.State = TaskState(r.number(uint64(Lost)))
	t.Health = Health(r.number(uint64(Unhealthy)))
	t.Cause = Cause(r.number(uint64(len(causeNames) - 1)))
	flags := r.number(1<<len(t.flags()) - 1)
	for i, flag := range t.flags() {
		*flag = flags&(1<<i) != 0
	}
	for _, n := range t.counters() {
		*n = int32(r.number(math.MaxInt32))
	}
	for _, n := range t.amounts() {
		*n = resource.Milli(r.number(math.MaxInt64))
	}
	for _, n := range t.times() {
		*n = Time(r.number(math.MaxInt64))
	}
	for _, text := range t.texts() {
		*text = r.text()
	}
	for range r.number(uint64(len(r.data))) {
		t.Ports = append(t.Ports, uint16(r.number(math.MaxUint16)))
	}
	// The name is a slice of the key, which it would keep in memory.
	t.ID.Job.Name = unique.Make(t.ID.Job.Name).Value()
	if r.failed || len(r.data) > 0 {
		return errors.New("it is not a task record of this format")
	}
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
