package job

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// This file answers what people write out of habit from other schedulers, where a plain refusal would not show the way.

// leastBareSize is the smallest size of a volume that may be written without a unit. A volume cannot
// grow, so the mistake of meaning GiB would cost its owner a copy of the data.
const leastBareSize = 64

// checkAsWritten refuses a value of a type for how it is written, before it is decoded.
func checkAsWritten(n *document.Node, of reflect.Type) *Error {
	switch of {
	case reflect.TypeFor[Rule]():
		if n.Kind == document.List || n.Kind == document.Scalar {
			return invalid("", "a rule is a mapping, not one of Marathon's constraints; write %s", ruleFor(constraintWords(n)))
		}
	case reflect.TypeFor[Volume]():
		for _, entry := range n.Children {
			text := strings.TrimSpace(entry.Text)
			if size, err := strconv.ParseFloat(text, 64); spelling.Key(entry.Key) == "size" && err == nil && size > 0 && size < leastBareSize {
				return twoReadings(text, text+"GiB", text+"MiB").under("size")
			}
		}
	}
	return nil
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
