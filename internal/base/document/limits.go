package document

import (
	"bytes"
	"fmt"
)

// Limits on what is read.
const (
	MaxBytes = 32 << 20
	MaxDepth = 64

	// A value costs far more memory than the two bytes that can spell it, so values are bounded before any is built.
	// Each comes after a mark. The YAML library builds a whole tree of its own, which costs three times as much as ours.
	maxJSONMarks = 3_000_000
	maxYAMLMarks = 1_200_000
	// Beyond the first marks, the text must be as long as one that says something.
	freeMarks    = 100_000
	bytesPerMark = 6

	// The YAML library compares each %TAG directive with all before it.
	maxTagDirectives = 100

	// Each value that an alias repeats counts with its length and this much.
	aliasedValueBytes = 16
	freeAliasBytes    = 4 << 20
	aliasBytesPerByte = 32
)

// countJSONMarks returns at least the number of values that are inside lists and mappings.
func countJSONMarks(text []byte) int {
	return bytes.Count(text, []byte{','}) + bytes.Count(text, []byte{'['}) + bytes.Count(text, []byte{'{'})
}

// countYAMLMarks adds the marks of the block style, and comments.
func countYAMLMarks(text []byte) int {
	marks := countJSONMarks(text) + bytes.Count(text, []byte{'?'})
	for i := 1; i < len(text); i++ {
		// The last two start the line breaks U+0085, U+2028 and U+2029.
		blank := text[i] <= ' ' || text[i] == 0xc2 || text[i] == 0xe2
		if before := text[i-1]; blank && (before == '-' || before == ':') || text[i] == '#' && before != '#' {
			marks++
		}
	}
	return marks
}

func checkMarks(marks, size, most int) error {
	const what = "commas, brackets, keys, list items and comments"
	switch limit := freeMarks + size/bytesPerMark; {
	case marks > limit && limit < most:
		return fmt.Errorf("it holds %d %s, more than the limit of %d for a text of %d KiB", marks, what, limit, size>>10)
	case marks > most:
		return fmt.Errorf("it holds %d %s, more than the limit of %d for YAML or %d for JSON", marks, what, maxYAMLMarks, maxJSONMarks)
	}
	return nil
}

func checkYAMLSize(text []byte) error {
	if bytes.Count(text, []byte("%TAG")) > maxTagDirectives {
		return fmt.Errorf("it holds more than the limit of %d %%TAG directives", maxTagDirectives)
	}
	return checkMarks(countYAMLMarks(text), len(text), maxYAMLMarks)
}

// aliasLimit returns how many bytes aliases may add to a text.
func aliasLimit(size int) int { return min(freeAliasBytes+aliasBytesPerByte*size, MaxBytes) }

func tooDeep(line int) error {
	return &Error{line, fmt.Sprintf("nested deeper than the limit of %d levels", MaxDepth)}
}
