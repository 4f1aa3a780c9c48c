package redact

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// A piece of a value is hidden from these lengths on, so that truncation and line breaks do not get it through.
// Variables often hold paths and ordinary words, which a message may share by chance.
const (
	secretPiece   = 8
	variablePiece = 16
)

// Values are what a text must not repeat.
type Values struct {
	// Secrets are hidden in base64 too. One of under 8 bytes is hidden where it stands as a word.
	Secrets []string
	// Variables are by name. A value of under 8 bytes is hidden only after its name, or "1" would be in every message.
	Variables []map[string]string
}

// Hide replaces each value, and each long piece of one, also where it is quoted or escaped.
// Its cost is linear in the text and in the values, apart from one search of the text for each short value.
func (v Values) Hide(text string) string {
	if text == "" || len(v.Secrets)+len(v.Variables) == 0 {
		return text
	}
	m := &matcher{pieces: map[int]map[string][]int{}}
	m.text = unescape(text, &m.offsets)
	m.hidden = make([]bool, len(m.text))
	for _, secret := range v.Secrets {
		m.hideSecret(secret)
	}
	for _, variables := range v.Variables {
		for name, value := range variables {
			m.hideVariable(name, unescape(value, nil))
		}
	}
	var out strings.Builder
	for i, hidden := range m.hidden {
		if !hidden {
			out.WriteString(text[m.start(i):m.start(i+1)])
		} else if i == 0 || !m.hidden[i-1] {
			out.WriteString(Hidden)
		}
	}
	out.WriteString(text[m.start(len(m.text)):])
	return strings.ToValidUTF8(out.String(), "")
}

// matcher marks bytes of an unescaped text.
type matcher struct {
	text    []byte
	offsets []int // where each byte's source ends in the original
	hidden  []bool
	pieces  map[int]map[string][]int // by length: where each piece of the text stands, until it is hidden
}

func (m *matcher) start(i int) int {
	if i == 0 {
		return 0
	}
	return m.offsets[i-1]
}

func (m *matcher) mark(at, length int) {
	for i := range length {
		m.hidden[at+i] = true
	}
}

func (m *matcher) hideSecret(secret string) {
	value := unescape(secret, nil)
	m.hidePieces(value, secretPiece)
	if len(value) < secretPiece {
		m.each(value, func(at int) {
			if !m.inWord(at-1) && !m.inWord(at+len(value)) {
				m.mark(at, len(value))
			}
		})
	}
	// Within a longer text in base64, a value may begin at any of three places in a group.
	for skip := range min(3, len(secret)) {
		m.hidePieces(unescape(base64.StdEncoding.EncodeToString([]byte(secret[skip:])), nil), secretPiece)
	}
}

func (m *matcher) hideVariable(name string, value []byte) {
	switch {
	case len(value) >= variablePiece:
		m.hidePieces(value, variablePiece)
	case len(value) >= secretPiece:
		m.each(value, func(at int) { m.mark(at, len(value)) })
	default:
		for _, sign := range []string{"=", ":", ": ", " = "} {
			m.each(append([]byte(name+sign), value...), func(at int) {
				if !m.inWord(at - 1) {
					m.mark(at+len(name)+len(sign), len(value))
				}
			})
		}
	}
}

func (m *matcher) hidePieces(value []byte, length int) {
	places := m.pieces[length]
	if places == nil {
		places = map[string][]int{}
		for i, text := 0, string(m.text); i+length <= len(text); i++ {
			places[text[i:i+length]] = append(places[text[i:i+length]], i)
		}
		m.pieces[length] = places
	}
	for i := 0; i+length <= len(value); i++ {
		if found := places[string(value[i:i+length])]; found != nil {
			for _, at := range found {
				m.mark(at, length)
			}
			delete(places, string(value[i:i+length]))
		}
	}
}

func (m *matcher) each(part []byte, visit func(at int)) {
	for from := 0; len(part) > 0; {
		i := bytes.Index(m.text[from:], part)
		if i < 0 {
			return
		}
		visit(from + i)
		from += i + 1
	}
}

func (m *matcher) inWord(i int) bool {
	if i < 0 || i >= len(m.text) {
		return false
	}
	c := m.text[i]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
