package bench

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// Every agent and every task has the same size.
const (
	agentResources = "cpus:32;mem:131072;disk:1048576"
	tasksPerAgent  = 320
	taskCPUs       = job.Count(resource.Unit / 10)
	taskMem        = job.Size(128 * resource.Unit)
)

// Load is a number of like services.
type Load struct {
	Jobs, Tasks int
	// Spread makes each job rack-sensitive.
	Spread bool
}

// ParseLoad reads JOBSxTASKS or JOBSxTASKS+spread.
func ParseLoad(text string) (Load, error) {
	size, spread := strings.CutSuffix(strings.ToLower(strings.TrimSpace(text)), "+spread")
	before, after, _ := strings.Cut(size, "x")
	jobs, _ := strconv.Atoi(before)
	tasks, _ := strconv.Atoi(after)
	if jobs < 1 || tasks < 1 || jobs > job.MaxInstances/tasks {
		return Load{}, fmt.Errorf("%q is not a load like 100x100 or 100x100+spread, of at most %d tasks", text, job.MaxInstances)
	}
	return Load{jobs, tasks, spread}, nil
}

func (l Load) String() string {
	if l.Spread {
		return fmt.Sprintf("%dx%d+spread", l.Jobs, l.Tasks)
	}
	return fmt.Sprintf("%dx%d", l.Jobs, l.Tasks)
}

func (l Load) total() int { return l.Jobs * l.Tasks }

// specs names the jobs PREFIX-0, PREFIX-1, ... and lets each be adjusted.
func (l Load) specs(prefix string, adjust ...func(*job.Spec)) []*job.Spec {
	specs := make([]*job.Spec, l.Jobs)
	for i := range specs {
		specs[i] = &job.Spec{Name: fmt.Sprint(prefix, "-", i), Instances: &l.Tasks, Template: job.Template{
			Command: "serve", Resources: job.Resources{CPUs: taskCPUs, Mem: taskMem}, Placement: job.Placement{RackSensitive: l.Spread},
		}}
		for _, change := range adjust {
			change(specs[i])
		}
	}
	return specs
}

// standard is ten tasks an agent, in jobs of up to a hundred.
func (o Options) standard() Load {
	return Load{Jobs: max(o.Agents/10, 1), Tasks: min(100, 10*o.Agents)}
}
