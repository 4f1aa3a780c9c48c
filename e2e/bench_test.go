package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

// BenchmarkRealMesos submits b.N tasks that do nothing and all fit at once; choose N as in -benchtime 500x.
// It reports how fast the master takes them in, how fast they finish, and who used the processors meanwhile.
func BenchmarkRealMesos(b *testing.B) {
	for _, way := range []struct {
		name string
		job  fields
	}{
		{"command", fields{"command": "true"}},
		{"default-executor", fields{"command": "true", "executor": fields{"slots": 100}}},
		{"custom-executor", fields{"executor": fields{"slots": 500, "command": "exec " + program("workload") + " executor"}}},
	} {
		b.Run(way.name, func(b *testing.B) {
			m := startRealMesos(b, mesostest.Options{Resources: "cpus:1000;mem:1000000;disk:10000", UnreachableAfter: time.Hour})
			w := join(b, m, 3)
			way.job["name"], way.job["kind"], way.job["instances"] = "work", "batch", b.N
			way.job["resources"] = fields{"cpus": 0.01, "mem": 1}
			specs, err := job.Parse([]byte(w.file(way.job)))
			w.check(err)

			before := cpuByProgram()
			b.ResetTimer()
			_, err = w.api.PutJob(w.ctx(), specs[0], client.PutOptions{})
			w.check(err)
			w.await("the master has every task", func() error { return atLeast(w.acceptedByMaster(), b.N) })
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "accepted/s")
			w.awaitJob("work", v1.JobFinished)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "finished/s")
			for program, used := range cpuByProgram() {
				b.ReportMetric((used-before[program]).Seconds()*1000/float64(b.N), program+"-cpu-ms/op")
			}
		})
	}
}

// acceptedByMaster reads the master's counters, which cost it far less than its list of tasks.
func (w *world) acceptedByMaster() (tasks int) {
	var metrics map[string]float64
	w.check(json.Unmarshal(w.askMaster(http.MethodGet, "/metrics/snapshot", nil), &metrics))
	for name, value := range metrics {
		if strings.HasPrefix(name, "master/frameworks/") && (strings.Contains(name, "/tasks/active/") || strings.Contains(name, "/tasks/terminal/")) {
			tasks += int(value)
		}
	}
	return tasks
}

type process struct {
	name        string
	parent      int
	own, reaped time.Duration
}

func processes() map[int]process {
	const tick = 10 * time.Millisecond
	all := map[int]process{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // it has ended
		}
		text := string(stat)
		from, to := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
		words := strings.Fields(fmt.Sprint(text[:from], " name ", text[to+1:]))
		field := func(number int) int { // numbered as in proc(5)
			value, _ := strconv.Atoi(words[number-1])
			return value
		}
		all[field(1)] = process{text[from+1 : to], field(4), time.Duration(field(14)+field(15)) * tick, time.Duration(field(16)+field(17)) * tick}
	}
	return all
}

// cpuByProgram sums the processor time of this process, which holds etcd, and of its descendants.
func cpuByProgram() map[string]time.Duration {
	all, self := processes(), os.Getpid()
	used := map[string]time.Duration{"etcd": all[self].own}
	for _, p := range all {
		ancestor := p.parent
		for ancestor != self && ancestor != 0 {
			ancestor = all[ancestor].parent
		}
		if ancestor != self {
			continue
		}
		used["executors"] += p.reaped
		if p.name == "berth" || p.name == "mesos-master" || p.name == "mesos-agent" {
			used[p.name] += p.own
		} else {
			used["executors"] += p.own
		}
	}
	return used
}
