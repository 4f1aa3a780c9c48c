package bench

import (
	"fmt"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
)

// drain empties a rack that holds ten tasks of each service, with the default budget and no waiting times.
func drain(s *session) error {
	const inRack = 10
	load := Load{Jobs: max(s.Agents/2, 1), Tasks: inRack * s.Racks, Spread: true}
	moving := load.Jobs * inRack
	return s.withCluster(s.Agents, func(c *cluster) error {
		none := job.Duration(0)
		if _, err := c.place(load.specs("job", func(spec *job.Spec) { spec.DrainDelay, spec.Deploy = &none, &job.Deploy{MinHealthy: &none} })); err != nil {
			return err
		}
		start := time.Now()
		result, err := c.api.RackAction(c.ctx, "r1", v1.Decommission, v1.MachineOptions{DryRun: true})
		if err != nil {
			return err
		}
		previewed := time.Since(start)
		if result.Preview.Moving != moving {
			return fmt.Errorf("the preview moves %d tasks, and the rack should hold %d", result.Preview.Moving, moving)
		}
		start = time.Now()
		err = c.profiled("drain", 5, func() error {
			if _, err := c.api.RackAction(c.ctx, "r1", v1.Decommission, v1.MachineOptions{}); err != nil {
				return err
			}
			return c.until("the drain", func() (bool, error) {
				rack, err := c.api.Rack(c.ctx, "r1")
				return rack.State == v1.Decommissioned, err
			})
		})
		if err != nil {
			return err
		}
		emptied := time.Since(start)
		if counts := c.Local.Counts(); counts.Running != load.total() || counts.Launches != load.total()+moving {
			return fmt.Errorf("after the drain %d of %d tasks run, and %d were launched for %d moves", counts.Running, load.total(), counts.Launches-load.total(), moving)
		}
		what := fmt.Sprintf("%d tasks of %d services", moving, load.Jobs)
		s.emit("rack previewed", what, "ms", millis(previewed))
		s.emit("rack emptied", what, "ms", millis(emptied))
		return nil
	})
}
