package bench

import (
	"fmt"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
)

const zones = 4

// features places one job in each of several ways, with a task for each of ten times the agents.
func features(s *session) error {
	load := Load{Jobs: 1, Tasks: 10 * s.Agents}
	hosts := s.hosts(load.Tasks)
	for i := range hosts {
		hosts[i].Attributes = fmt.Sprintf("zone:z%d;kernel:k%d", i%s.Racks%zones, i%7)
	}
	for _, way := range []struct {
		name   string
		adjust func(*job.Spec)
	}{
		{"plain", func(*job.Spec) {}},
		{"one a host", func(spec *job.Spec) { spec.Placement.Agents = job.Separate }},
		{"system job", func(spec *job.Spec) { spec.Kind, spec.Instances = job.System, nil }},
		{"three rules", func(spec *job.Spec) {
			spec.Placement.Rules = []job.Rule{
				{Attribute: "zone", Spread: true}, {Attribute: job.RackAttribute, MaxPer: 2*load.Tasks/s.Racks + 1}, {Attribute: job.HostAttribute, Unlike: "agent-.*7"},
			}
		}},
	} {
		if err := s.measureWay(way.name, hosts, load, way.adjust); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) measureWay(name string, hosts []local.Agent, load Load, adjust func(*job.Spec)) error {
	var placed, running []float64
	for range s.Runs {
		err := s.withHosts(hosts, func(c *cluster) error {
			return c.profiled(name, 2, func() error {
				took, err := c.place(load.specs("job", adjust))
				if err == nil {
					_, err = c.readBack(load)
				}
				placed, running = append(placed, rate(load.total(), took.placed)), append(running, rate(load.total(), took.running))
				return err
			})
		})
		if err != nil {
			return err
		}
	}
	s.emit("placed", fmt.Sprint(load, ", ", name), "tasks/s", placed...)
	s.emit("running", fmt.Sprint(load, ", ", name), "tasks/s", running...)
	return nil
}
