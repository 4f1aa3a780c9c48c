package job

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// tidySpec applies the rules that hold for every field of a type, wherever it is: empty lists and
// maps become nil, as they would in JSON; text can be handed to a process; durations are in range.
func tidySpec(s *Spec) *Error { return tidy(reflect.ValueOf(s)) }

func tidy(v reflect.Value) *Error {
	switch v.Kind() {
	case reflect.Pointer:
		return tidy(v.Elem())
	case reflect.String:
		return checkText(v.String())
	case reflect.Int64:
		if d := Duration(v.Int()); v.Type() == reflect.TypeFor[Duration]() && d != Forever {
			return between("", d, 0, Duration(maxDuration))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if err := tidy(v.Field(i)); err != nil {
				return err.under(fieldName(v.Type().Field(i)))
			}
		}
	case reflect.Slice, reflect.Map:
		return tidyEntries(v)
	default:
	}
	return nil
}

func tidyEntries(v reflect.Value) *Error {
	if v.Len() == 0 {
		if !v.IsNil() && v.Type() == reflect.TypeFor[[]Input]() { // left out, it would run one instance
			return invalid("", "is empty, so there is nothing to run")
		}
		v.SetZero()
		return nil
	}
	if v.Kind() == reflect.Map {
		return checkEntries(v.Interface().(map[string]string), func(key, value string) *Error {
			if strings.TrimSpace(key) == "" {
				return invalid("", "the name is empty")
			}
			return cmp.Or(checkText(key), checkText(value))
		})
	}
	for i := range v.Len() {
		if err := tidy(v.Index(i)); err != nil {
			return err.at("", i)
		}
	}
	return nil
}

// checkEntries goes by key, so that the same spec always gives the same error.
func checkEntries(entries map[string]string, check func(key, value string) *Error) *Error {
	if len(entries) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if err := check(key, entries[key]); err != nil {
			return err.under(keyPath(key))
		}
	}
	return nil
}

func checkText(text string) *Error {
	switch {
	case len(text) >= maxText:
		return invalid("", "is %d bytes long; it must be under %d KiB", len(text), maxText>>10)
	case strings.IndexByte(text, 0) >= 0:
		return invalid("", "holds a NUL character")
	case !utf8.ValidString(text):
		return invalid("", "is not UTF-8")
	}
	return nil
}
