// Package format1 writes records as the store's format 1 did, for tests of its migration.
package format1

import (
	"encoding/binary"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/berth-scheduler/berth/pkg/state"
)

// Clock is the record of the last change's time, which every store of format 1 has.
func Clock(now state.Time) state.Entry {
	return state.Entry{Key: "clock", Value: fmt.Appendf(nil, `{"now":%d}`, now)}
}

// Encode returns the stored form of records, which must set no field that format 1 lacks.
func Encode(records ...state.Record) (entries []state.Entry) {
	for _, record := range records {
		entries = append(entries, slices.Concat(state.Encode(nil, []state.Change{{Record: record}})...)...)
		if task, ok := record.(*state.Task); ok {
			entries[len(entries)-1].Value = encodeTask(task)
		}
	}
	return entries
}

// encodeTask writes a task as format 1 did.
func encodeTask(t *state.Task) []byte {
	b := []byte{byte(t.State), byte(t.Health), byte(t.Cause), 0}
	for i, flag := range []bool{t.Recovery, t.Released, t.Begun, t.Local} {
		b[3] |= byte(protowire.EncodeBool(flag) << i)
	}
	for _, n := range []int64{
		int64(t.Version), int64(t.Round), int64(t.Retries), int64(t.Failures),
		int64(t.Need.CPUs), int64(t.Need.Mem), int64(t.Need.Disk), int64(t.Need.GPUs),
		int64(t.CreatedAt), int64(t.NotBefore), int64(t.LaunchedAt), int64(t.StartedAt), int64(t.ChangedAt), int64(t.KillAt),
	} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for _, text := range []string{t.Agent, t.Host, t.Rack, t.Executor, t.Message} {
		b = protowire.AppendString(b, text)
	}
	b = binary.AppendUvarint(b, uint64(len(t.Ports)))
	for _, port := range t.Ports {
		b = binary.AppendUvarint(b, uint64(port))
	}
	return b
}
