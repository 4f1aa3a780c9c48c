// Package fault turns a panic into a sentence that an operator can report.
package fault

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

const maxBytes = 300

// Catch runs a function, and returns "" or else what it panicked with, and where.
func Catch(do func()) (cause string) {
	defer func() {
		if value := recover(); value != nil {
			cause = fmt.Sprintf("%.*s (%s)", maxBytes, fmt.Sprint(value), origin())
		}
	}()
	do()
	return ""
}

// origin names the innermost callers outside the runtime, while a panic is being recovered.
func origin() string {
	const shown = 3
	var places []string
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for frame, more := frames.Next(); more && len(places) < shown; frame, more = frames.Next() {
		if !strings.HasPrefix(frame.Function, "runtime.") {
			places = append(places, fmt.Sprintf("%s:%d", path.Base(frame.File), frame.Line))
		}
	}
	return strings.Join(places, ", ")
}
