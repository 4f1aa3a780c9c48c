package bench

import (
	"errors"
	"fmt"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/job"
)

// churn starts a run of one task an agent every second, over twenty jobs, and samples ten times.
func churn(s *session) error {
	const samples = 10
	specs := Load{Jobs: 20, Tasks: s.Agents}.specs("churn", func(spec *job.Spec) {
		spec.Kind, spec.Command, spec.Schedule = job.Batch, "sleep 1", "@yearly"
	})
	return s.withCluster(s.Agents, func(c *cluster) error {
		if err := c.submit(specs); err != nil {
			return err
		}
		start, runs := time.Now(), 0
		for sample := 1; sample <= samples; sample++ {
			for end := s.Duration * time.Duration(sample) / samples; time.Duration(runs)*time.Second < end; runs++ {
				_, err := c.api.JobAction(c.ctx, specs[runs%len(specs)].Name, v1.Trigger, v1.Note{})
				if err = errors.Join(err, pause.For(c.ctx, time.Until(start.Add(time.Duration(runs+1)*time.Second)))); err != nil {
					return err
				}
			}
			resident, err := c.residentMiB()
			etcd, etcdErr := c.etcdMiB()
			if err := errors.Join(err, etcdErr); err != nil {
				return err
			}
			after := fmt.Sprintf("%s, %d tasks", time.Since(start).Round(time.Second), c.Local.Counts().Launches)
			s.emit("largest replica", after, "MiB", resident)
			s.emit("etcd", after, "MiB", etcd)
		}
		err := c.awaitStatus(func(status v1.Status) bool {
			return status.Jobs.Running == 0 && c.Local.Counts().Launches >= runs*s.Agents
		})
		if launches := c.Local.Counts().Launches; err == nil && launches != runs*s.Agents {
			return fmt.Errorf("%d launches for %d runs of %d tasks", launches, runs, s.Agents)
		}
		return err
	})
}
