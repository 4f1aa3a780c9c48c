package state

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"unique"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// Tasks outnumber all other records, so they are stored in the Protocol Buffers wire format, with their
// ID in the key. Zero values are left out, and a reader skips the tags that it does not know.

// stateTag is always written, and last, so that a record that is cut short is never taken for whole.
const stateTag = 15

// fields lists the stored fields by tag. A tag is never changed or used again, and those below 16 take one byte.
// Tag 1 must stay a string: as a number it would start a record with a byte that isFormat1Task accepts.
func (t *Task) fields() [41]any {
	return [...]any{
		1: &t.Agent, 2: &t.Host, 3: &t.Rack, 4: &t.Ports, 5: &t.Executor,
		6: &t.Version, 7: &t.Need.CPUs, 8: &t.Need.Mem,
		9: &t.CreatedAt, 10: &t.LaunchedAt, 11: &t.StartedAt, 12: &t.ChangedAt,
		13: &t.Begun, 14: &t.Health, stateTag: &t.State,
		16: &t.Cause, 17: &t.Message, 18: &t.Need.Disk, 19: &t.Need.GPUs,
		20: &t.Round, 21: &t.Retries, 22: &t.Failures, 23: &t.Losses,
		24: &t.Recovery, 25: &t.Released, 26: &t.Local, 27: &t.Unproven, 28: &t.Gated, 29: &t.MayLive,
		30: &t.NotBefore, 31: &t.KillAt, 32: &t.SignalledAt,
		33: &t.FailedChecks, 34: &t.LastCheck, 35: &t.Nominated, 36: &t.WasHealthy, 37: &t.Fingerprint,
		38: &t.System, 39: &t.Reservation, 40: &t.Group,
	}
}

func (t *Task) encode() []byte {
	b := make([]byte, 0, 72+len(t.Agent)+len(t.Host)+len(t.Rack)+len(t.Executor)+len(t.Message))
	fields := t.fields()
	for i, field := range &fields {
		tag, n := protowire.Number(i), uint64(0)
		switch field := field.(type) {
		case *string:
			if *field != "" {
				b = protowire.AppendString(protowire.AppendTag(b, tag, protowire.BytesType), *field)
			}
		case **Group:
			if *field != nil {
				b = protowire.AppendBytes(protowire.AppendTag(b, tag, protowire.BytesType), mustJSON(*field))
			}
		case *[]uint16:
			for _, port := range *field {
				b = appendNumber(b, tag, uint64(port))
			}
		case *bool:
			n = protowire.EncodeBool(*field)
		case *int32:
			n = uint64(*field)
		case *uint32:
			n = uint64(*field)
		case *Time:
			n = uint64(*field)
		case *resource.Milli:
			n = uint64(*field)
		case *Health:
			n = uint64(*field)
		case *Cause:
			n = uint64(*field)
		}
		if n != 0 {
			b = appendNumber(b, tag, n)
		}
	}
	return appendNumber(b, stateTag, uint64(t.State))
}

func appendNumber(b []byte, tag protowire.Number, n uint64) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, protowire.EncodeTag(tag, protowire.VarintType)), n)
}

func (t *Task) decode(data []byte) error {
	// The name is a slice of the key, which it would keep in memory.
	t.ID.Job.Name = unique.Make(t.ID.Job.Name).Value()
	if isFormat1Task(data) {
		return t.decodeFormat1(data)
	}
	fields, whole := t.fields(), false
	for len(data) > 0 {
		tag, kind, size := protowire.ConsumeTag(data)
		if size < 0 {
			return fmt.Errorf("it is not a task record: %w", protowire.ParseError(size))
		}
		data = data[size:]
		if int(tag) < len(fields) {
			size = decodeField(fields[tag], kind, data)
		} else {
			size = protowire.ConsumeFieldValue(tag, kind, data)
		}
		if size < 0 {
			return fmt.Errorf("its field %d is cut short or out of range", tag)
		}
		data, whole = data[size:], whole || tag == stateTag
	}
	if !whole {
		return errors.New("it is cut short")
	}
	return nil
}

// decodeField sets one field from the start of data. It returns the bytes that it read, or a negative number.
func decodeField(field any, kind protowire.Type, data []byte) (size int) {
	if text, ok := field.(*string); ok && kind == protowire.BytesType {
		*text, size = protowire.ConsumeString(data)
		return size
	}
	if group, ok := field.(**Group); ok && kind == protowire.BytesType {
		*group = &Group{}
		if data, size = protowire.ConsumeBytes(data); json.Unmarshal(data, *group) != nil || !(*group).valid() {
			return -1
		}
		return size
	}
	n, size := protowire.ConsumeVarint(data)
	valid := true
	switch field := field.(type) {
	case *[]uint16:
		*field, valid = append(*field, uint16(n)), n <= math.MaxUint16
	case *bool:
		*field = protowire.DecodeBool(n)
	case *int32:
		*field, valid = int32(n), n == uint64(int32(n))
	case *uint32:
		*field, valid = uint32(n), n <= math.MaxUint32
	case *Time:
		*field = Time(n)
	case *resource.Milli:
		*field = resource.Milli(n)
	case *TaskState:
		*field, valid = TaskState(n), n < uint64(len(taskStateNames))
	case *Health:
		*field, valid = Health(n), n <= uint64(Unhealthy)
	case *Cause:
		*field, valid = Cause(n), n < uint64(len(causeNames))
	default:
		valid = false
	}
	if !valid || kind != protowire.VarintType {
		return -1
	}
	return size
}
