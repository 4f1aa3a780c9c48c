package document

import (
	"bytes"
	"fmt"
)

// Limits on what is read.
const (
	MaxBytes = 32 << 20
	MaxDepth = 64

	// The YAML library compares each %TAG directive with all before it.
	maxTagDirectives = 100

	// Each value that an alias repeats counts with its length and this much.
	aliasedValueBytes = 16
	freeAliasBytes    = 4 << 20
	aliasBytesPerByte = 32
)

// valueLimit bounds the values of a text before any is built, because one costs far more memory than the two
// bytes that can spell it. Beyond the free ones, the text must be as long as one that says something.
type valueLimit struct{ free, bytesEach, most int }

var (
	jsonValues = valueLimit{free: 100_000, bytesEach: 6, most: 3_000_000}
	// The YAML library builds a tree of its own, keys included, which costs three times as much as ours. Where a
	// bracket may start a key, it also holds every token up to the closing one, which costs twice as much again.
	yamlValues = valueLimit{free: 200_000, bytesEach: 3, most: 1_200_000}
)

// check takes marks to be further tokens, which cost memory but which an ordinary text may be full of.
func (l valueLimit) check(values, marks, size int) error {
	const what = "its punctuation stands for up to %d values, more than the limit of %d for "
	switch limit := l.free + size/l.bytesEach; {
	case values > limit && limit < l.most:
		return fmt.Errorf(what+"a text of %d KiB", values, limit, size>>10)
	case values+marks > l.most:
		return fmt.Errorf(what+"YAML or %d for JSON", values+marks, yamlValues.most, jsonValues.most)
	}
	return nil
}

// countJSONValues returns at least the number of values inside lists and mappings: each follows one of these marks.
func countJSONValues(text []byte) int {
	return bytes.Count(text, []byte{','}) + bytes.Count(text, []byte{'['}) + bytes.Count(text, []byte{'{'})
}

// countYAMLValues counts one for the dash of a list's item, and two for each mark that can bring a key and its value.
// A comment costs as much as those two.
func countYAMLValues(text []byte) int {
	values := 2 * (countJSONValues(text) + bytes.Count(text, []byte{'?'}))
	for i := 1; i < len(text); i++ {
		before, c := text[i-1], text[i]
		blank := c <= ' ' || c == 0xc2 || c == 0xe2 // those two start the line breaks U+0085, U+2028 and U+2029
		switch {
		case before == '-' && blank:
			values++
		case before == ':' && (blank || i > 1 && !isWordByte(text[i-2])), c == '#' && before != '#':
			values += 2
		}
	}
	return values
}

// countYAMLMarks counts the tokens that can follow each other with nothing between them that countYAMLValues sees:
// quoted texts, anchors, aliases, tags, directives, and the end of a document with the text that it ends.
func countYAMLMarks(text []byte) int {
	count := func(mark string) int { return bytes.Count(text, []byte(mark)) }
	return (count(`"`)+count("'"))/2 + count("&") + count("*") + count("!") + count("%YAML") + 2*count("...")
}

// isWordByte reports whether a colon after c, as in a URL, is part of the text unless a blank follows.
func isWordByte(c byte) bool {
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}

func checkYAMLSize(text []byte) error {
	if bytes.Count(text, []byte("%TAG")) > maxTagDirectives {
		return fmt.Errorf("it holds more than the limit of %d %%TAG directives", maxTagDirectives)
	}
	return yamlValues.check(countYAMLValues(text), countYAMLMarks(text), len(text))
}

// aliasLimit returns how many bytes aliases may add to a text.
func aliasLimit(size int) int { return min(freeAliasBytes+aliasBytesPerByte*size, MaxBytes) }

func tooDeep(line int) error {
	return &Error{line, fmt.Sprintf("nested deeper than the limit of %d levels", MaxDepth)}
}
