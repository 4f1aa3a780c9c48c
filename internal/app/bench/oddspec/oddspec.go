// Package oddspec generates job files of odd shapes, up to and just past the limits of docs/jobs.md.
package oddspec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// maxBlockStyle keeps the generator cheap: the YAML library needs a hundred times a file's size to write it.
const maxBlockStyle = 256 << 10

const leastCPUs, tooManyCPUs = job.Count(resource.Unit / 100), job.Count(1000 * resource.Unit)

// Generator makes the same files for the same seed. It is not safe for concurrent use.
type Generator struct {
	// MaxCount, if set, caps the number of steps, inputs or needs. At their limits a file has several MB.
	MaxCount int

	random *rand.Rand
}

// New returns a generator.
func New(seed uint64) *Generator { return &Generator{random: rand.New(rand.NewPCG(seed, 0))} }

// File returns a YAML or JSON file with one job of this name. Some files are invalid, and many jobs fit nowhere.
// The job's command names its shape.
func (g *Generator) File(name string) []byte { return g.file(name, leastCPUs) }

// UnplaceableFile is File for a job that fits nowhere, whatever its count.
func (g *Generator) UnplaceableFile(name string) []byte { return g.file(name, tooManyCPUs) }

// SmallFile is File for a job that has at most so many tasks at once. That must be at least one.
func (g *Generator) SmallFile(name string, tasks int) []byte {
	for {
		if spec := g.spec(name); mostTasks(spec) <= tasks {
			return g.encode(spec)
		}
	}
}

// file returns a job whose tasks ask for at least so many cpus.
func (g *Generator) file(name string, cpus job.Count) []byte {
	if g.random.IntN(10) == 0 {
		return g.aliased(name, float64(cpus)/float64(resource.Unit))
	}
	spec := g.spec(name)
	spec.Resources.CPUs = max(spec.Resources.CPUs, cpus)
	return g.encode(spec)
}

func (g *Generator) spec(name string) *job.Spec {
	shape := pick(g, shapes...)
	n := g.upTo(shape.limit)
	if shape.bulky {
		n = g.capped(n)
	}
	spec := shape.spec(name, n)
	g.vary(spec)
	return spec
}

func (g *Generator) encode(spec *job.Spec) []byte {
	file := asJSON(spec)
	switch {
	case g.random.IntN(3) > 0:
		return file
	case len(file) <= maxBlockStyle:
		if block, err := spec.YAML(); err == nil { // it cannot write an amount that is past its limit
			return block
		}
	}
	return append([]byte("# The comment makes this YAML.\n"), file...)
}

// mostTasks bounds the tasks that a job has at once. Runs that may overlap have no bound, nor has a system job.
func mostTasks(spec *job.Spec) int {
	if spec.Overlap == job.Allow || spec.Kind == job.System {
		return math.MaxInt
	}
	count := func(instances *int) int {
		if instances == nil {
			return 1
		}
		return *instances
	}
	steps := 0
	for _, step := range spec.Steps {
		steps += count(step.Instances)
	}
	return max(count(spec.Instances), len(spec.Inputs), steps)
}

// upTo returns the limit or one more a tenth of the time each, and otherwise a number of any magnitude below it.
func (g *Generator) upTo(limit int) int {
	if n := g.random.IntN(10); n < 2 {
		return limit + n
	}
	return int(math.Pow(float64(limit), g.random.Float64()))
}

func (g *Generator) capped(n int) int {
	if g.MaxCount > 0 {
		return min(n, g.MaxCount)
	}
	return n
}

var (
	schedules = []string{
		"* * * * * *", "@every 1s", "@every 3650d", "@yearly", "59 59 23 31 12 *", "0 0 29 2 *", "0 0 30 2 *", "0 0 31W 2,4 *", "0 0 L-30 * *",
		"0 0 * 2 MON#5", "*/15 2 * 3 SUN#2", "*/15 2 * 3 SUN#L", "30 2 * * *", "0 22-2 * NOV-FEB FRI-MON",
	}
	zones = []string{"", "America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia", "Antarctica/Troll"}
)

// vary sets what combines with any shape.
func (g *Generator) vary(spec *job.Spec) {
	if spec.Kind == job.System {
		return // it has a task on each host, and nothing to balance
	}
	spec.Placement.RackSensitive = g.random.IntN(3) == 0
	spec.Placement.Agents = pick(g, job.Greedy, job.Greedy, job.Separate, job.Optimistic)
	spec.Placement.Patience = pick(g, nil, new(job.Duration(0)), new(job.Forever))
	if spec.Kind.Finishes() && spec.Schedule == "" && g.random.IntN(2) == 0 {
		spec.Schedule, spec.TimeZone = pick(g, schedules...), pick(g, zones...)
		spec.Overlap = pick(g, job.Skip, job.Queue, job.Allow, job.Replace)
		spec.CatchUp = pick(g, nil, &job.CatchUp{}, &job.CatchUp{Within: job.Forever})
	}
}

// aliased returns a workflow whose steps repeat the first through an alias, or whose aliases double at each level.
func (g *Generator) aliased(name string, cpus float64) []byte {
	file := fmt.Appendf(nil, "name: %s\nkind: workflow\ncommand: ': aliases'\nresources: {cpus: %v, mem: 1}\nsteps:\n", name, cpus)
	if g.random.IntN(4) == 0 {
		file = append(file, "- {name: s0, args: &a0 [x, x]}\n"...)
		for i := range g.upTo(60) {
			file = fmt.Appendf(file, "- {name: s%d, args: &a%[1]d [*a%d, *a%[2]d]}\n", i+1, i)
		}
		return file
	}
	file = fmt.Appendf(file, "- &first {name: first, args: [%s]}\n", strings.Join(names("a", g.upTo(1000)), ", "))
	for i := range g.capped(g.upTo(job.MaxSteps - 1)) {
		file = fmt.Appendf(file, "- {<<: *first, name: step-%d}\n", i)
	}
	return file
}

func pick[T any](g *Generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

func asJSON(spec *job.Spec) []byte {
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(spec); err != nil {
		panic(err)
	}
	return file.Bytes()
}
