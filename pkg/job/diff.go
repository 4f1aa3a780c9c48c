package job

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// FieldChange is one value that differs between two specs. Old or New is empty where a spec
// leaves the field out.
type FieldChange struct {
	Field string `json:"field"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

// Diff lists the values that differ, in the order of a spec's fields. Either spec may be nil.
func Diff(before, after *Spec) []FieldChange {
	return diff(nil, "", reflect.ValueOf(before), reflect.ValueOf(after))
}

// diff appends the changes between two values of one type. A value that is absent is invalid.
func diff(changes []FieldChange, path string, a, b reflect.Value) []FieldChange {
	a, b = reflect.Indirect(a), reflect.Indirect(b)
	some := a
	if !some.IsValid() {
		some = b
	}
	switch {
	case !some.IsValid():
	case some.Kind() == reflect.Struct && !some.Type().Implements(reflect.TypeFor[fmt.Stringer]()):
		for i := range some.NumField() {
			if x, y := fieldOf(a, i), fieldOf(b, i); x.IsValid() || y.IsValid() {
				changes = diff(changes, joinPath(path, fieldName(some.Type().Field(i))), x, y)
			}
		}
	case some.Kind() == reflect.Slice:
		for i := range max(lengthOf(a), lengthOf(b)) {
			changes = diff(changes, indexPath(path, i), elementOf(a, i), elementOf(b, i))
		}
	case some.Kind() == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(mergeMaps(entriesOf(a), entriesOf(b)))) {
			changes = diff(changes, joinPath(path, keyPath(key)), entryOf(a, key), entryOf(b, key))
		}
	case !a.Equal(b):
		changes = append(changes, FieldChange{Field: path, Old: textOf(a), New: textOf(b)})
	}
	return changes
}

func fieldOf(v reflect.Value, i int) reflect.Value {
	if !v.IsValid() || v.Field(i).IsZero() || !v.Field(i).CanInterface() {
		return reflect.Value{}
	}
	return v.Field(i)
}

func lengthOf(v reflect.Value) int {
	if !v.IsValid() {
		return 0
	}
	return v.Len()
}

func elementOf(v reflect.Value, i int) reflect.Value {
	if i >= lengthOf(v) {
		return reflect.Value{}
	}
	return v.Index(i)
}

func entriesOf(v reflect.Value) map[string]string {
	if !v.IsValid() {
		return nil
	}
	return v.Interface().(map[string]string)
}

func entryOf(v reflect.Value, key string) reflect.Value {
	return reflect.ValueOf(entriesOf(v)).MapIndex(reflect.ValueOf(key))
}

func textOf(v reflect.Value) string {
	switch {
	case !v.IsValid():
		return ""
	case v.Kind() == reflect.String && v.Len() == 0:
		return `""`
	}
	return fmt.Sprint(v.Interface())
}
