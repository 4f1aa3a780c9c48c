package job

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// This file answers what people write out of habit from other schedulers, where a plain refusal would not show the way.

// checkAsWritten refuses a rule that is written as one of Marathon's constraints, before it is decoded.
func checkAsWritten(n *document.Node, of reflect.Type) *Error {
	if of == reflect.TypeFor[Rule]() && (n.Kind == document.List || n.Kind == document.Scalar) {
		return invalid("", "a rule is a mapping, not one of Marathon's constraints; write %s", ruleFor(constraintWords(n)))
	}
	return nil
}

// Doubt points out what is valid in a normalized spec, and yet is likely a mistake that is costly to find later. It is empty if nothing is.
func (s *Spec) Doubt() string {
	const small = 64 * mib
	for _, v := range s.PersistentVolumes() {
		if v.Size < small && v.Disk != resource.MountDisk {
			return fmt.Sprintf("the volume %s has only %s, and cannot grow later; a size without a unit is MiB, so write %dGiB if you meant that", v.Name, v.Size, v.Size/mib)
		}
	}
	return unevenStep(s.Schedule)
}

// unevenStep points out a step such as */45, which starts again each hour and so is no interval.
func unevenStep(schedule string) string {
	fields := strings.Fields(schedule)
	first := len(cronFields) + 1 - len(fields) // the index in cronFields of the schedule's first field
	for i := first; first >= 0 && first <= 1 && i <= 2; i++ {
		text, stepped := strings.CutPrefix(fields[i-first], "*/")
		f := cronFields[i]
		if step, _ := strconv.Atoi(text); stepped && step > 0 && (f.last+1)%step != 0 {
			return fmt.Sprintf(`the schedule's */%d starts again at 0 after %d, so its gaps are uneven; write "@every %[1]d%[3]s" for that interval`, step, f.last-f.last%step, f.unit)
		}
	}
	return ""
}

// constraintWords splits [field, OPERATOR, value] or field:OPERATOR:value.
func constraintWords(n *document.Node) (words []string) {
	if n.Kind == document.Scalar {
		return strings.SplitN(n.Text, ":", 3)
	}
	for _, word := range n.Children[:min(len(n.Children), 3)] {
		words = append(words, word.Text)
	}
	return words
}

// ruleFor returns the rule that does what a constraint of Marathon's does, or else an example of one.
func ruleFor(words []string) string {
	words = append(words, "", "", "")
	rule, value := Rule{Attribute: words[0]}, words[2]
	if namesTheHost(rule.Attribute) {
		rule.Attribute = HostAttribute
	}
	switch fold(words[1]) {
	case "unique":
		rule.MaxPer = 1
	case "max_per":
		rule.MaxPer, _ = strconv.Atoi(value)
	case "group_by":
		rule.Spread = true
	case "like", "cluster", "is":
		rule.Like = value
	case "unlike":
		rule.Unlike = value
	}
	if text := rule.String(); !rule.empty() && len(text) < maxIdentifier {
		return text
	}
	return "one such as " + Rule{Attribute: HostAttribute, MaxPer: 1}.String()
}

func namesTheHost(attribute string) bool {
	return fold(strings.TrimPrefix(attribute, "@")) == "hostname"
}

// unknownField refuses a key of a mapping that names no field.
func unknownField(n *document.Node, fields *fieldSet, key string) *Error {
	hint := fields.hint(key)
	if kind := n.Get("kind"); kind != nil && fold(Kind(kind.Text)) == System && fields.guess(key) == "instances" {
		hint = fmt.Sprintf("; a %s job has no count, since it runs on every host that its placement allows", System)
	}
	return invalid(keyPath(key), "unknown field%s", hint)
}
