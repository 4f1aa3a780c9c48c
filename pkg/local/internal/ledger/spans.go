package ledger

import (
	"cmp"
	"fmt"
	"slices"
)

// span includes both of its ends.
type span struct{ begin, end uint64 }

func (s span) String() string { return fmt.Sprintf("%d-%d", s.begin, s.end) }

// spans is sorted, with gaps between its members. It is never changed, so bags may share it.
type spans []span

func byBegin(a, b span) int { return cmp.Compare(a.begin, b.begin) }

func (s spans) union(other spans) spans {
	if len(other) == 0 {
		return s
	}
	all := slices.Concat(s, other)
	slices.SortFunc(all, byBegin)
	merged := all[:1]
	for _, next := range all[1:] {
		if last := &merged[len(merged)-1]; next.begin <= last.end || next.begin-1 == last.end {
			last.end = max(last.end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

func (s spans) contains(other spans) bool {
	for _, want := range other {
		for len(s) > 0 && s[0].end < want.begin {
			s = s[1:]
		}
		if len(s) == 0 || s[0].begin > want.begin || s[0].end < want.end {
			return false
		}
	}
	return true
}

// without requires that s contains other.
func (s spans) without(other spans) spans {
	if len(other) == 0 {
		return s
	}
	left := make(spans, 0, len(s)+len(other))
	for _, rest := range s {
		spent := false
		for ; len(other) > 0 && other[0].end <= rest.end; other = other[1:] {
			if other[0].begin > rest.begin {
				left = append(left, span{rest.begin, other[0].begin - 1})
			}
			rest.begin, spent = other[0].end+1, other[0].end == rest.end
		}
		if !spent {
			left = append(left, rest)
		}
	}
	return left
}
