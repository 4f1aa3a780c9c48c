package placement

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

func tiny(rules job.Placement) *job.Stage { return stageOf(size(0.1, 64), rules) }

// benchmarkPlacing times all that the placer does for 10,000 tasks: queueing them, placing them and seeing them launch.
func benchmarkPlacing(b *testing.B, jobs int, rules job.Placement) {
	const tasks = 10_000
	for range b.N {
		b.StopTimer()
		w := newWorld(b)
		w.fleet(1000, 20, large)
		w.cycle()
		var pending []Candidate
		for i := range jobs {
			pending = append(pending, w.candidates(fmt.Sprint("job", i), tasks/jobs, tiny(rules))...)
		}
		b.StartTimer()
		for _, c := range pending {
			w.Observe(nil, c.Task, c.Stage)
		}
		placed, launches := 0, w.Place(w.now, math.MaxInt)
		for _, l := range launches {
			for _, a := range l.Tasks {
				w.Observe(a.Task, launched(l, a), a.Stage)
			}
			placed += len(l.Tasks)
		}
		w.expect(placed, tasks)
		b.ReportMetric(float64(len(launches)), "accepts")
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*tasks), "ns/task")
}

func BenchmarkPlace(b *testing.B) {
	for _, c := range []struct {
		name  string
		jobs  int
		rules job.Placement
	}{
		{"1x10000", 1, job.Placement{}},
		{"100x100", 100, job.Placement{}},
		{"100x100_rack_sensitive", 100, rackSensitive},
		{"100x100_separate", 100, job.Placement{Agents: job.Separate}},
		{"1x10000_optimistic", 1, job.Placement{Agents: job.Optimistic}},
		{"10000x1", 10_000, job.Placement{}},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkPlacing(b, c.jobs, c.rules) })
	}
}

// BenchmarkOneTask times a new offer and a new task through to its launch, beside 100,000 tasks that fit nowhere.
func BenchmarkOneTask(b *testing.B) {
	for _, c := range []struct {
		name  string
		jobs  int
		need  func(i int) resource.Amounts
		rules job.Placement
	}{
		{name: "alone"},
		{"1_job_too_large", 1, func(int) resource.Amounts { return size(17, 1) }, job.Placement{}},
		{"10000_sizes_too_large", 10_000, func(i int) resource.Amounts { return size(17, 1+i) }, job.Placement{}},
		{"10000_jobs_without_room", 10_000, func(int) resource.Amounts { return size(16, 1) }, job.Placement{}},
		{"10000_sizes_without_room", 10_000, func(i int) resource.Amounts { return size(16, 1+i) }, job.Placement{}},
		{"10000_jobs_awaiting_a_host", 10_000, func(int) resource.Amounts { return size(1, 1) }, prefer("h2")},
	} {
		b.Run(c.name, func(b *testing.B) {
			w, stage := newWorld(b), tiny(job.Placement{})
			w.fleet(1000, 20, large)
			for i := range c.jobs {
				w.submit(fmt.Sprint("stuck", i), 100_000/c.jobs, forever(stageOf(c.need(i), c.rules)))
			}
			task, pool := w.newTask("new", stage), poolOf(size(8, 65536))
			w.offerPool("h1", "*", pool)
			w.place()
			w.Release(state.Never)
			for b.Loop() {
				w.offerPool("h1", "*", pool)
				w.Observe(nil, task, stage)
				l := w.Place(w.now, math.MaxInt)[0]
				w.Observe(task, launched(l, l.Tasks[0]), stage)
			}
		})
	}
}

// localShare places inputs that each prefer three of 100 hosts, until they fill this share of the cluster.
func localShare(t tester, fill float64) float64 {
	w, random, stage := newWorld(t), rand.New(rand.NewPCG(1, 2)), small(job.Placement{})
	w.fleet(100, 5, large)
	inputs := int(fill * 100 * 16)
	for range inputs {
		hosts := random.Perm(100)
		withInputs(stage, []string{fmt.Sprint("h", hosts[0]), fmt.Sprint("h", hosts[1]), fmt.Sprint("h", hosts[2])})
	}
	w.submit("scan", inputs, stage, batch)
	w.cycle()
	w.wait(patience)
	w.cycle()
	w.expect(w.s.TotalCounts().Pending, 0)
	return float64(w.s.TotalCounts().Local) / float64(inputs)
}

// memoryInUse runs a backlog of six sizes on 100 agents for ten minutes, and returns the mean share of memory in use.
// A task runs for a minute on average.
func memoryInUse(t tester) float64 {
	const seconds = 600
	w, random := newWorld(t), rand.New(rand.NewPCG(1, 2))
	w.fleet(100, 5, size(64, 65536))
	for _, mem := range []int{700, 1500, 3000, 7000, 13000, 30000} {
		w.submit(fmt.Sprint("mem", mem), 8000, stageOf(size(0.5, mem), job.Placement{}), batch)
	}
	var used resource.Milli
	for range seconds {
		w.cycle()
		for a := range w.s.Agents("") {
			used += w.s.Usage(a.ID).Total.Mem
			for _, task := range slices.Collect(w.s.AgentTasks(a.ID)) {
				if random.IntN(60) == 0 {
					w.end(task)
				}
			}
		}
		w.wait(time.Second)
	}
	w.expect(w.s.TotalCounts().Pending > 0, true)
	return float64(used) / float64(seconds*100*65536*resource.Unit)
}

func TestNearlyAllInputsRunLocallyEvenWhenTheyFillTheCluster(t *testing.T) {
	if share := localShare(t, 1); share < 0.95 {
		t.Errorf("%.3f ran locally", share)
	}
}

func BenchmarkLocality(b *testing.B) {
	for _, fill := range []float64{0.5, 0.9, 1} {
		b.Run(fmt.Sprint(fill*100, "%_full"), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(100*localShare(b, fill), "%local")
			}
		})
	}
}

func BenchmarkPacking(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(100*memoryInUse(b), "%memory")
	}
}

// BenchmarkGrowth shows that time grows linearly with the inputs of a job and the steps of a workflow.
func BenchmarkGrowth(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		inputs := tiny(job.Placement{})
		for i := range n {
			withInputs(inputs, []string{fmt.Sprint("h", i%1000), fmt.Sprint("h", i*7%1000), fmt.Sprint("h", i*13%1000)})
		}
		run := func(name string, submit func(*world)) {
			b.Run(fmt.Sprint(n, name), func(b *testing.B) {
				for b.Loop() {
					w := newWorld(b)
					w.fleet(1000, 20, large)
					submit(w)
					w.cycle()
					w.expect(w.s.TotalCounts().Launching, n)
				}
			})
		}
		run("_inputs", func(w *world) { w.submit("scan", n, inputs, batch) })
		run("_steps", func(w *world) {
			for step := range n / 10 {
				w.submit("flow", 10, stageOf(size(0.1, 1+step%100), job.Placement{}), func(t *state.Task) { t.ID.Step = int32(step) })
			}
		})
	}
}

// BenchmarkMove times one move of a preview, in a service that fills its agents: finding room, the kill and the launch.
func BenchmarkMove(b *testing.B) {
	for name, rules := range map[string]job.Placement{"greedy": {}, "even": {RackSensitive: true, Agents: job.Optimistic}} {
		for _, agents := range []int{100, 1000} {
			b.Run(fmt.Sprint(name, "_", 10*agents), func(b *testing.B) {
				w := newWorld(b)
				w.fleet(agents, 20, size(10, 1000))
				w.submit("web", 10*agents, small(rules))
				w.cycle()
				w = w.fork()
				for tasks, i := w.running("web"), 0; b.Loop(); i = (i + 1) % len(tasks) {
					old := tasks[i]
					if w.FindRoom(w.successor(old), nil, w.now).Agent != nil {
						b.Fatal("the agents are not full")
					}
					next := w.killFor(old, w.FindRoom(w.successor(old), old, w.now).Agent.ID)
					w.end(w.s.Task(old.ID))
					delete(w.placed, old.ID)
					w.ungate(next)
					w.placeOnEstimates()
					tasks[i] = w.s.Task(next.ID)
				}
			})
		}
	}
}

func BenchmarkExplain1000JobsOn10000Agents(b *testing.B) {
	for _, sizes := range []int{10, 1000} {
		b.Run(fmt.Sprint(sizes, "_sizes"), func(b *testing.B) {
			w := newWorld(b)
			w.fleet(10_000, 200, large)
			w.submit("hog", 10_000, stageOf(size(15, 1), job.Placement{}))
			w.cycle()
			for i := range 1000 {
				w.submit(fmt.Sprint("web", i), 10, stageOf(size(2, 1+i%sizes), rackSensitive))
			}
			for b.Loop() {
				w.offer("h1") // so that nothing is remembered from the last round
				for i := range 1000 {
					w.expect(w.Explain(key(fmt.Sprint("web", i)), w.now)[0].Reason, InsufficientCPUs)
				}
			}
		})
	}
}
