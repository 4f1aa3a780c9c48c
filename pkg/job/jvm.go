package job

import (
	"regexp"
	"strings"

	"github.com/docker/go-units"
)

// The JVM needs memory beside its heap: a quarter of the heap, and at least this much.
const leastJVMAllowance = 128 * mib

var heapPattern = regexp.MustCompile(`^[0-9]{1,15}[kKmMgGtT]?$`)

// jvmWord matches one option, any part of which may be quoted. jvmProperty matches the start of one that sets a system property.
var (
	jvmWord     = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)
	jvmProperty = regexp.MustCompile(`-D[^\s=]+=`)
)

// hideProperties returns options without the values of their system properties.
func hideProperties(options string) string {
	return jvmWord.ReplaceAllStringFunc(options, func(word string) string {
		if name := jvmProperty.FindStringIndex(word); name != nil && name[1] < len(word) {
			return strings.TrimLeft(word[:name[1]], `"'`) + Hidden
		}
		return word
	})
}

// heapOf returns the heap limit that options set, or zero. As in the JVM, the last one wins.
func heapOf(options string) (heap Size, _ *Error) {
	for option := range strings.FieldsSeq(options) {
		value, ok := strings.CutPrefix(option, "-Xmx")
		if !ok {
			value, ok = strings.CutPrefix(option, "-XX:MaxHeapSize=")
		}
		if !ok {
			continue
		}
		count, err := units.RAMInBytes(value)
		milli, inRange := toMilli(float64(count)/units.MiB, int64(maxSize/2))
		if err != nil || !inRange || milli == 0 || !heapPattern.MatchString(value) {
			return 0, invalid("jvm_options", "%.100q is not a heap size such as -Xmx512m or -Xmx2G", option)
		}
		heap = Size(milli)
	}
	return heap, nil
}

// sizeFor gives a template that names no memory enough for its heap.
func (t *Template) sizeFor(heap Size) {
	if t.Resources.Mem == 0 && heap > 0 {
		t.Resources.Mem = heap + max(heap/4, leastJVMAllowance)
	}
}
