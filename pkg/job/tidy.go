package job

import (
	"cmp"
	"reflect"
	"strings"
	"unicode/utf8"
)

// tidySpec applies the rules that hold for every field of a type, wherever it is: empty lists and
// maps become nil, as they would in JSON; text can be handed to a process; durations are in range.
func tidySpec(s *Spec) *Error {
	var t tidier
	if err := t.tidy(reflect.ValueOf(s)); err != nil {
		return err
	}
	if t.textBytes > maxJobText {
		return invalid("", "its text takes %d KiB as JSON, more than the limit of %d; fetch large data as a file", t.textBytes>>10, maxJobText>>10)
	}
	return nil
}

type tidier struct{ textBytes int }

func (t *tidier) tidy(v reflect.Value) *Error {
	switch v.Kind() {
	case reflect.Pointer:
		return t.tidy(v.Elem())
	case reflect.String:
		return t.checkText(v.String())
	case reflect.Int64:
		if d := Duration(v.Int()); v.Type() == reflect.TypeFor[Duration]() && d != Forever {
			return between("", d, 0, Duration(maxDuration))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if !v.Field(i).CanSet() {
				continue
			}
			if err := t.tidy(v.Field(i)); err != nil {
				return err.under(fieldName(v.Type().Field(i)))
			}
		}
	case reflect.Slice, reflect.Map:
		return t.tidyEntries(v)
	default:
	}
	return nil
}

func (t *tidier) tidyEntries(v reflect.Value) *Error {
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
			if len(key) > maxKey {
				return invalid("", "the name is %d bytes long, more than the limit of %d", len(key), maxKey)
			}
			return cmp.Or(t.checkText(key), t.checkText(value))
		})
	}
	for i := range v.Len() {
		if err := t.tidy(v.Index(i)); err != nil {
			return err.at("", i)
		}
	}
	return nil
}

// checkEntries returns the fault with the first key, so that the same spec always gives the same error.
func checkEntries(entries map[string]string, check func(key, value string) *Error) *Error {
	var first *Error
	var firstKey string
	for key, value := range entries {
		if first != nil && key > firstKey {
			continue
		}
		if err := check(key, value); err != nil {
			first, firstKey = err, key
		}
	}
	if first == nil {
		return nil
	}
	return first.under(keyPath(firstKey))
}

func (t *tidier) checkText(text string) *Error {
	switch {
	case len(text) >= maxText:
		return invalid("", "is %d bytes long; it must be under %d KiB", len(text), maxText>>10)
	case strings.IndexByte(text, 0) >= 0:
		return invalid("", "holds a NUL character")
	case !utf8.ValidString(text):
		return invalid("", "is not UTF-8")
	}
	t.textBytes += sizeInJSON(text)
	return nil
}

// sizeInJSON returns about how long encoding/json makes a text, which is up to six times as long.
func sizeInJSON(text string) int {
	size := len(text)
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			size++
		case r < ' ' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029':
			size += len(`\u003c`) - utf8.RuneLen(r)
		}
	}
	return size
}
