package job

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/berth-scheduler/berth/internal/base/document"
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
	specs := make([]*Spec, len(nodes))
	lines := make(map[string]int, len(nodes))
	for i := range nodes {
		spec, err := parseNode(&nodes[i], "")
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
	return parseNode(&nodes[0], name)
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
	if len(nodes) == 0 {
		return nil, errors.New("no job found: the text is empty")
	}
	if ports := countedPorts(nodes); ports > maxCountedPorts {
		return nil, fmt.Errorf("the counts under ports add up to %d, more than the limit of %d for one file", ports, maxCountedPorts)
	}
	return nodes, nil
}

// countedPorts adds up the ports that are written as counts, which a few bytes turn into long lists.
func countedPorts(nodes []document.Node) (total int) {
	for i := range nodes {
		switch n := &nodes[i]; n.Key {
		case "", "steps", "executor":
			total += countedPorts(n.Children)
		case "ports":
			count, _ := parseWhole(n.Text)
			total += min(max(count, 0), MaxPorts)
		}
	}
	return total
}

func parseNode(n *document.Node, name string) (*Spec, error) {
	written := ""
	if entry := n.Get("name"); entry != nil {
		written = entry.Text
	}
	spec := new(Spec)
	err := decode(n, reflect.ValueOf(spec).Elem())
	spec.Name = cmp.Or(name, written)
	if err == nil && written != "" && written != spec.Name {
		err = invalid("name", "the body says %.110q, which differs from the request", written)
	}
	if err == nil {
		err = spec.normalize()
	}
	if err != nil {
		err.Line = lineOf(n, err.Field)
		return nil, err.of(spec.Name)
	}
	return spec, nil
}
