package scheduler_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/scheduler"
)

// BenchmarkLongestStep reports the longest step of the core in each of a series of hard cases, on 10,000 agents in 500 racks.
// Each case leaves its jobs to the next. Run it with -benchtime 1x.
func BenchmarkLongestStep(b *testing.B) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	w := newWorld(b)
	w.unchecked = true
	putAll := func(n int, fields func(i int) string) {
		for i := range n {
			spec := w.spec(fields(i))
			cmd := &scheduler.Command{ID: spec.Name, Put: &scheduler.PutJob{Spec: spec}}
			cmd.Prepare()
			w.emit(cmd)
		}
	}
	const small = "resources: {cpus: 0.1, mem: 16}"
	for _, c := range []struct {
		name string
		do   func()
	}{
		{"agents-join", func() {
			for i := range 10_000 {
				w.join(fmt.Sprint("a", i), fmt.Sprint("h", i), fmt.Sprint("r", i%500))
				w.agents[i].Attributes = map[string][]string{"zone": {fmt.Sprint(i % 3)}, "serial": {fmt.Sprint("s", i)}}
			}
			w.failover()
		}},
		{"100000-tasks", func() {
			putAll(50, func(i int) string {
				return fmt.Sprintf("name: job-%d, instances: 1000, %s, placement: {rack_sensitive: true}, budget: {max_unavailable: 10%%, max_surge: 0}", i, small)
			})
			w.put("name: large, instances: 50000, placement: {rack_sensitive: true, agents: optimistic}, " + small)
			w.pass(time.Minute)
			w.want("running", w.state.TotalCounts().Healthy, 100_000)
		}},
		{"system-job", func() { w.put("name: logs, kind: system, " + small) }},
		{"rules", func() {
			w.put("name: ruled, instances: 10000, " + small + ", placement: {rules: [{attribute: zone, spread: true}, {attribute: serial, max_per: 2}, {attribute: host, unlike: 'h.*7'}]}")
		}},
		{"jobs-with-own-attributes", func() {
			putAll(10_000, func(i int) string {
				return fmt.Sprintf("name: picky-%d, placement: {attributes: {zone: '1', serial: none-%[1]d}}", i)
			})
		}},
		{"jobs-with-own-sizes", func() {
			putAll(10_000, func(i int) string {
				return fmt.Sprintf("name: sized-%d, resources: {cpus: 4, mem: %d}, placement: {agents: optimistic}", i, 4096-i%1000) + fmt.Sprint(", priority: ", i/1000)
			})
		}},
		{"freeze", func() { w.do(machines(scheduler.Freeze, host("h1"))) }},
		{"drain", func() { w.do(machines(scheduler.Decommission, rack("r2"), rack("r3"))) }},
		{"failover", w.failover},
		{"rebalance", func() {
			w.do(machines(scheduler.Activate, rack("r2"), rack("r3")))
			w.act(scheduler.Rebalance, "large")
		}},
		{"scale-down", func() {
			w.put("name: large, instances: 45000, placement: {rack_sensitive: true, agents: optimistic}, " + small)
		}},
		{"million-instances", func() { w.put("name: huge, instances: 1000000, resources: {cpus: 64, mem: 16}") }},
		{"workflow", func() {
			steps := make([]string, 20_000)
			for i := range steps {
				steps[i] = fmt.Sprintf("{name: s%d, command: run}", i)
			}
			w.put("name: flow, kind: workflow, resources: {cpus: 64, mem: 16}, command: run, steps: [" + strings.Join(steps, ",") + "]")
			w.act(scheduler.Stop, "flow")
			w.act(scheduler.Start, "flow")
		}},
		{"large-spec", func() {
			inputs := make([]string, 90_000)
			for i := range inputs {
				inputs[i] = fmt.Sprintf("{value: /data/part-%d, prefer_hosts: [h%d]}", i, i%10_000)
			}
			spec := "name: map, kind: batch, resources: {cpus: 64, mem: 16}, inputs: [" + strings.Join(inputs, ",") + "], command: run-"
			w.put(spec + "1")
			w.put(spec + "2")
			w.act(scheduler.Rollback, "map")
		}},
		{"agents-lost", func() {
			for _, a := range w.agents[:1000] {
				a.recovered = true
			}
			w.failover()
			w.pass(2 * time.Minute)
		}},
	} {
		w.longestStep = 0
		c.do()
		w.pass(35 * time.Second)
		b.ReportMetric(w.longestStep.Seconds()*1000, "ms/"+c.name)
	}
}
