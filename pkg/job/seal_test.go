package job

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// eachChange changes one value under v at a time, calls visit, and puts the value back.
func eachChange(v reflect.Value, path string, visit func(path string)) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				eachChange(v.Field(i), path+"."+field.Name, visit)
			}
		}
		return
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		visit(path)
		eachChange(v.Elem(), path, visit)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		visit(path)
		eachChange(v.Index(0), path+"[0]", visit)
	default:
		fillAll(v)
		visit(path)
	}
	v.SetZero()
}

func TestEveryFieldButTheCountTellsSpecsApart(t *testing.T) {
	var spec Spec
	empty := spec.fingerprint()
	seen := map[Fingerprint]string{empty: "the empty spec"}
	eachChange(reflect.ValueOf(&spec).Elem(), "", func(path string) {
		sum := spec.fingerprint()
		if path == ".Instances" {
			same(t, sum, empty)
		} else if other, taken := seen[sum]; taken {
			t.Errorf("%s equals %s", path, other)
		}
		seen[sum] = path
	})
}

func TestSpecsAreEqualOnlyIfTheirTextsAre(t *testing.T) {
	text := rapid.SampledFrom([]string{"", "a", "aa", "\x02a", strings.Repeat("a", shortText), strings.Repeat("a", shortText+1)})
	rapid.Check(t, func(t *rapid.T) {
		padding := slices.Repeat([]string{strings.Repeat("p", 100)}, rapid.SampledFrom([]int{0, shortList, 100}).Draw(t, "padding"))
		draw := func() *Spec {
			return &Spec{Template: Template{
				Args: slices.Concat(rapid.SliceOfN(text, 0, 2).Draw(t, "args"), padding),
				Env:  rapid.MapOfN(text, text, 1, 2).Draw(t, "env"),
			}}
		}
		a, b := draw(), draw()
		for _, b := range []*Spec{b, {Template: Template{Args: a.Args, Env: b.Env}}, {Template: Template{Args: b.Args, Env: a.Env}}} {
			if want := reflect.DeepEqual(a, b); a.Equal(b) != want || a.Sealed().SameTasks(b) != want {
				t.Fatalf("they should be equal: %v", want)
			}
		}
	})
}

func TestTasksAreTheSameWhetherAStepInheritsOrRepeats(t *testing.T) {
	inherits := parse(t, workflow+"env: {A: 1, B: 1}\nplacement: {racks: [r]}\nsteps: [{name: x, env: {B: 2}}]")
	repeats := parse(t, workflow+"steps: [{name: x, env: {A: 1, B: 2}, placement: {racks: [r]}}]")
	same(t, []bool{inherits.SameTasks(repeats), inherits.Equal(repeats)}, []bool{true, false})
}

func TestASealedSpecAnswersWithoutWork(t *testing.T) {
	const text = workflow + "schedule: '@every 1h'\nsteps: [{name: x}, {name: y, needs: [x]}]"
	a, b := parse(t, text).Sealed(), parse(t, text).Sealed()
	same(t, testing.AllocsPerRun(10, func() {
		if a.Sealed() != a || len(a.Stages()) != 2 || !a.Equal(b) || !a.SameTasks(b) || a.Next(time.Unix(1, 0)).Unix() != 3600 {
			t.Error("a wrong answer")
		}
	}), 0)
	same(t, Diff(a, parse(t, text)), nil)
}

func TestACopyOfASealedSpecMayBeChanged(t *testing.T) {
	sealed := parse(t, service).Sealed()
	changed := *sealed
	changed.Command = "other"
	same(t, changed.Normalize(), nil)
	same(t, []bool{changed.Equal(sealed), changed.Sealed().SameTasks(sealed)}, []bool{false, false})
	same(t, []string{changed.Stages()[0].Command, sealed.Stages()[0].Command}, []string{"other", "run"})
}

func TestStagesShareAConstraintsKeyIfTheyAllowTheSameAgents(t *testing.T) {
	key := func(placement string) Fingerprint {
		return parse(t, service+"placement: "+placement).Stages()[0].ConstraintsKey()
	}
	want := key("{racks: [a], attributes: {k: v, l: w}}")
	step := parse(t, workflow+"placement: {racks: [a], attributes: {l: w}}\nsteps: [{name: x, placement: {attributes: {k: v}, agents: separate}}]").Stages()[0]
	same(t, step.ConstraintsKey(), want)
	same(t, (&Stage{Template: step.Template}).ConstraintsKey(), want)
	for _, other := range []string{"{}", "{racks: [a]}", "{racks: [b], attributes: {k: v, l: w}}", "{racks: [a], attributes: {k: w, l: v}}"} {
		if key(other) == want {
			t.Errorf("%s has the same key", other)
		}
	}
}
