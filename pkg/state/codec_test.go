package state

import (
	"reflect"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"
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
	case v.Type() == reflect.TypeFor[*Group]():
		if rapid.Bool().Draw(t, name) {
			g := &Group{Members: make([]Member, 2)}
			fill(t, name, reflect.ValueOf(&g.Members[1]).Elem())
			v.Set(reflect.ValueOf(g))
		}
	case v.Kind() == reflect.Uint8:
		v.SetUint(uint64(rapid.Uint8().Draw(t, name)))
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
