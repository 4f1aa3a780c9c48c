package state

import (
	"encoding/binary"
	"reflect"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// anyTask fills every field but the ID by reflection, so a field that the codec lacks fails the round trip.
func anyTask(t *rapid.T) *Task {
	task := &Task{}
	value := reflect.ValueOf(task).Elem()
	for i := range value.NumField() {
		if name := value.Type().Field(i).Name; name != "ID" {
			fill(t, name, value.Field(i))
		}
	}
	return task
}

func fill(t *rapid.T, name string, v reflect.Value) {
	highest := map[reflect.Type]int{
		reflect.TypeFor[TaskState](): len(taskStateNames) - 1,
		reflect.TypeFor[Health]():    int(Unhealthy),
		reflect.TypeFor[Cause]():     len(causeNames) - 1,
	}
	switch limit, isEnum := highest[v.Type()]; {
	case isEnum:
		v.SetUint(rapid.Uint64Max(uint64(limit)).Draw(t, name))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, name))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, name))
	case v.Kind() == reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, name))
	case v.Kind() == reflect.String:
		v.SetString(rapid.String().Draw(t, name))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			fill(t, name+"."+v.Type().Field(i).Name, v.Field(i))
		}
	case v.Kind() == reflect.Slice:
		for i := range rapid.IntRange(0, 3).Draw(t, name) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			fill(t, name, v.Index(i))
		}
	default:
		t.Fatalf("this test cannot fill %s, a %s", name, v.Type())
	}
}

func TestEveryFieldOfATaskIsStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		task, read := anyTask(t), &Task{}
		if err := read.decode(task.encode()); err != nil || !reflect.DeepEqual(read, task) {
			t.Fatalf("see Task.fields: %v\nstored %+v\nread   %+v", err, task, read)
		}
	})
}

func TestATaskRecordMayHoldFieldsThatThisVersionDoesNotKnow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		task, read := anyTask(t), &Task{}
		data := protowire.AppendString(protowire.AppendTag(nil, 900, protowire.BytesType), "later")
		data = appendNumber(append(data, task.encode()...), 901, 7)
		if err := read.decode(data); err != nil || !reflect.DeepEqual(read, task) {
			t.Fatalf("%v\nstored %+v\nread   %+v", err, task, read)
		}
	})
}

func TestATaskRecordWithAValueOutOfRangeIsRefused(t *testing.T) {
	for tag, n := range map[protowire.Number]uint64{2: 1, 4: 1 << 16, 6: 1 << 31, 14: 99, stateTag: 99, 16: 99, 34: 1 << 32} {
		if err := new(Task).decode(appendNumber(appendNumber(nil, tag, n), stateTag, 0)); err == nil {
			t.Errorf("field %d took %d", tag, n)
		}
	}
}

// encodeFormat1 writes a task as format 1 did.
func encodeFormat1(t *Task) []byte {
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

func typicalTask() *Task {
	const now = 1_800_000_000_000
	return &Task{
		Version: 3, State: Running, Health: Healthy, Begun: true, Need: resource.Amounts{CPUs: 500, Mem: 256_000},
		Agent: "6f1c2d3e-4a5b-4c6d-8e7f-0a1b2c3d4e5f-S12", Host: "node12.example.org", Rack: "r1", Ports: []uint16{31000},
		CreatedAt: now, LaunchedAt: now + 10, StartedAt: now + 900, ChangedAt: now + 2000,
	}
}

func TestTaskRecordsOfFormat1AreReadInEveryState(t *testing.T) {
	for state := range Lost + 1 {
		for _, message := range []string{"", format1GivenUp} {
			task, read := typicalTask(), &Task{}
			task.State, task.Message, task.MayLive = state, message, state == Lost && message != ""
			if err := read.decode(encodeFormat1(task)); err != nil || !reflect.DeepEqual(read, task) {
				t.Errorf("%v\nstored %+v\nread   %+v", err, task, read)
			}
		}
	}
}

func BenchmarkTaskRecord(b *testing.B) {
	task := typicalTask()
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			task.encode()
		}
	})
	for name, data := range map[string][]byte{"decode": task.encode(), "decode format 1": encodeFormat1(task)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := new(Task).decode(data); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(data)), "bytes")
		})
	}
}
