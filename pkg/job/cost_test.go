package job

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
)

func numbered(format string, n int) string {
	var text []byte
	for i := range n {
		text = fmt.Appendf(text, format, i)
	}
	return string(text)
}

// Stored specs are not normalized again, so one that an earlier version accepted must be harmless as it is.
func TestAWorkflowWithHugeRackNamesIsRefusedAndAStoredOneIsHarmless(t *testing.T) {
	racks := numbered(`"%d`+strings.Repeat("x", 100_000)+`",`, 4)
	text := `{"name":"a","kind":"workflow","command":"run","resources":{"cpus":1,"mem":1},"schedule":"@hourly",` +
		`"placement":{"racks":[` + racks + `"r"]},"steps":[` + numbered(`{"name":"s%d"},`, 1999) + `{"name":"last"}]}`
	_, err := Parse([]byte(text))
	refused(t, err, "placement.racks[0]: is 100001 bytes long, more than the limit of 255")

	var a, b Spec
	if json.Unmarshal([]byte(text), &a) != nil || json.Unmarshal([]byte(text), &b) != nil {
		t.Fatal("it cannot be loaded")
	}
	cost.Limit{PerByte: 20}.Check(t, len(text), func() {
		sealed := a.Sealed()
		same(t, []bool{sealed.Equal(&b), sealed.SameTasks(&b)}, []bool{true, true})
		for _, stage := range sealed.Stages() {
			if stage.ConstraintsKey() != sealed.Stages()[0].ConstraintsKey() || len(stage.Placement.Racks) != 5 {
				t.Fatalf("%s has other racks", stage.Name)
			}
		}
	})
}

func TestWhatStepsInheritIsReadOnce(t *testing.T) {
	const steps = 5000
	long := strings.Repeat("x", 100_000)
	for name, inherited := range map[string]string{
		"env":         "env: {" + numbered("K%d: v, ", 9000) + "}",
		"long env":    "env: {" + numbered("K%d: "+long+", ", 9) + "}",
		"secrets":     "env: {" + numbered("E%d: v, ", 4000) + "}\nsecrets: {" + numbered("S%d: v, ", 4000) + "}",
		"args":        "args: [" + numbered("arg-%d, ", 9000) + "]",
		"fetch":       "fetch: [" + numbered("http://h/%d, ", 9000) + "]",
		"volumes":     "volumes: [" + numbered("{host: /h, container: /c%d}, ", 9000) + "]",
		"jvm_options": "jvm_options: -Xmx1g" + strings.Repeat(" -Da", 30_000),
		"placement":   "placement: {racks: [" + numbered("r%d"+long[:200]+", ", 1000) + "], attributes: {" + numbered("k%d: "+long[:1000]+", ", 100) + "}}",
		"rules":       "placement: {rules: [" + numbered("{attribute: a%d, spread: true, max_per: 2}, ", 3) + numbered("{attribute: b%d, like: "+long[:1000]+".*}, ", 29) + "]}",
		"executor":    "ports: 1000\nexecutor: {command: e, ports: 1000, settings: {" + numbered("k%d: v, ", 7000) + "}}",
	} {
		t.Run(name, func(t *testing.T) {
			text := "name: a\nkind: workflow\nimage: i\nresources: {cpus: 1, mem: 2GiB}\n" + inherited +
				"\nsteps:\n" + numbered("- {name: step-%d, labels: {own: x}}\n", steps)
			cost.Limit{PerByte: 200}.Check(t, len(text), func() {
				spec := parse(t, text)
				same(t, Policy{HostVolumes: []string{"/h"}}.Check(spec), nil)
				same(t, len(spec.Sealed().Stages()), steps)
			})
		})
	}
}

func TestAStepIsCheckedWithWhatItInherits(t *testing.T) {
	long := strings.Repeat("x", 40<<10)
	for text, want := range map[string]string{
		"env: {A: 1}\nsteps: [{name: x}, {name: y, secrets: {A: s}}]":                                "steps[1].secrets.A: is also set in env",
		"env: {A: 1}\nsecrets: {A: s}\nsteps: [{name: x}]":                                           "steps[0].secrets.A: is also set in env",
		"env: {A: " + long + "}\nsteps: [{name: x, env: {A: 1}}, {name: y, env: {B: " + long + "}}]": "steps[1]: its command, args and 2 copies",
		"jvm_options: -Xmx1g\nsteps: [{name: x, jvm_options: -Xmx1m}, {name: y}]":                    "steps[1].jvm_options: the heap of 1GiB",
		"ports: [{host: 80}]\nsteps: [{name: x}, {name: y, executor: {ports: [{host: 80}]}}]":        "steps[1].executor.ports[0].host",
	} {
		_, err := Parse([]byte(workflow + text))
		refused(t, err, want)
	}
}
