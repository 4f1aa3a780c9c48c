package job

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// Rule ties a job's tasks to one attribute of the agents. It may set several of its fields.
type Rule struct {
	Attribute string `json:"attribute"`
	Spread    bool   `json:"spread,omitempty"`
	MaxPer    int    `json:"max_per,omitempty"`
	// Like and Unlike are regular expressions that match a whole value.
	Like   string `json:"like,omitempty"`
	Unlike string `json:"unlike,omitempty"`
}

// Every agent has these two attributes.
const (
	RackAttribute = "rack"
	HostAttribute = "host"
)

const (
	// MaxBalanced is how many attributes, besides the host, a job may spread over; and how many may have a limit.
	MaxBalanced = 3
	maxRules    = 32
	maxPattern  = 1024
	// Matching takes time in proportion to a pattern's repetitions, for each agent.
	maxRepetitions = 32
)

// Limit allows Max tasks for each value of an attribute.
type Limit struct {
	Attribute string
	Max       int32
}

// Balance is what a placement asks of the number of tasks in each place, however that is spelled.
// Its lists are sorted by attribute, and end in zero values. The zero Balance asks for nothing.
type Balance struct {
	Spread      [MaxBalanced]string
	Limits      [MaxBalanced]Limit
	SpreadHosts bool
	PerHost     int32 // zero for any number
}

// Evens reports whether the balance spreads over anything.
func (b Balance) Evens() bool { return b.SpreadHosts || b.Spread[0] != "" }

// Spreads returns the attributes to spread over, apart from the host.
func (b Balance) Spreads() []string {
	return slices.DeleteFunc(b.Spread[:], func(name string) bool { return name == "" })
}

// Balance gathers rack_sensitive, agents and the rules.
func (p *Placement) Balance() Balance {
	b, _ := p.balance()
	return b
}

func (p *Placement) balance() (b Balance, fits bool) {
	var spread []string
	var limits []Limit
	if b.SpreadHosts = p.Agents == Optimistic; p.Agents == Separate {
		b.PerHost = 1
	}
	if p.RackSensitive {
		spread = append(make([]string, 0, MaxBalanced), RackAttribute)
	}
	for _, r := range p.Rules {
		most := int32(r.MaxPer)
		if r.Attribute == HostAttribute {
			b.SpreadHosts, b.PerHost = b.SpreadHosts || r.Spread, min(cmp.Or(b.PerHost, most), cmp.Or(most, b.PerHost))
			continue
		}
		if r.Spread {
			spread = append(spread, r.Attribute)
		}
		if most > 0 {
			limits = append(limits, Limit{r.Attribute, most})
		}
	}
	slices.Sort(spread)
	slices.SortFunc(limits, func(a, b Limit) int { return cmp.Or(cmp.Compare(a.Attribute, b.Attribute), cmp.Compare(a.Max, b.Max)) })
	spread, limits = slices.Compact(spread), slices.CompactFunc(limits, func(a, b Limit) bool { return a.Attribute == b.Attribute })
	copy(b.Spread[:], spread)
	copy(b.Limits[:], limits)
	b.SpreadHosts = b.SpreadHosts && b.PerHost != 1
	return b, max(len(spread), len(limits)) <= MaxBalanced
}

// canonical returns a placement in which rules alone say what rack_sensitive and agents did, in one order.
// It runs for each step of a workflow, so it allocates once.
func (p Placement) canonical() Placement {
	if len(p.Rules) == 0 && p.Balance() == (Balance{}) {
		p.Agents = ""
		return p
	}
	var room [2*maxRules + 2*MaxBalanced + 1]Rule
	b, rules := p.Balance(), room[:0]
	for _, r := range p.Rules {
		rules = append(rules, Rule{Attribute: r.Attribute, Like: r.Like}, Rule{Attribute: r.Attribute, Unlike: r.Unlike})
	}
	rules = append(rules, Rule{Attribute: HostAttribute, Spread: b.SpreadHosts, MaxPer: int(b.PerHost)})
	for i := range MaxBalanced {
		rules = append(rules, Rule{Attribute: b.Spread[i], Spread: b.Spread[i] != ""}, Rule{Attribute: b.Limits[i].Attribute, MaxPer: int(b.Limits[i].Max)})
	}
	p.RackSensitive, p.Agents, p.Rules = false, "", append([]Rule(nil), slices.DeleteFunc(rules, Rule.empty)...)
	slices.SortStableFunc(p.Rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Attribute, b.Attribute), cmp.Compare(a.Like, b.Like), cmp.Compare(a.Unlike, b.Unlike))
	})
	return p
}

func (r Rule) empty() bool { return r == Rule{Attribute: r.Attribute} }

// String writes the rule as a job file would.
func (r Rule) String() string {
	parts := []string{"attribute: " + r.Attribute}
	if r.Spread {
		parts = append(parts, "spread: true")
	}
	if r.MaxPer > 0 {
		parts = append(parts, fmt.Sprint("max_per: ", r.MaxPer))
	}
	if r.Like != "" {
		parts = append(parts, fmt.Sprintf("like: '%s'", r.Like))
	}
	if r.Unlike != "" {
		parts = append(parts, fmt.Sprintf("unlike: '%s'", r.Unlike))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// CompilePattern returns the expression for a rule's like or unlike, which Normalize has accepted.
func CompilePattern(pattern string) *regexp.Regexp {
	whole := regexp.MustCompile(pattern) // alone first, so that its flags and quoting cannot reach the anchors
	parsed, _ := syntax.Parse(whole.String(), syntax.Perl)
	return regexp.MustCompile(`^(?:` + parsed.String() + `)$`)
}

func (p *Placement) checkRules() *Error {
	if err := checkCount("rules", len(p.Rules), maxRules); err != nil {
		return err
	}
	repetitions := 0
	for i := range p.Rules {
		if err := p.Rules[i].check(&repetitions); err != nil {
			return err.at("rules", i)
		}
	}
	return p.checkBalance()
}

func (p *Placement) checkBalance() *Error {
	if _, fits := p.balance(); !fits {
		return invalid("rules", "a job may spread over %d attributes besides the host, and set max_per for %[1]d", MaxBalanced)
	}
	return nil
}

func (r *Rule) check(repetitions *int) *Error {
	switch r.Attribute = strings.TrimSpace(r.Attribute); {
	case r.Attribute == "":
		return invalid("attribute", "is required: rack, host, or the name of an attribute of the agents")
	case namesTheHost(r.Attribute):
		return invalid("attribute", "the host's name is the attribute %s", HostAttribute)
	case r.empty():
		return invalid("", "asks for nothing: set spread, max_per, like or unlike")
	}
	return cmp.Or(
		checkLength("attribute", r.Attribute, maxIdentifier), between("max_per", r.MaxPer, 0, MaxInstances),
		checkPattern("like", r.Like, repetitions), checkPattern("unlike", r.Unlike, repetitions),
	)
}

func checkPattern(field, pattern string, repetitions *int) *Error {
	if err := checkLength(field, pattern, maxPattern); err != nil {
		return err
	}
	if strings.Contains(pattern, "-*") && !strings.Contains(pattern, "[") { // as a shell's pattern it would match nothing that was meant, and unlike would not show that
		return invalid(field, "a pattern is a regular expression, in which -* stands for any number of dashes; write -.* for a dash and anything after it")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		return invalid(field, "%.100q is not a regular expression such as web-.*: %s", pattern, fault.Code)
	}
	if *repetitions += countRepetitions(parsed.Simplify()); *repetitions > maxRepetitions {
		return invalid(field, "the job's patterns have more than the limit of %d optional or repeated parts", maxRepetitions)
	}
	return nil
}

// countRepetitions stops soon after the limit, since a simplified expression shares its parts and may stand for a very large one.
func countRepetitions(e *syntax.Regexp) (n int) {
	if e.Op == syntax.OpStar || e.Op == syntax.OpPlus || e.Op == syntax.OpQuest {
		n++
	}
	for _, sub := range e.Sub {
		if n += countRepetitions(sub); n > maxRepetitions {
			break
		}
	}
	return n
}
