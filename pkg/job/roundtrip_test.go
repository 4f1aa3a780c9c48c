package job

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
)

// checkRoundTrips holds a normalized spec to its promises: the store, the API and a written file all give it back.
func checkRoundTrips(t rapid.TB, spec *Spec) {
	stored, err := json.Marshal(spec)
	var loaded Spec
	if err != nil || json.Unmarshal(stored, &loaded) != nil || !reflect.DeepEqual(&loaded, spec) {
		t.Fatalf("%s was loaded as %+v, %v", stored, loaded, err)
	}
	if err := loaded.Normalize(); err != nil || !reflect.DeepEqual(&loaded, spec) || !loaded.SameTasks(spec) {
		t.Fatalf("normalizing again gave %v, %v", Diff(spec, &loaded), err)
	}
	briefYAML, _ := spec.YAML()
	briefJSON, _ := spec.JSON()
	for _, text := range [][]byte{stored, briefYAML, briefJSON} {
		if parsed, err := ParseOne(text, spec.Name); err != nil || !reflect.DeepEqual(parsed, spec) {
			t.Fatalf("%s was parsed with %v, %v", text, Diff(spec, parsed), err)
		}
	}
}

func TestAnyValidSpecSurvivesRoundTrips(t *testing.T) {
	text := rapid.Map(rapid.String(), func(s string) string { return strings.ReplaceAll(s, "\x00", "") })
	duration := rapid.Map(rapid.Int64Range(1, int64(maxDuration)), func(n int64) Duration { return Duration(n) })
	size := rapid.Map(rapid.Int64Range(1, int64(maxSize)), func(n int64) Size { return Size(n) })
	rapid.Check(t, func(t *rapid.T) {
		spec := &Spec{Name: rapid.StringMatching(`[a-z0-9][a-z0-9._-]{0,20}`).Draw(t, "name"), Template: Template{
			Args:      append([]string{"run"}, rapid.SliceOf(text).Draw(t, "args")...),
			Env:       rapid.MapOf(rapid.StringMatching(`\w{1,5}`), text).Draw(t, "env"),
			Resources: Resources{CPUs: Count(rapid.Int64Range(1, int64(maxCount)).Draw(t, "cpus")), Mem: size.Draw(t, "mem")},
			Ports:     make(Ports, rapid.IntRange(0, 3).Draw(t, "ports")),
			KillGrace: rapid.Ptr(duration, true).Draw(t, "grace"),
		}}
		switch spec.Kind = rapid.SampledFrom([]Kind{Service, System, Batch, Workflow}).Draw(t, "kind"); spec.Kind {
		case Service:
			spec.Budget = &Budget{MaxUnavailable: &Share{rapid.IntRange(0, 100).Draw(t, "share"), rapid.Bool().Draw(t, "percent")}}
			spec.Health = &Health{Command: "check", Interval: duration.Draw(t, "interval")}
			if rapid.Bool().Draw(t, "stateful") {
				spec.Budget, spec.Volumes = nil, []Volume{{Name: "data", Size: max(size.Draw(t, "size"), mib)}}
			}
		case System:
			spec.Deploy = &Deploy{Canary: &Share{rapid.IntRange(1, 100).Draw(t, "canary"), rapid.Bool().Draw(t, "percent")}, PromoteAfter: rapid.Ptr(duration, true).Draw(t, "after")}
			spec.Placement.Rules = []Rule{{Attribute: "zone", Unlike: regexp.QuoteMeta("x" + rapid.StringMatching(`[ -,.-~]{0,20}`).Draw(t, "value"))}}
		case Batch:
			spec.Schedule, spec.CatchUp = "@daily", &CatchUp{Within: duration.Draw(t, "within")}
			spec.Inputs = []Input{{Value: text.Draw(t, "input"), PreferHosts: []string{}}}
		case Workflow:
			spec.Steps = []Step{{Name: "a", Needs: []string{}}, {Name: "b", Needs: []string{"a"}, Template: Template{Executor: &Executor{}}}}
		}
		if err := spec.Normalize(); err != nil {
			t.Fatal(err)
		}
		checkRoundTrips(t, spec)
	})
}

func TestAWrittenFileHoldsNoDefaults(t *testing.T) {
	const text = "name: a\ncommand: run && wait\nresources:\n  cpus: 0.5\n  mem: 1GiB\nports: 2\nhealth:\n  tcp: true\nbudget:\n  max_unavailable: 10%\n"
	written, err := parse(t, text).YAML()
	same(t, err, nil)
	same(t, string(written), text)
}

func FuzzParse(f *testing.F) {
	files, _ := filepath.Glob("../../examples/*.yaml")
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(`[{"name":"a","kind":"batch","schedule":"0 0 29 2 *","args":["x"],"jvm_options":"-Xmx1g","resources":{"cpus":1e-1}}]`))
	f.Add([]byte(workflow + "steps:\n- &s {name: x, ports: 2, executor: {command: e, settings: {k: v}}}\n- {<<: *s, name: y, needs: [x]}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var specs []*Spec
		// The fixed part is what aliases and counts of ports may add to any file.
		cost.Limit{Fixed: 128 << 20, PerByte: 1000}.Check(t, len(data), func() {
			specs, _ = Parse(data)
			for _, spec := range specs {
				_ = Policy{}.Check(spec.Sealed())
			}
		})
		for _, spec := range specs {
			checkRoundTrips(t, spec)
		}
	})
}
