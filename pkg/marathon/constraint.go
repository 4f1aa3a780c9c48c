package marathon

import (
	"regexp/syntax"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
)

// maxMatches bounds the names that a LIKE pattern may stand for.
const maxMatches = 1000

func (a *app) readConstraints() {
	for _, v := range a.use("placement", "constraints").list() {
		parts := v.list()
		if len(parts) != 2 && len(parts) != 3 {
			v.fail("expected a field, an operator and perhaps a value")
			return
		}
		field, operator, argument := parts[0].text(), parts[1].word(), ""
		if len(parts) == 3 {
			argument = parts[2].text()
		}
		var carried bool
		switch operator {
		case "UNIQUE", "MAX_PER", "GROUP_BY":
			carried = a.spread(v, field, operator, argument)
		case "CLUSTER", "IS":
			carried = argument != "" && a.restrict(field, []string{argument})
		case "LIKE":
			carried = a.restrict(field, matches(argument, isHost(field)))
		case "UNLIKE":
		default:
			parts[1].fail("%.100q is not an operator", parts[1].text())
		}
		if !carried {
			v.lose("placement has nothing like %.100q", v.texts())
		}
	}
}

func isHost(field string) bool { return field == "hostname" || field == "@hostname" }

func (a *app) isRack(field string) bool {
	if name := a.im.options.RackAttribute; name != "" {
		return field == name
	}
	return field == "rack" || field == "rack_id"
}

func (a *app) spread(v value, field, operator, argument string) bool {
	p := &a.spec.Placement
	switch {
	case isHost(field) && (operator == "UNIQUE" || operator == "MAX_PER" && argument == "1"):
		p.Agents = job.Separate
		return true
	case operator != "GROUP_BY":
		return false
	case a.isRack(field):
		p.RackSensitive = true
	case !isHost(field):
		return false
	case p.Agents == "":
		p.Agents = job.Optimistic
	}
	v.note("an even spread is waited for as long as placement.patience says; forever makes it a hard rule")
	return true
}

// restrict keeps the job to the agents whose field is among names.
func (a *app) restrict(field string, names []string) bool {
	p := &a.spec.Placement
	switch {
	case len(names) == 0:
		return false
	case isHost(field):
		p.Patience = new(job.Forever)
		return narrow(&p.PreferHosts, names)
	case a.isRack(field):
		return narrow(&p.Racks, names)
	case field == "@region" || field == "@zone" || len(names) > 1:
		return false
	case p.Attributes == nil:
		p.Attributes = map[string]string{}
	}
	if _, taken := p.Attributes[field]; !taken {
		p.Attributes[field] = names[0]
	}
	return p.Attributes[field] == names[0]
}

// narrow leaves in list what names also holds, since all constraints apply. It fails if that is nothing.
func narrow(list *[]string, names []string) bool {
	if *list != nil {
		names = slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(*list, name) })
	}
	if len(names) > 0 {
		*list = names
	}
	return len(names) > 0
}

// matches lists the names that a pattern such as rack-[1-3] stands for, or nothing if they are too
// many. In a host's name or address, a dot is taken to mean a dot.
func matches(pattern string, host bool) []string {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil
	}
	names := slices.DeleteFunc(expand(parsed, host), func(name string) bool { return name == "" })
	slices.Sort(names)
	return slices.Compact(names)
}

func expand(re *syntax.Regexp, host bool) []string {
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
		return expandClass(re.Rune)
	case syntax.OpCapture, syntax.OpAlternate, syntax.OpConcat:
		return expandParts(re, host)
	default:
	}
	return nil
}

func expandClass(bounds []rune) []string {
	var names []string
	for bound := range slices.Chunk(bounds, 2) {
		for r := bound[0]; r <= bound[1]; r++ {
			if names = append(names, string(r)); len(names) > maxMatches {
				return nil
			}
		}
	}
	return names
}

func expandParts(re *syntax.Regexp, host bool) []string {
	names := expand(re.Sub[0], host)
	for _, sub := range re.Sub[1:] {
		more := expand(sub, host)
		switch {
		case names == nil || more == nil || len(names)+len(more) > maxMatches:
			return nil
		case re.Op == syntax.OpAlternate:
			names = append(names, more...)
		case len(names)*len(more) > maxMatches:
			return nil
		default:
			names = product(names, more)
		}
	}
	return names
}

func product(heads, tails []string) []string {
	var names []string
	for _, head := range heads {
		for _, tail := range tails {
			names = append(names, head+tail)
		}
	}
	return names
}
