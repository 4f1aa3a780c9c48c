package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/aliasdata"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

type yamlReader struct {
	source       cursor
	aliases      int // how many are being followed
	added, limit int // bytes that aliases have added, and may add
}

func newLoader(text []byte) (*yaml.Loader, error) {
	// The jobs of one file are separate documents, and share anchors.
	anchors, err := aliasdata.New(aliasdata.WithStream(true))
	if err != nil {
		return nil, err
	}
	// Indentation is spaces, as YAML demands. The plugin is what lets a blank line hold a tab inside a block of text too.
	tabs := tabindent.New(tabindent.WithLoad(tabindent.StyleSpaces))
	return yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(anchors, tabs, loaderlimits.New(loaderlimits.DepthValue(MaxDepth))))
}

func readYAML(text []byte) ([]Node, error) {
	if err := checkYAMLSize(text); err != nil {
		return nil, err
	}
	loader, err := newLoader(text)
	if err != nil {
		return nil, err
	}
	r := yamlReader{source: cursor{text, 1, 1}, limit: aliasLimit(len(text))}
	var nodes []Node
	for {
		var doc yaml.Node
		if err := loader.Load(&doc); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, syntaxError(err)
		}
		n, err := r.value(doc.Content[0], 1)
		if err != nil {
			return nil, err
		}
		if n.Kind != Null {
			nodes = append(nodes, n)
		}
	}
}

// syntaxError adds the usual cause to the messages that leave people guessing.
func syntaxError(err error) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return err
	}
	message, line := fmt.Sprintf("%.300s", fault.Message), fault.Mark.Line
	// The parser notices a missing quote, colon or bracket only further down.
	if start := fault.ContextMark.Line; start > 0 && start < line {
		if strings.HasPrefix(message, "found unexpected") || strings.HasPrefix(message, "could not find") {
			message, line = message+" "+fault.ContextMsg, start
		} else {
			message += fmt.Sprintf(" %s that starts on line %d", fault.ContextMsg, start)
		}
	}
	switch {
	case strings.Contains(message, "exceeded max depth"):
		return tooDeep(line)
	case strings.Contains(message, "cannot start any token"):
		message += "; quote a lone - and text that starts with @, % or `, and leave out the ``` lines of Markdown"
	case strings.Contains(message, "mapping values are not allowed"):
		message += `; quote text that holds ": ", and look for wrong indentation, a // comment or a non-breaking space`
	case strings.Contains(message, "alphabetic or numeric character"):
		message += "; quote text that starts with * or &, such as a schedule"
	}
	if line == 0 {
		return errors.New(message)
	}
	return &Error{line, message}
}

func (r *yamlReader) value(from *yaml.Node, depth int) (Node, error) {
	if r.aliases > 0 {
		if r.added += aliasedValueBytes + len(from.Value); r.added > r.limit {
			return Node{}, &Error{from.Line, fmt.Sprintf("aliases expand to more than the limit of %d MiB for a text of this size", r.limit>>20)}
		}
	}
	n := Node{Line: from.Line}
	switch {
	case from.Style&yaml.TaggedStyle != 0 && from.Tag != "!!str":
		return n, &Error{n.Line, fmt.Sprintf("the tag %.100q is not supported; quote text that starts with !", from.Tag)}
	case from.Kind == yaml.ScalarNode:
		if n.Text = from.Value; from.Tag != "!!null" {
			n.Kind, n.Quoted = Scalar, from.Tag == "!!str"
		}
		return n, nil
	case depth > MaxDepth:
		return n, tooDeep(n.Line)
	case from.Kind == yaml.AliasNode:
		r.aliases++
		defer func() { r.aliases-- }()
		return r.value(from.Alias, depth)
	case from.Kind == yaml.MappingNode:
		return r.mapping(from, depth)
	}
	n.Kind, n.Children = List, make([]Node, len(from.Content))
	for i, item := range from.Content {
		var err error
		if n.Children[i], err = r.value(item, depth+1); err != nil {
			return n, err
		}
	}
	return n, nil
}

func (r *yamlReader) mapping(from *yaml.Node, depth int) (Node, error) {
	n := Node{Kind: Map, Line: from.Line, Children: make([]Node, 0, len(from.Content)/2)}
	var sources []Node
	for i := 0; i < len(from.Content); i += 2 {
		key := from.Content[i]
		if key.Kind != yaml.ScalarNode {
			return n, &Error{key.Line, "a key must be text; is this a template that was not filled in?"}
		}
		if r.aliases == 0 && from.Style&yaml.FlowStyle != 0 && from.Content[i+1].Tag == "!!null" && r.source.lacksColon(key) {
			advice := "inside { }, quote text that holds a comma"
			if name, value, assigns := strings.Cut(key.Value, "="); assigns && i == 0 { // no comma has come before it
				advice = fmt.Sprintf("write %.100s: %.100s", name, value)
			}
			return n, &Error{key.Line, fmt.Sprintf(`%.100q has no ": " after it; %s`, key.Value, advice)}
		}
		entry, err := r.value(from.Content[i+1], depth+1)
		if err != nil {
			return n, err
		}
		if r.aliases > 0 {
			r.added += len(key.Value)
		}
		entry.Key, entry.Line = key.Value, key.Line
		switch {
		case key.Tag != "!!merge":
			n.Children = append(n.Children, entry)
		case entry.Kind == List:
			sources = append(sources, entry.Children...)
		default:
			sources = append(sources, entry)
		}
	}
	if err := checkKeys(n.Children); err != nil || sources == nil {
		return n, err
	}
	return merge(n, sources)
}

// merge gives n the keys that it lacks, each from the first source that has it.
func merge(n Node, sources []Node) (Node, error) {
	present := make(map[string]bool, len(n.Children))
	for _, entry := range n.Children {
		present[entry.Key] = true
	}
	for _, source := range sources {
		if source.Kind != Map {
			return n, &Error{source.Line, "<< takes a mapping, or a list of them"}
		}
		for _, entry := range source.Children {
			if !present[entry.Key] {
				present[entry.Key], n.Children = true, append(n.Children, entry)
			}
		}
	}
	return n, nil
}

// YAML writes n, a tree read from JSON, as one document.
func (n *Node) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(n.yaml()), encoder.Close())
	return out.Bytes(), err
}

func (n *Node) yaml() *yaml.Node {
	switch {
	case n.Quoted:
		return yamlText(n.Text)
	case n.Kind == Null || n.Kind == Scalar:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text}
	}
	to := &yaml.Node{Kind: yaml.SequenceNode}
	if n.Kind == Map {
		to.Kind = yaml.MappingNode
	}
	for i := range n.Children {
		if n.Kind == Map {
			to.Content = append(to.Content, yamlText(n.Children[i].Key))
		}
		to.Content = append(to.Content, n.Children[i].yaml())
	}
	return to
}

// yamlText quotes what the library would write in a form that reads back differently: the merge
// key, and lines that start with white space or hold unusual breaks.
func yamlText(text string) *yaml.Node {
	to := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if text == "<<" || text != strings.TrimLeft(text, " \t\n") || strings.ContainsAny(text, "\u2028\u2029") {
		to.Style = yaml.DoubleQuotedStyle
	}
	return to
}
