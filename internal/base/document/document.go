// Package document reads YAML and JSON into one kind of tree that remembers lines and how each
// scalar was spelled.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Kind is the shape of a node.
type Kind uint8

// The shapes.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// String names the shape as an error message would.
func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// Node is one value.
type Node struct {
	Kind     Kind
	Quoted   bool   // a Scalar that was written as a string
	Line     int    // of its key, if it has one
	Key      string // inside a Map
	Text     string // of a Scalar, as it was spelled; of a Null in YAML, ~ or null if that was written
	Children []Node // of a List or a Map, in order
}

// Get returns a map's value for key, or nil.
func (n *Node) Get(key string) *Node {
	if n.Kind != Map {
		return nil
	}
	for i := range n.Children {
		if n.Children[i].Key == key {
			return &n.Children[i]
		}
	}
	return nil
}

// Error is a fault in the text itself.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return "line " + strconv.Itoa(e.Line) + ": " + e.Message }

// Read returns the documents in data, leaving out empty ones.
func Read(data []byte) ([]Node, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	// JSON is also YAML, but its own reader is many times faster.
	if nodes, err := readJSON(text); !errors.Is(err, errNotJSON) {
		return nodes, err
	}
	return readYAML(text)
}

// ReadJSON is Read for data that must be JSON.
func ReadJSON(data []byte) ([]Node, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	return readJSON(text)
}

func decode(data []byte) ([]byte, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("not UTF-8 text, nor UTF-16 with a byte order mark: save it as UTF-8")
	}
	return text, nil
}

func checkKeys(entries []Node) error {
	lines := make(map[string]int, len(entries))
	for _, e := range entries {
		if first, seen := lines[e.Key]; seen {
			return &Error{e.Line, fmt.Sprintf("duplicate key %.100q, first on line %d", e.Key, first)}
		}
		lines[e.Key] = e.Line
	}
	return nil
}
