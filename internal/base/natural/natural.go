// Package natural orders names as people count: r2 comes before r10.
package natural

import (
	"cmp"
	"strings"
)

// Compare takes each run of digits for a number. It is a total order, so a name can be a list's cursor:
// names that differ only in leading zeros are ordered by their bytes.
func Compare(a, b string) int {
	i, j := 0, 0
	for i < len(a) && j < len(b) {
		if !isDigit(a[i]) || !isDigit(b[j]) {
			if a[i] != b[j] {
				return cmp.Compare(a[i], b[j])
			}
			i, j = i+1, j+1
			continue
		}
		var x, y string
		x, i = number(a, i)
		y, j = number(b, j)
		if x != y {
			return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
		}
	}
	return cmp.Or(cmp.Compare(len(a)-i, len(b)-j), strings.Compare(a, b))
}

// number returns the digits that start at an index, without leading zeros, and the index after them.
func number(text string, start int) (digits string, end int) {
	for start < len(text) && text[start] == '0' {
		start++
	}
	for end = start; end < len(text) && isDigit(text[end]); {
		end++
	}
	return text[start:end], end
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
