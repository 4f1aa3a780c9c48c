package job

import (
	"encoding"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"github.com/berth-scheduler/berth/internal/base/document"
)

// shorthand is a list or a mapping that may also be written as a single value.
type shorthand interface{ expand(text string) error }

func (f *Fetch) expand(text string) error { f.URI = text; return nil }
func (i *Input) expand(text string) error { i.Value = text; return nil }

// decode fills v from n. Unlike encoding/json it matches names exactly, knows lines, and takes
// any scalar as text. A null field counts as left out.
func decode(n *document.Node, v reflect.Value) *Error {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	target := v.Addr().Interface()
	if short, ok := target.(shorthand); ok && n.Kind == document.Scalar {
		return asInvalid(short.expand(n.Text))
	}
	text, isText := target.(encoding.TextUnmarshaler)
	want := document.Scalar
	switch kind := v.Kind(); {
	case isText:
	case kind == reflect.Slice:
		want = document.List
	case kind == reflect.Struct || kind == reflect.Map:
		want = document.Map
	}
	switch {
	case n.Kind != want:
		return wrongShape(n.Kind, want)
	case isText:
		return asInvalid(text.UnmarshalText([]byte(n.Text)))
	case want == document.Scalar:
		return decodeScalar(n.Text, v)
	case want == document.List:
		return decodeList(n, v)
	case v.Kind() == reflect.Map:
		return decodeMap(n, v)
	}
	return decodeStruct(n, v)
}

func asInvalid(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Message: err.Error()}
}

func wrongShape(got, want document.Kind) *Error {
	if want == document.Scalar {
		return invalid("", "expected %s, found %s; if it is text, put it in quotes", want, got)
	}
	return invalid("", "expected %s, found %s", want, got)
}

func decodeScalar(text string, v reflect.Value) *Error {
	switch v.Kind() {
	case reflect.Bool:
		switch fold(text) {
		case "true", "yes", "on":
			v.SetBool(true)
		case "false", "no", "off":
		default:
			return invalid("", "%.100q is not true or false", text)
		}
	case reflect.Int:
		number, ok := parseWhole(text)
		if !ok {
			return invalid("", "%.100q is not a whole number of at most nine digits", text)
		}
		v.SetInt(int64(number))
	case reflect.Uint16:
		number, ok := parseWhole(text)
		if !ok || number < 0 || number > math.MaxUint16 {
			return invalid("", "%.100q is not a port number from 0 to %d", text, math.MaxUint16)
		}
		v.SetUint(uint64(number))
	default:
		v.SetString(text)
	}
	return nil
}

func decodeList(n *document.Node, v reflect.Value) *Error {
	if v.Type() == reflect.TypeFor[[]Step]() && len(n.Children) > MaxSteps { // before room is made for them
		return tooMany("", len(n.Children), MaxSteps)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Children), len(n.Children)))
	for i := range n.Children {
		if err := decode(&n.Children[i], v.Index(i)); err != nil {
			return err.at("", i)
		}
	}
	return nil
}

func decodeMap(n *document.Node, v reflect.Value) *Error {
	entries := make(map[string]string, len(n.Children))
	for _, entry := range n.Children {
		if entry.Kind != document.Scalar {
			return wrongShape(entry.Kind, document.Scalar).under(keyPath(entry.Key))
		}
		entries[entry.Key] = entry.Text
	}
	v.Set(reflect.ValueOf(entries))
	return nil
}

func decodeStruct(n *document.Node, v reflect.Value) *Error {
	fields := fieldsOf(v.Type())
	for i := range n.Children {
		entry := &n.Children[i]
		index, known := fields[entry.Key]
		if !known {
			return invalid(keyPath(entry.Key), "unknown field; %s", suggest(entry.Key, slices.Sorted(maps.Keys(fields))))
		}
		if entry.Kind == document.Null {
			continue
		}
		if err := decode(entry, v.FieldByIndex(index)); err != nil {
			return err.under(entry.Key)
		}
	}
	return nil
}

var fieldCache sync.Map // reflect.Type to the result of fieldsOf

// fieldsOf maps the names that a struct's fields have in a file to their indexes.
func fieldsOf(t reflect.Type) map[string][]int {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, f := range reflect.VisibleFields(t) {
		if !f.Anonymous && f.IsExported() {
			fields[fieldName(f)] = f.Index
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func fieldName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

// suggest offers the known name nearest to a wrong one. A name that starts with the wrong one, or
// the reverse, is nearest of all: "memory" means mem.
func suggest(wrong string, known []string) string {
	wrong = fold(wrong[:min(len(wrong), maxName)])
	best, least := "", math.MaxInt
	for _, name := range known {
		distance := levenshtein.ComputeDistance(wrong, name)
		if !strings.HasPrefix(wrong, name) && !strings.HasPrefix(name, wrong) {
			distance *= 4
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return fmt.Sprintf("did you mean %q?", best)
}

func fold[T ~string](text T) T { return T(strings.ToLower(strings.TrimSpace(string(text)))) }
