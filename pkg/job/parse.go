package job

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// MaxBytes is the size of the largest file or request body that is parsed.
const MaxBytes = document.MaxBytes

// Parse reads the jobs of a YAML or JSON file and normalizes them. Each document holds one job or
// a list of them. A fault in a job is an *Error.
func Parse(data []byte) ([]*Spec, error) {
	nodes, err := jobNodes(data)
	if err != nil {
		return nil, err
	}
	var d decoder
	specs := make([]*Spec, len(nodes))
	lines := make(map[string]int, len(nodes))
	for i := range nodes {
		spec, err := d.parseJob(&nodes[i], "")
		if err != nil {
			return nil, err
		}
		line := lineOf(&nodes[i], "name")
		if first, taken := lines[spec.Name]; taken {
			return nil, &Error{spec.Name, "name", line, fmt.Sprintf("the job on line %d has the same name", first)}
		}
		specs[i], lines[spec.Name] = spec, line
	}
	return specs, nil
}

// ParseOne reads a request body that holds the one job called name. The body may leave the name out.
func ParseOne(data []byte, name string) (*Spec, error) {
	nodes, err := jobNodes(data)
	if err != nil {
		return nil, err
	}
	if len(nodes) > 1 {
		return nil, fmt.Errorf("expected one job, found %d", len(nodes))
	}
	return new(decoder).parseJob(&nodes[0], name)
}

func jobNodes(data []byte) ([]document.Node, error) {
	documents, err := document.Read(data)
	if err != nil {
		return nil, err
	}
	var nodes []document.Node
	for _, n := range documents {
		if n.Kind == document.List {
			nodes = append(nodes, n.Children...)
		} else {
			nodes = append(nodes, n)
		}
	}
	if nodes = slices.DeleteFunc(nodes, onlyExtensions); len(nodes) == 0 {
		return nil, errors.New("no job found: the text is empty")
	}
	return nodes, nil
}

// onlyExtensions reports whether n is no job, but a place for anchors.
func onlyExtensions(n document.Node) bool {
	return n.Kind == document.Map && len(n.Children) > 0 &&
		!slices.ContainsFunc(n.Children, func(entry document.Node) bool { return !spelling.IsExtension(entry.Key) })
}

// writtenName returns the name that a job gives itself, which errors need even if the job cannot be decoded.
func writtenName(n *document.Node) string {
	for _, entry := range n.Children {
		if entry.Kind == document.Scalar && spelling.Key(entry.Key) == "name" {
			return entry.Text
		}
	}
	return ""
}

func (d *decoder) parseJob(n *document.Node, name string) (*Spec, error) {
	written, spec := writtenName(n), new(Spec)
	d.shortPorts = nil
	err := d.decode(n, reflect.ValueOf(spec).Elem())
	spec.Name = cmp.Or(name, written)
	if err == nil && written != "" && written != spec.Name {
		err = invalid("name", "the body says %.110q, which differs from the request", written)
	}
	if err == nil {
		err = cmp.Or(d.settlePorts(spec), spec.normalize())
	}
	if err == nil {
		err = spec.checkOverrides(n.Get("steps"))
	}
	if err != nil {
		err.Line = lineOf(n, err.Field)
		return nil, err.of(spec.Name)
	}
	return spec, nil
}
