package api

import (
	"bytes"
	"iter"

	"github.com/goccy/go-json"

	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	// partBytes is about the size of one part of an encodedList, so that a long list is not copied as it grows.
	partBytes = 256 << 10
	// An ending of up to copiedBytes is copied into each item, which costs less than a write of its own.
	copiedBytes = 256
)

// encodedList is a JSON answer in parts. It never changes. A stage's labels are one part, however many items repeat them.
type encodedList struct {
	parts          [][]byte
	length, memory int // of the answer, and of the distinct parts
	tag            string
}

// encodeList encodes an envelope with the items in its first list, which must be empty. The braces that close each item
// give way to its stage's ending, which adds the labels. encoding/json takes three times as long for endpoints.
func encodeList[T any](envelope any, tag string, items iter.Seq2[T, *job.Stage], braces string, encodeEnding func(*job.Stage) ([]byte, error)) (*encodedList, error) {
	empty, err := json.Marshal(envelope)
	if err != nil {
		return nil, err
	}
	list, endings := &encodedList{tag: tag}, map[*job.Stage][]byte{}
	var text bytes.Buffer
	cut := func() {
		list.memory += text.Len()
		list.add(bytes.Clone(text.Bytes()))
		text.Reset()
	}
	inside := bytes.IndexByte(empty, '[') + 1
	text.Write(empty[:inside])
	encoder, separator := json.NewEncoder(&text), ""
	for item, stage := range items {
		ending, known := endings[stage]
		if !known {
			if ending, err = encodeEnding(stage); err != nil {
				return nil, err
			}
			endings[stage], list.memory = ending, list.memory+len(ending)
		}
		text.WriteString(separator)
		if err := encoder.Encode(item); err != nil {
			return nil, err
		}
		separator = ","
		text.Truncate(text.Len() - len(braces) - len("\n"))
		if len(ending) > copiedBytes {
			cut()
			list.add(ending)
		} else if text.Write(ending); text.Len() >= partBytes {
			cut()
		}
	}
	text.Write(append(empty[inside:], '\n'))
	cut()
	return list, nil
}

func (l *encodedList) add(part []byte) { l.parts, l.length = append(l.parts, part), l.length+len(part) }
