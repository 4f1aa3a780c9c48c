package marathon

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/job"
)

// value is a place in the input, which may be empty. As in Marathon, null is the same as absent.
type value struct {
	im   *importer
	node *document.Node // nil if absent
	path string
	line int
}

func (v value) present() bool { return v.node != nil && v.node.Kind != document.Null }

// set reports whether the value asks for anything. Marathon's API fills every field, mostly with empty values.
func (v value) set() bool {
	return v.present() && (len(v.node.Children) > 0 || (v.node.Text != "" && v.node.Text != "false"))
}

func (v value) finding(format string, args ...any) Finding {
	return Finding{File: v.im.fileName, Line: v.line, App: v.im.appID, Field: v.path, Message: fmt.Sprintf(format, args...)}
}

// fail reports input that is wrong, or without which there is no job.
func (v value) fail(format string, args ...any) {
	if v.im.err == nil {
		v.im.err = v.finding(format, args...)
	}
}

func (v value) lose(format string, args ...any) {
	v.im.result.Lost = append(v.im.result.Lost, v.finding(format, args...))
}

func (v value) loseIfSet(reason string) {
	if v.set() {
		v.lose("%s", reason)
	}
}

func (v value) note(format string, args ...any) {
	v.im.result.Notes = append(v.im.result.Notes, v.finding(format, args...))
}

// is reports whether the value is present, and fails if it then has another shape.
func (v value) is(kind document.Kind) bool {
	if v.present() && v.node.Kind != kind {
		v.fail("expected %s, found %s", kind, v.node.Kind)
	}
	return v.present() && v.node.Kind == kind
}

func (v value) text() string {
	if !v.is(document.Scalar) {
		return ""
	}
	return v.node.Text
}

// word returns one of Marathon's enum values, in upper case.
func (v value) word() string { return strings.ToUpper(strings.TrimSpace(v.text())) }

func (v value) flag() bool {
	word := v.word()
	if word != "TRUE" && word != "FALSE" && v.present() {
		v.fail("%.100q is not true or false", v.text())
	}
	return word == "TRUE"
}

func (v value) number(fallback, most float64) float64 {
	if !v.is(document.Scalar) {
		return fallback
	}
	number, err := strconv.ParseFloat(v.node.Text, 64)
	if err != nil || !(number >= 0 && number <= most) {
		v.fail("%.100q is not a number from 0 to %.0f", v.node.Text, most)
		return fallback
	}
	return number
}

func (v value) whole(fallback, most int) int {
	number := v.number(float64(fallback), float64(most))
	if number != math.Trunc(number) {
		v.fail("%v is not a whole number", number)
	}
	return int(number)
}

func (v value) port() uint16 { return uint16(v.whole(0, math.MaxUint16)) }

func (v value) seconds(fallback float64) job.Duration {
	return job.Duration(v.number(fallback, math.MaxInt32) * float64(time.Second))
}

func (v value) list() []value {
	if !v.is(document.List) {
		return nil
	}
	items := make([]value, len(v.node.Children))
	for i := range items {
		child := &v.node.Children[i]
		items[i] = value{v.im, child, fmt.Sprintf("%s[%d]", v.path, i), child.Line}
	}
	return items
}

func (v value) texts() []string {
	var texts []string
	for _, item := range v.list() {
		texts = append(texts, item.text())
	}
	return texts
}

const maxKeyShown = 100

func (v value) child(key string, node *document.Node) value {
	if len(key) > maxKeyShown { // every value below it repeats its path
		key = strings.ToValidUTF8(key[:maxKeyShown], "") + "..."
	}
	if quoted := strconv.Quote(key); quoted != `"`+key+`"` {
		key = quoted
	}
	child := value{v.im, node, strings.TrimPrefix(v.path+"."+key, "."), v.line}
	if node != nil {
		child.line = node.Line
	}
	return child
}

// entries returns a mapping's values that are present, in order.
func (v value) entries() []value {
	if !v.is(document.Map) {
		return nil
	}
	var entries []value
	for i := range v.node.Children {
		if child := &v.node.Children[i]; child.Kind != document.Null {
			entries = append(entries, v.child(child.Key, child))
		}
	}
	return entries
}

// object is a mapping that remembers which of its fields were read.
type object struct {
	value
	read map[string]bool
}

func (v value) object() *object {
	if !v.is(document.Map) {
		v.node = nil
	}
	return &object{v, map[string]bool{}}
}

func (o *object) has(key string) bool { return o.present() && o.node.Get(key) != nil }

func (o *object) get(key string) value {
	o.read[key] = true
	if !o.present() {
		return o.child(key, nil)
	}
	return o.child(key, o.node.Get(key))
}

func (o *object) ignore(keys ...string) {
	for _, key := range keys {
		o.read[key] = true
	}
}

// finish reports the fields that ask for something and were never read.
func (o *object) finish() {
	for _, v := range o.entries() {
		if !o.read[v.node.Key] {
			v.loseIfSet("a job has nothing like this field")
		}
	}
}

// either returns whichever of a field's two names is in use.
func either(current, old value) value {
	if current.set() && old.set() && (current.node.Kind != document.Scalar || current.node.Text != old.node.Text) {
		old.fail("cannot be used with %s", current.path)
	}
	if !current.set() && old.present() {
		return old
	}
	return current
}
