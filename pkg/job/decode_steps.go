package job

import (
	"reflect"

	"github.com/berth-scheduler/berth/internal/base/document"
)

// checkOverrides refuses a step that writes 0, false or nothing over a value of the workflow. A spec cannot tell that
// from a field that is left out, so the step would get the very value that it turned down.
func (s *Spec) checkOverrides(steps *document.Node) *Error {
	workflow := reflect.ValueOf(&s.Template).Elem()
	for i := range s.Steps {
		step := &s.Steps[i]
		if err := checkOverride(&steps.Children[i], reflect.ValueOf(&step.Template).Elem(), workflow, step); err != nil {
			return err.at("steps", i)
		}
	}
	return nil
}

func checkOverride(n *document.Node, own, inherited reflect.Value, step *Step) *Error {
	for i := range n.Children {
		entry := &n.Children[i]
		f := fieldsOf(own.Type()).byKey[entry.Key]
		if f == nil || entry.Kind == document.Null {
			continue
		}
		switch value, above := own.FieldByIndex(f.index), inherited.FieldByIndex(f.index); {
		case value.Kind() == reflect.Struct:
			if err := checkOverride(entry, value, above, step); err != nil {
				return err.under(f.name)
			}
		case value.Kind() == reflect.Map: // a step only adds to those
		case (f.name == "command" || f.name == "args") && (step.Command != "" || step.Args != nil): // either replaces both
		case value.IsZero() && !above.IsZero():
			return invalid(f.name, "a step cannot switch off or empty what the workflow sets; leave it out here to inherit it, "+
				"or set it only in the steps that want it")
		}
	}
	return nil
}
