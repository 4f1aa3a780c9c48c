package redact

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// unescape gives a text the same form whether it stands bare or in JSON, protobuf text, a shell's quotes or a URL, even
// several of those deep. It drops quotes and backslashes, so it is only for comparing. If ends is not nil, it gets,
// for each byte of the result, the end of that byte's source.
func unescape(text string, ends *[]int) []byte {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); {
		before := len(out)
		var size int
		out, size = appendNext(out, text[i:])
		i += size
		for n := before; ends != nil && n < len(out); n++ {
			*ends = append(*ends, i)
		}
	}
	return out
}

// appendNext reads one character or escape, and returns its length.
func appendNext(out []byte, text string) ([]byte, int) {
	if n, ok := number(text, "%", 2, 16); ok {
		return appendByte(out, byte(n)), 3
	}
	rest := strings.TrimLeft(text, `\`)
	slashes := len(text) - len(rest)
	switch {
	case slashes == 0:
		return appendByte(out, text[0]), 1
	case rest == "":
		return out, slashes
	}
	if i := strings.IndexByte("nrt", rest[0]); i >= 0 {
		return append(out, "\n\r\t"[i]), slashes + 1
	} else if n, ok := number(rest, "", 3, 8); ok {
		return appendByte(out, byte(n)), slashes + 3
	} else if n, ok := number(rest, "x", 2, 16); ok {
		return appendByte(out, byte(n)), slashes + 3
	}
	r, ok := number(rest, "u", 4, 16)
	if !ok {
		return out, slashes
	}
	rest = rest[5:]
	if low, ok := number(strings.TrimLeft(rest, `\`), "u", 4, 16); ok && utf16.IsSurrogate(r) {
		r, rest = utf16.DecodeRune(r, low), strings.TrimLeft(rest, `\`)[5:]
	}
	if r < utf8.RuneSelf {
		return appendByte(out, byte(r)), len(text) - len(rest)
	}
	return utf8.AppendRune(out, r), len(text) - len(rest)
}

func appendByte(out []byte, c byte) []byte {
	switch c {
	case '"', '\'', '\\':
		return out
	case '+': // a space in a URL's query
		c = ' '
	}
	return append(out, c)
}

// number reads a prefix and so many digits.
func number(text, prefix string, digits, base int) (rune, bool) {
	text, found := strings.CutPrefix(text, prefix)
	if !found || len(text) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(text[:digits], base, 16)
	return rune(n), err == nil
}
