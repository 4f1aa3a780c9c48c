package document

import (
	"bytes"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// cursor finds nodes in the text. It only moves forward, so all searches together cost one pass.
type cursor struct {
	rest         []byte
	line, column int // of rest, from 1
}

// lacksColon reports whether a key stands alone. To YAML, {A: x,y} is {A: x, y: }, though the author meant one value.
func (c *cursor) lacksColon(key *yaml.Node) bool {
	for len(c.rest) > 0 && (c.line < key.Line || c.line == key.Line && c.column < key.Column) {
		r, size := utf8.DecodeRune(c.rest)
		c.rest, c.column = c.rest[size:], c.column+1
		if r == '\n' || r == '\r' && !bytes.HasPrefix(c.rest, []byte{'\n'}) {
			c.line, c.column = c.line+1, 1
		}
	}
	after, found := bytes.CutPrefix(c.rest, []byte(key.Value))
	return found && key.Style == 0 && !bytes.HasPrefix(bytes.TrimLeft(after, " \t\r\n"), []byte{':'})
}
