package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

var errNotJSON = errors.New("not valid JSON")

type jsonReader struct {
	decoder *json.Decoder
	text    []byte
	offset  int64 // up to where lines are counted
	line    int

	// One array holds all children. Those of lists and mappings that are still open are nodes[:open]. When one
	// closes, its children move to the front of nodes[closed:]. The two never meet, since the array is as long as countJSONValues says.
	nodes        []Node
	open, closed int
}

func readJSON(text []byte) ([]Node, error) {
	values := countJSONValues(text)
	if err := jsonValues.check(values, 0, len(text)); err != nil {
		return nil, err
	}
	r := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1, closed: values}
	r.decoder.UseNumber()
	var nodes []Node
	for len(bytes.TrimLeft(text[r.offset:], " \t\r\n")) > 0 {
		first := r.offset == 0
		n, err := r.value(1)
		if err != nil {
			return nil, err
		}
		if !first && n.Kind != List && n.Kind != Map { // countJSONValues would not bound a series of them
			return nil, fmt.Errorf("line %d: %w: a stray value follows the document", n.Line, errNotJSON)
		}
		if n.Kind != Null {
			nodes = append(nodes, n)
		}
	}
	return nodes, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.decoder.Token()
	end := r.decoder.InputOffset()
	r.line += bytes.Count(r.text[r.offset:end], []byte{'\n'})
	r.offset = end
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("line %d: %w: %w", r.line, errNotJSON, err)
	}
	return token, nil
}

func (r *jsonReader) value(depth int) (Node, error) {
	token, err := r.token()
	if err != nil {
		return Node{}, err
	}
	n := Node{Kind: Scalar, Line: r.line}
	switch token := token.(type) {
	case string:
		n.Text, n.Quoted = token, true
	case json.Number:
		n.Text = string(token)
	case bool:
		n.Text = strconv.FormatBool(token)
	case json.Delim:
		n.Kind = List
		if token == '{' {
			n.Kind = Map
		}
		err = r.children(&n, depth)
	default:
		n.Kind = Null
	}
	return n, err
}

func (r *jsonReader) children(n *Node, depth int) error {
	if depth > MaxDepth {
		return tooDeep(n.Line)
	}
	if r.nodes == nil { // not earlier, since most YAML is given up at its first byte
		r.nodes = make([]Node, r.closed)
	}
	start := r.open
	for r.decoder.More() {
		var key Node
		var err error
		if n.Kind == Map {
			if key, err = r.value(depth); err != nil {
				return err
			}
		}
		child, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		if n.Kind == Map {
			child.Key, child.Line = key.Text, key.Line
		}
		r.nodes[r.open] = child
		r.open++
	}
	if count := r.open - start; count > 0 {
		n.Children = r.nodes[r.closed-count : r.closed : r.closed]
		copy(n.Children, r.nodes[start:r.open])
		r.open, r.closed = start, r.closed-count
	}
	if _, err := r.token(); err != nil || n.Kind == List {
		return err
	}
	return checkKeys(n.Children)
}
