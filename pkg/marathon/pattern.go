package marathon

import (
	"regexp"
	"regexp/syntax"
	"slices"
)

const (
	// maxMatches bounds the names that a LIKE pattern may stand for.
	maxMatches = 1000

	// All patterns of an import may build this many bytes of names, and some more for each byte of the input.
	freePatternBytes    = 16 << 20
	patternBytesPerByte = 64
	nameOverhead        = 16
)

// ignoresCase finds the flag i. No list of names stands for such a pattern, and a short one can be slow to parse.
var ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)

// expander turns the patterns of LIKE constraints into lists of names.
type expander struct {
	budget int // bytes that it may still build; below zero it gives up
}

// matches lists in order the names that a pattern such as rack-[1-3] stands for, or nothing if they are too
// many. In a host's name or address, a dot is taken to mean a dot.
func (e *expander) matches(pattern string, host bool) []string {
	if ignoresCase.MatchString(pattern) {
		return nil
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl&^syntax.UnicodeGroups) // each \pL would take 5 KB
	if err != nil {
		return nil
	}
	names := slices.DeleteFunc(e.expand(parsed, host), func(name string) bool { return name == "" })
	slices.Sort(names)
	return slices.Compact(names)
}

func (e *expander) expand(re *syntax.Regexp, host bool) []string {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpBeginText, syntax.OpEndText:
		return []string{""}
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase == 0 {
			return []string{string(re.Rune)}
		}
	case syntax.OpAnyCharNotNL:
		if host {
			return []string{"."}
		}
	case syntax.OpCharClass:
		return e.expandClass(re.Rune)
	case syntax.OpCapture, syntax.OpAlternate, syntax.OpConcat:
		return e.expandParts(re, host)
	default:
	}
	return nil
}

func (e *expander) expandClass(bounds []rune) []string {
	count := 0
	for bound := range slices.Chunk(bounds, 2) {
		count += int(bound[1]-bound[0]) + 1
	}
	if count == 0 || count > maxMatches || !e.spend(count*nameOverhead) {
		return nil
	}
	names := make([]string, 0, count)
	for bound := range slices.Chunk(bounds, 2) {
		for r := bound[0]; r <= bound[1]; r++ {
			names = append(names, string(r))
		}
	}
	return names
}

func (e *expander) expandParts(re *syntax.Regexp, host bool) []string {
	names := e.expand(re.Sub[0], host)
	for _, sub := range re.Sub[1:] {
		more := e.expand(sub, host)
		switch {
		case names == nil || more == nil:
			return nil
		case re.Op == syntax.OpAlternate && len(names)+len(more) <= maxMatches:
			names = append(names, more...)
		case re.Op == syntax.OpConcat && len(names)*len(more) <= maxMatches:
			names = e.product(names, more)
		default:
			return nil
		}
	}
	return names
}

func (e *expander) product(heads, tails []string) []string {
	names := make([]string, 0, len(heads)*len(tails))
	for _, head := range heads {
		for _, tail := range tails {
			if !e.spend(nameOverhead + len(head) + len(tail)) {
				return nil
			}
			names = append(names, head+tail)
		}
	}
	return names
}

func (e *expander) spend(bytes int) bool {
	e.budget -= bytes
	return e.budget >= 0
}
