package view

import (
	"reflect"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// valueBytes stands for what an encoded value takes beside its text.
const valueBytes = 8

// SpecSize estimates the bytes of a spec when it is encoded, at a small part of the cost. The spec may be nil.
func SpecSize(spec *job.Spec) int { return sizeOf(reflect.ValueOf(spec)) }

// sizeOf goes by reflection, so that no field that is added to a spec can be left out.
func sizeOf(v reflect.Value) (size int) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return sizeOf(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() { // only what is exported is encoded
				size += sizeOf(field)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			size += valueBytes + sizeOf(v.Index(i))
		}
	case reflect.Map:
		for entries := v.MapRange(); v.Len() > 0 && entries.Next(); {
			size += valueBytes + sizeOf(entries.Key()) + sizeOf(entries.Value())
		}
	case reflect.String:
		return v.Len()
	}
	return size
}

// VersionSize is SpecSize for a version, which may be nil. Its cost does not grow with a large spec.
func VersionSize(version *state.Version) int {
	const worthWalking = 1 << 20
	if version == nil {
		return 0
	}
	if memory := version.Content.Memory(); memory > worthWalking {
		return int(memory / 2)
	}
	return SpecSize(version.Spec)
}
