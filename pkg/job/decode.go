package job

import (
	"encoding"
	"math"
	"reflect"
	"strings"
	"unicode"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// typed is a value that is read differently when somebody has written it than when it comes from the store: it has
// short forms, or forms with two readings. Keeping those out of UnmarshalText lets every stored spec load.
type typed interface{ readTyped(text string) error }

func (f *Fetch) readTyped(text string) error { f.URI = text; return nil }
func (i *Input) readTyped(text string) error { i.Value = text; return nil }

// decoder reads the jobs of one file.
type decoder struct {
	countedPorts int            // written as counts, which a few bytes turn into long lists
	shortPorts   map[*Port]bool // written as numbers, whose meaning waits for settlePorts
}

// decode fills v from n. Unlike encoding/json it knows lines, and takes any scalar as text. A null field counts as left
// out. It leaves n in the form that paths in errors have: keys are spelled as fields are, and a list of one is a list.
func (d *decoder) decode(n *document.Node, v reflect.Value) *Error {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if err := checkAsWritten(n, v.Type()); err != nil {
		return err
	}
	target := v.Addr().Interface()
	if ports, ok := target.(*Ports); ok {
		return d.decodePorts(n, ports)
	}
	if value, ok := target.(typed); ok && n.Kind == document.Scalar {
		return asInvalid(value.readTyped(n.Text))
	}
	text, isText := target.(encoding.TextUnmarshaler)
	want := document.Scalar
	switch kind := v.Kind(); {
	case isText:
	case kind == reflect.Slice:
		return d.decodeList(n, v)
	case kind == reflect.Struct || kind == reflect.Map:
		want = document.Map
	}
	switch {
	case n.Kind == document.List && n.Key == "command":
		return invalid("", "is one text for a shell; for a list of a program and its arguments, write args")
	case n.Kind == document.List && v.Kind() == reflect.Map:
		return invalid("", "expected %s, found %s; write each entry as A: 1, and not as - A=1", want, n.Kind)
	case n.Kind != want:
		return wrongShape(n.Kind, want)
	case isText:
		return asInvalid(text.UnmarshalText([]byte(n.Text)))
	case want == document.Scalar:
		return asInvalid(decodeScalar(n.Text, v))
	case v.Kind() == reflect.Map:
		return decodeMap(n, v)
	}
	return d.decodeStruct(n, v)
}

func asInvalid(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Message: err.Error()}
}

func twoReadings(text, first, second string) *Error {
	return asInvalid(&spelling.TwoReadings{Text: text, First: first, Second: second})
}

func wrongShape(got, want document.Kind) *Error {
	if want == document.Scalar {
		return invalid("", "expected %s, found %s; if it is text, put it in quotes", want, got)
	}
	return invalid("", "expected %s, found %s", want, got)
}

func decodeScalar(text string, v reflect.Value) error {
	switch v.Kind() {
	case reflect.Bool:
		yes, err := spelling.YesOrNo(text)
		v.SetBool(yes)
		return err
	case reflect.Int:
		number, err := spelling.Whole(text)
		v.SetInt(int64(number))
		return err
	case reflect.Uint16:
		number, err := parsePortNumber(text)
		v.SetUint(uint64(number))
		return err
	default:
		v.SetString(text)
		return nil
	}
}

func parsePortNumber(text string) (uint16, error) {
	number, err := spelling.Whole(text)
	if err != nil || number < 0 || number > math.MaxUint16 {
		return 0, spelling.Explain(err, "%.100q is not a port number from 0 to %d", text, math.MaxUint16)
	}
	return uint16(number), nil
}

func (d *decoder) decodeList(n *document.Node, v reflect.Value) *Error {
	if err := checkLoneItem(n); err != nil {
		return err
	}
	makeList(n)
	if v.Type() == reflect.TypeFor[[]Step]() && len(n.Children) > MaxSteps { // before room is made for them
		return tooMany("", len(n.Children), MaxSteps)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Children), len(n.Children)))
	for i := range n.Children {
		if err := d.decode(&n.Children[i], v.Index(i)); err != nil {
			return err.at("", i)
		}
	}
	return nil
}

// checkLoneItem refuses a single value that may stand for something else than a list of one.
func checkLoneItem(n *document.Node) *Error {
	if n.Kind != document.Scalar {
		return nil
	}
	if strings.TrimSpace(n.Text) == "" {
		return twoReadings(n.Text, "[] for no entry", `[""] for an empty one`)
	}
	if strings.ContainsFunc(n.Text, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		return twoReadings(n.Text, "[a, b] for several entries", `["a b"] for one`)
	}
	if _, err := spelling.Whole(n.Text); err == nil && n.Key == "inputs" {
		return twoReadings(n.Text, "instances: "+n.Text+" for so many", "["+n.Text+"] for one input")
	}
	return nil
}

// makeList turns a value that stands where a list belongs into a list of one.
func makeList(n *document.Node) {
	if n.Kind != document.List {
		item := *n
		item.Key = ""
		*n = document.Node{Kind: document.List, Line: n.Line, Key: n.Key, Children: []document.Node{item}}
	}
}

func decodeMap(n *document.Node, v reflect.Value) *Error {
	entries := make(map[string]string, len(n.Children))
	for _, entry := range n.Children {
		var err *Error
		switch {
		case entry.Kind == document.List || entry.Kind == document.Map:
			err = wrongShape(entry.Kind, document.Scalar)
		case entry.Kind == document.Null && entry.Text != "":
			err = twoReadings(entry.Text, `"" for an empty value`, `"`+entry.Text+`" for that text`)
		case entry.Kind == document.Null && n.Key == "attributes":
			err = invalid("", `needs the value that an agent must have; write "" for an empty one`)
		}
		if err != nil {
			return err.under(keyPath(entry.Key))
		}
		entries[entry.Key] = entry.Text
	}
	v.Set(reflect.ValueOf(entries))
	return nil
}

func (d *decoder) decodeStruct(n *document.Node, v reflect.Value) *Error {
	fields := fieldsOf(v.Type())
	var written uint64 // a bit for each field
	for i := range n.Children {
		entry := &n.Children[i]
		f := fields.find(entry.Key)
		switch {
		case f == nil && spelling.IsExtension(entry.Key):
			continue
		case f == nil:
			return unknownField(n, fields, entry.Key)
		case written&f.bit != 0:
			return invalid(f.name, "is set again on line %d, as %.100q", entry.Line, entry.Key)
		}
		written, entry.Key = written|f.bit, f.name
		if entry.Kind == document.Null {
			continue
		}
		value := v.FieldByIndex(f.index)
		if err := d.decode(entry, value); err != nil {
			return err.under(f.name)
		}
		if f.notZero != "" && value.IsZero() {
			return invalid(f.name, "cannot be 0; %s", f.notZero)
		}
	}
	return nil
}

func fold[T ~string](text T) T { return T(strings.ToLower(strings.TrimSpace(string(text)))) }
