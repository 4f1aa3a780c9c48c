package job

import (
	"fmt"
	"runtime"
	"testing"
)

func largeJob(shape string, n int) *Spec {
	spec := &Spec{Name: "large", Kind: Workflow, Template: Template{Command: "run", Resources: Resources{CPUs: 100, Mem: mib}}}
	var all []string
	for i := range n {
		step := Step{Name: fmt.Sprint("step-", i)}
		switch {
		case shape == "inputs":
			spec.Kind = Batch
			spec.Inputs = append(spec.Inputs, Input{fmt.Sprint("/data/part-", i), []string{"agent-1", "agent-2", "agent-3"}})
			continue
		case shape == "chain" && i < n-1:
			step.Needs = []string{fmt.Sprint("step-", i+1)}
		case shape == "fan-out" && i > 0:
			step.Needs = all[:1]
		case shape == "fan-in" && i == n-1:
			step.Needs = all
		}
		all, spec.Steps = append(all, step.Name), append(spec.Steps, step)
	}
	return spec
}

// eachLargeJob calls run for each shape of job in each format, written at a tenth and at its full size.
func eachLargeJob(t testing.TB, fullSteps int, run func(name string, tenth, full string)) {
	for _, shape := range []string{"inputs", "chain", "fan-out", "fan-in"} {
		n := fullSteps
		if shape == "inputs" {
			n *= 10
		}
		for format, write := range map[string]func(*Spec) ([]byte, error){"yaml": (*Spec).YAML, "json": (*Spec).JSON} {
			tenth, _ := write(largeJob(shape, n/10))
			full, err := write(largeJob(shape, n))
			if err != nil {
				t.Fatal(err)
			}
			run(fmt.Sprintf("%s-%d/%s", shape, n, format), string(tenth), string(full))
		}
	}
}

func TestMemoryGrowsLinearlyWithTheJob(t *testing.T) {
	allocated := func(text string) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		parse(t, text).Stages()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	eachLargeJob(t, 1000, func(name, tenth, full string) {
		if small, large := allocated(tenth), allocated(full); large > 16*small {
			t.Errorf("%s: %d bytes, and %d for a tenth of it", name, large, small)
		}
	})
}

func benchmarkParse(text string) func(*testing.B) {
	return func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			parse(b, text).Stages()
		}
	}
}

func BenchmarkParse(b *testing.B) {
	b.Run("small/json", benchmarkParse(`{"name":"web","instances":3,"command":"./server","resources":{"cpus":0.5,"mem":"256MiB"},"ports":1}`))
	eachLargeJob(b, 10_000, func(name, tenth, full string) {
		b.Run(name+"/tenth", benchmarkParse(tenth))
		b.Run(name+"/full", benchmarkParse(full))
	})
}
