package job

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
)

// Error says what is wrong with one field of a job.
type Error struct {
	Job     string // empty if it has no name
	Field   string // a path, such as steps[2].resources.mem; empty for the job as a whole
	Line    int    // zero if the job was not parsed from text
	Message string
}

func (e *Error) Error() string {
	var b strings.Builder
	if e.Line > 0 {
		fmt.Fprintf(&b, "line %d: ", e.Line)
	}
	if e.Job != "" {
		fmt.Fprintf(&b, "job %.110q: ", e.Job)
	}
	if e.Field != "" {
		b.WriteString(e.Field + ": ")
	}
	return b.String() + e.Message
}

func invalid(field, format string, args ...any) *Error {
	return &Error{Field: field, Message: fmt.Sprintf(format, args...)}
}

// under puts the error's field inside parent. Paths are built on the way out, so that valid jobs
// pay nothing for them. A nil error stays nil.
func (e *Error) under(parent string) *Error {
	if e != nil {
		e.Field = joinPath(parent, e.Field)
	}
	return e
}

// at is under for an element of a list.
func (e *Error) at(list string, index int) *Error {
	if e == nil {
		return nil
	}
	return e.under(indexPath(list, index))
}

// of names the job and returns a plain error, which is nil if e is.
func (e *Error) of(job string) error {
	if e == nil {
		return nil
	}
	e.Job = job
	return e
}

func joinPath(parent, child string) string {
	if parent == "" || child == "" || child[0] == '[' {
		return parent + child
	}
	return parent + "." + child
}

func indexPath(list string, index int) string { return list + "[" + strconv.Itoa(index) + "]" }

// keyPath writes a user's key as part of a path: bare if it is a plain word, otherwise quoted.
func keyPath(key string) string {
	if len(key) <= maxName && wordPattern.MatchString(key) {
		return key
	}
	return fmt.Sprintf("[%.100q]", key)
}

// lineOf returns the line of the field at path, or of the nearest enclosing one that was written.
func lineOf(n *document.Node, path string) int {
	for i := range n.Children {
		part := indexPath("", i)
		if n.Kind == document.Map {
			part = keyPath(n.Children[i].Key)
		}
		if rest, ok := strings.CutPrefix(path, part); ok && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			return lineOf(&n.Children[i], strings.TrimPrefix(rest, "."))
		}
	}
	return n.Line
}
