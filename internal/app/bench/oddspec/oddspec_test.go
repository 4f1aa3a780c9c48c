package oddspec

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
	"github.com/berth-scheduler/berth/pkg/job"
)

// submit does to a file what a replica does with a request's body.
func submit(file []byte) (*job.Spec, error) {
	spec, err := job.ParseOne(file, "odd")
	if err != nil {
		return nil, err
	}
	if err := (job.Policy{Users: []string{"*"}, DockerParameters: []string{"*"}}).Check(spec); err != nil {
		return nil, err
	}
	sealed := spec.Sealed()
	if !sealed.Equal(spec) || !sealed.SameTasks(spec) {
		return nil, errors.New("it differs from itself")
	}
	sealed.Next(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))
	_, err = json.Marshal(sealed)
	return sealed, err
}

// limitFor allows more for the two ways in which a short file may stand for a long one.
func limitFor(file []byte) cost.Limit {
	switch {
	case bytes.Contains(file, []byte(": aliases")):
		return cost.Limit{Fixed: 64 << 20, PerByte: 600}
	case bytes.Contains(file, []byte("-add-to")):
		return cost.Limit{Fixed: 16 << 20, PerByte: 600}
	}
	return cost.Limit{PerByte: 300}
}

var namesALimit = regexp.MustCompile(`than the limit of|is not between|must be under|is not a (number|size) from`)

func TestEachShapeIsAcceptedAtItsLimitAndRefusedPastIt(t *testing.T) {
	for _, shape := range shapes {
		t.Run(shape.name, func(t *testing.T) {
			if shape.bulky && testing.Short() {
				t.Skip("the file has several MB")
			}
			if _, err := job.ParseOne(asJSON(shape.spec("odd", shape.limit)), "odd"); err != nil {
				t.Error(err)
			}
			if _, err := job.ParseOne(asJSON(shape.spec("odd", shape.limit+1)), "odd"); err == nil || !namesALimit.MatchString(err.Error()) {
				t.Errorf("past the limit: %v", err)
			}
		})
	}
}

func TestAnOddFileIsAcceptedOrRefusedClearlyAtACostInProportion(t *testing.T) {
	clear := regexp.MustCompile(namesALimit.String() + `|can never fire|expected a single value, found a list`)
	accepted, refused := 0, 0
	for seed := range uint64(200) {
		g := New(seed)
		g.MaxCount = 2000
		file := g.File("odd")
		limitFor(file).Check(t, len(file), func() {
			if _, err := submit(file); err == nil {
				accepted++
			} else if refused++; !clear.MatchString(err.Error()) || len(err.Error()) > 500 {
				t.Errorf("seed %d: %.600v", seed, err)
			}
		})
	}
	if accepted < 100 || refused < 10 {
		t.Errorf("%d files were accepted and %d refused", accepted, refused)
	}
}

func TestASeedGivesTheSameFiles(t *testing.T) {
	a, b := New(7), New(7)
	a.MaxCount, b.MaxCount = 100, 100
	for i := range 20 {
		if !bytes.Equal(a.File("odd"), b.File("odd")) {
			t.Fatalf("file %d differs", i)
		}
	}
}

// BenchmarkAtTheLimit times what a request costs before the leader's loop, and what it then costs in the loop.
func BenchmarkAtTheLimit(b *testing.B) {
	for _, shape := range shapes {
		if shape.kind != job.Workflow && !shape.bulky && shape.name != "escaped-text" {
			continue
		}
		file := asJSON(shape.spec("odd", shape.limit))
		spec, err := job.ParseOne(file, "odd")
		if err != nil {
			b.Fatal(err)
		}
		sealed, other := spec.Sealed(), spec.Sealed()
		run := func(name string, work func()) {
			b.Run(shape.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					work()
				}
				b.ReportMetric(float64(len(file)), "file-bytes")
			})
		}
		run("parse", func() { _, _ = job.ParseOne(file, "odd") })
		run("policy", func() { _ = job.Policy{}.Check(spec) })
		run("seal", func() { spec.Sealed() })
		run("encode", func() { _, _ = json.Marshal(spec) })
		run("compare-sealed", func() { _, _, _ = sealed.Stages(), sealed.Equal(other), sealed.SameTasks(other) })
	}
}

func TestSmallFilesAreSmallAndUnplaceableOnesFitNowhere(t *testing.T) {
	g, checked := New(1), 0
	g.MaxCount = 100
	for range 20 {
		if spec, err := job.ParseOne(g.SmallFile("odd", 5), "odd"); err == nil {
			tasks := 0
			for _, stage := range spec.Stages() {
				tasks += stage.Instances
			}
			if checked++; tasks > 5 {
				t.Errorf("%q has %d tasks", spec.Command, tasks)
			}
		}
		if spec, err := job.ParseOne(g.UnplaceableFile("odd"), "odd"); err == nil {
			if checked++; spec.Resources.CPUs < tooManyCPUs {
				t.Errorf("%q asks for %v cpus", spec.Command, spec.Resources.CPUs)
			}
		}
	}
	if checked < 20 {
		t.Errorf("only %d of 40 files were valid", checked)
	}
}
