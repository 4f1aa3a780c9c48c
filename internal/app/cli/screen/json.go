package screen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// JSON writes a value and a line break. Characters that a terminal would obey are escaped, which leaves the value
// the same for a program. That is done for every output, since a pipe often ends at a terminal too.
func (s *Screen) JSON(value any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	safe := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		// Below the space, the encoder has left only its own layout. All other dangerous characters fit four digits.
		if r >= ' ' && dangerous(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = utf8.AppendRune(safe, r)
		}
	}
	_, err := s.Out.Write(safe)
	return err
}
