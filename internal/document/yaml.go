package document

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

func readYAML(text []byte) ([]Node, error) {
	file, err := parser.ParseBytes([]byte(strings.ReplaceAll(string(text), "\r\n", "\n")), 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return nil, &Error{syntax.GetToken().Position.Line, syntax.GetMessage()}
	} else if err != nil {
		return nil, err
	}
	var nodes []Node
	for _, doc := range file.Docs {
		if doc.Body == nil {
			continue
		}
		n, err := convert(doc.Body)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func convert(from ast.Node) (Node, error) {
	n := Node{Kind: Scalar, Line: from.GetToken().Position.Line}
	switch from := from.(type) {
	case *ast.NullNode:
		n.Kind = Null
	case *ast.LiteralNode:
		n.Text = from.Value.Value
	case *ast.SequenceNode:
		n.Kind = List
		for _, v := range from.Values {
			child, err := convert(v)
			if err != nil {
				return n, err
			}
			n.Children = append(n.Children, child)
		}
	case *ast.MappingNode:
		n.Kind = Map
		for _, v := range from.Values {
			child, err := convert(v.Value)
			if err != nil {
				return n, err
			}
			child.Key, child.Line = v.Key.GetToken().Value, v.Key.GetToken().Position.Line
			n.Children = append(n.Children, child)
		}
	case *ast.AliasNode, *ast.AnchorNode, *ast.TagNode:
		return n, &Error{n.Line, "anchors, aliases and tags are not supported"}
	default:
		n.Text = from.GetToken().Value
	}
	return n, nil
}
