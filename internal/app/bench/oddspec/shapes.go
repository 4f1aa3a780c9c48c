package oddspec

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// shape grows a job in one direction. The job is valid for n from 1 to the limit, and refused for one more.
// The limits are written out as the manual states them, so that a test holds the code to those.
type shape struct {
	name  string
	kind  job.Kind
	limit int
	bulky bool // the file has an entry for each of n, and n can be large
	grow  func(s *job.Spec, n int)
}

func (s shape) spec(name string, n int) *job.Spec {
	spec := &job.Spec{Name: name, Kind: s.kind, Template: job.Template{
		Command: fmt.Sprint(": ", s.name, " ", n), Resources: job.Resources{CPUs: leastCPUs, Mem: job.Size(resource.Unit)},
	}}
	s.grow(spec, n)
	return spec
}

// Docker takes more variables and arguments than the Mesos containerizer.
const image = "busybox"

var shapes = []shape{
	{"inputs", job.Batch, 1_000_000, true, func(s *job.Spec, n int) {
		s.Inputs = list(n, func(i int) job.Input { return job.Input{Value: strconv.Itoa(i)} })
	}},
	{"chain", job.Workflow, 100_000, true, func(s *job.Spec, n int) {
		s.Steps = steps(n)
		for i := range n - 1 {
			s.Steps[i].Needs = []string{s.Steps[i+1].Name}
		}
	}},
	{"fan-out-and-in", job.Workflow, 100_000 - 2, true, func(s *job.Spec, n int) {
		s.Steps = steps(n)
		for i := range n {
			s.Steps[i].Needs = []string{"first"}
		}
		s.Steps = append(s.Steps, job.Step{Name: "first"}, job.Step{Name: "last", Needs: names("step-", n)})
	}},
	{"dense-needs", job.Workflow, 1_000_000, true, func(s *job.Spec, n int) {
		all := names("step-", 1500)
		for i := 0; n > 0; n, i = n-i, i+1 {
			s.Steps = append(s.Steps, job.Step{Name: all[i], Needs: all[:min(i, n)]})
		}
	}},
	{"inheritance", job.Workflow, 100_000, true, func(s *job.Spec, n int) {
		s.Steps, s.Image, s.Env, s.Labels, s.Fetch = steps(n), image, entries(2000), entries(2000), files(2000)
		s.JVMOptions, s.Resources.Mem, s.Ports = strings.Repeat("-Da=b ", 20_000)+"-Xmx1m", 0, make(job.Ports, 1000)
		s.Placement.Racks, s.Placement.PreferHosts = names(text(250), 1000), names(text(250), 1000)
	}},
	{"steps-that-add-to-env", job.Workflow, 1_000_000 / 100, true, func(s *job.Spec, n int) { addToEnv(s, n, 100) }},
	{"env-that-steps-add-to", job.Workflow, 50_000/50 + 100, false, func(s *job.Spec, n int) { addToEnv(s, 50, n) }},
	{"instances-of-steps", job.Workflow, 1_000_000 / 100, false, func(s *job.Spec, n int) {
		s.Steps = steps(100)
		for i := range s.Steps {
			s.Steps[i].Instances = &n
		}
	}},
	{"escaped-text", job.Batch, 32 << 20 / (6 * 100_000), false, func(s *job.Spec, n int) {
		s.Image, s.Inputs = image, list(n, func(int) job.Input { return job.Input{Value: strings.Repeat("<", 100_000)} })
	}},

	{"env", job.Service, 10_000, false, func(s *job.Spec, n int) { s.Image, s.Env = image, entries(n) }},
	{"labels", job.Service, 10_000, false, func(s *job.Spec, n int) { s.Labels = entries(n) }},
	{"fetch", job.Batch, 10_000, false, func(s *job.Spec, n int) { s.Fetch = files(n) }},
	{"ports", job.Service, 1000, false, func(s *job.Spec, n int) { s.Image, s.Ports = image, make(job.Ports, n) }},
	{"parameters", job.Service, 250, false, func(s *job.Spec, n int) {
		s.Image, s.Docker = image, &job.Docker{Parameters: list(n, func(i int) job.Parameter { return job.Parameter{Key: "label", Value: strconv.Itoa(i)} })}
	}},
	{"racks", job.Service, 1000, false, func(s *job.Spec, n int) { s.Placement.Racks = names("r", n) }},
	{"hosts", job.Service, 1000, false, func(s *job.Spec, n int) { s.Placement.PreferHosts = names("agent-", n) }},
	{"hosts-of-inputs", job.Batch, 1000, false, func(s *job.Spec, n int) {
		s.Inputs = list(20, func(i int) job.Input { return job.Input{Value: strconv.Itoa(i), PreferHosts: names("agent-", n)} })
	}},
	{"attributes", job.Service, 100, false, func(s *job.Spec, n int) { s.Placement.Attributes = entries(n) }},
	{"rules", job.Service, 32, false, func(s *job.Spec, n int) { s.Placement.Rules = rules(n) }},
	{"steps-that-inherit-rules", job.Workflow, 100_000, true, func(s *job.Spec, n int) { s.Steps, s.Placement.Rules = steps(n), rules(32) }},
	{"repetitions-in-a-pattern", job.System, 32, false, func(s *job.Spec, n int) {
		s.Placement.Rules = []job.Rule{{Attribute: job.HostAttribute, Like: strings.Repeat(".*x", n)}}
	}},
	{"volumes", job.Service, 16, false, func(s *job.Spec, n int) {
		s.Volumes = list(n, func(i int) job.Volume { return job.Volume{Name: "v" + strconv.Itoa(i), Size: job.Size(resource.Unit)} })
	}},
	{"sidecars", job.Batch, 16, false, func(s *job.Spec, n int) {
		s.Sidecars = list(n, func(i int) job.Sidecar {
			return job.Sidecar{Name: "s" + strconv.Itoa(i), Command: s.Command, Resources: s.Resources}
		})
	}},

	{"long-pattern", job.Service, 1024, false, func(s *job.Spec, n int) { s.Placement.Rules = []job.Rule{{Attribute: "k", Unlike: text(n)}} }},
	{"long-text", job.Service, 128<<10 - 1, false, func(s *job.Spec, n int) { s.Labels = map[string]string{"long": text(n)} }},
	{"text-of-a-task", job.Service, 1 << 10, false, func(s *job.Spec, n int) {
		s.Labels = map[string]string{}
		for _, key := range names("k", n) {
			s.Labels[key] = text(1<<10 - len(key))
		}
	}},
	{"long-key", job.Service, 1024, false, func(s *job.Spec, n int) { s.Env = map[string]string{text(n): "v"} }},
	{"long-rack", job.Service, 255, false, func(s *job.Spec, n int) { s.Placement.Racks = []string{text(n)} }},
	{"long-attribute", job.Service, 1024, false, func(s *job.Spec, n int) { s.Placement.Attributes = map[string]string{"k": text(n)} }},
	{"long-user", job.Service, 255, false, func(s *job.Spec, n int) { s.User = text(n) }},
	{"long-role", job.Service, 255, false, func(s *job.Spec, n int) { s.Role = text(n) }},
	{"long-image", job.Service, 1024, false, func(s *job.Spec, n int) { s.Image = text(n) }},
	{"long-schedule", job.Batch, (1024 - len("0 0 * 2 1#5")) / len("1#5,"), false, func(s *job.Spec, n int) {
		s.Schedule = "0 0 * 2 " + strings.Repeat("1#5,", n) + "1#5"
	}},

	{"instances", job.Service, 1_000_000, false, func(s *job.Spec, n int) { s.Instances = &n }},
	{"instances-that-fit-nowhere", job.Batch, 1_000_000, false, func(s *job.Spec, n int) { s.Instances, s.Resources.GPUs = &n, job.Count(1000*resource.Unit) }},
	{"cpus", job.Service, 1_000_000, false, func(s *job.Spec, n int) { s.Resources.CPUs = job.Count(n) * job.Count(resource.Unit) }},
	{"mem", job.Service, 1 << 30, false, func(s *job.Spec, n int) { s.Resources.Mem = job.Size(n) * job.Size(resource.Unit) }},
	{"priority", job.Batch, 1_000_000, false, func(s *job.Spec, n int) { s.Priority = &n }},
	{"retries", job.Batch, 10_000, false, func(s *job.Spec, n int) { s.Retries = &n }},
	{"slots", job.Batch, 10_000, false, func(s *job.Spec, n int) { s.Instances, s.Executor = &n, &job.Executor{Slots: n} }},
	{"max-per", job.Service, 1_000_000, false, func(s *job.Spec, n int) { s.Placement.Rules = []job.Rule{{Attribute: job.RackAttribute, MaxPer: n}} }},
	{"canaries", job.Service, 1_000_000, false, func(s *job.Spec, n int) { s.Deploy = &job.Deploy{Canary: &job.Share{Value: n}} }},
	{"surge", job.Service, 1_000_000, false, func(s *job.Spec, n int) { s.Budget = &job.Budget{MaxSurge: &job.Share{Value: n}} }},
}

func addToEnv(s *job.Spec, stepCount, variables int) {
	s.Steps, s.Env = steps(stepCount), entries(variables)
	for i := range s.Steps {
		s.Steps[i].Env = map[string]string{"STEP": s.Steps[i].Name}
	}
}

func list[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func names(prefix string, n int) []string {
	return list(n, func(i int) string { return prefix + strconv.Itoa(i) })
}

func steps(n int) []job.Step {
	return list(n, func(i int) job.Step { return job.Step{Name: "step-" + strconv.Itoa(i)} })
}

// rules keep a task off no agent.
func rules(n int) []job.Rule {
	return list(n, func(i int) job.Rule { return job.Rule{Attribute: "a" + strconv.Itoa(i), Unlike: text(250) + ".*"} })
}

func files(n int) []job.Fetch {
	return list(n, func(i int) job.Fetch { return job.Fetch{URI: "http://files.invalid/" + strconv.Itoa(i)} })
}

func entries(n int) map[string]string {
	all := make(map[string]string, n)
	for _, key := range names("K", n) {
		all[key] = "v"
	}
	return all
}

func text(n int) string { return strings.Repeat("x", n) }
