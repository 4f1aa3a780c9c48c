package marathon

import (
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
)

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
			carried = a.restrict(field, a.im.patterns.matches(argument, isHost(field)))
			if a.im.patterns.budget < 0 {
				v.fail("the LIKE patterns up to here stand for too many names for an input of this size; import fewer apps at a time")
				return
			}
		case "UNLIKE":
		default:
			parts[1].fail("%.100q is not an operator", parts[1].text())
		}
		if !carried {
			v.lose("the import does not carry %.100q over; placement.rules may be able to say it", v.texts())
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

// narrow leaves in list what names also holds, since all constraints apply. It fails if that is nothing. Both are sorted.
func narrow(list *[]string, names []string) bool {
	if *list != nil {
		names = slices.DeleteFunc(names, func(name string) bool {
			_, found := slices.BinarySearch(*list, name)
			return !found
		})
	}
	if len(names) > 0 {
		*list = names
	}
	return len(names) > 0
}
