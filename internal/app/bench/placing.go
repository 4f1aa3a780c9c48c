package bench

import (
	"errors"
	"fmt"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/resource"
)

func rate(tasks int, took time.Duration) float64 { return float64(tasks) / took.Seconds() }

func throughput(s *session) error {
	for _, load := range s.Loads {
		if load.total() > s.Agents*tasksPerAgent {
			return fmt.Errorf("%s does not fit %d agents, which hold %d tasks each", load, s.Agents, tasksPerAgent)
		}
		var placed, running, memory, commits, skews []float64
		for range s.Runs {
			err := s.withCluster(s.Agents, func(c *cluster) error {
				var took timing
				specs := load.specs("job")
				err := c.profiled(load.String(), 1+load.Jobs/3000+load.Jobs*load.Tasks/10_000, func() (err error) {
					took, err = c.place(specs)
					return err
				})
				if err != nil {
					return err
				}
				resident, err := c.residentMiB()
				metrics, metricsErr := c.leaderMetrics()
				skew, readErr := c.readBack(load)
				placed, running = append(placed, rate(load.total(), took.placed)), append(running, rate(load.total(), took.running))
				memory, skews = append(memory, resident), append(skews, float64(skew))
				commits = append(commits, 1000*metrics["berth_commit_duration_seconds_sum"]/metrics["berth_commit_duration_seconds_count"])
				return errors.Join(err, metricsErr, readErr)
			})
			if err != nil {
				return err
			}
		}
		s.emit("placed", load.String(), "tasks/s", placed...)
		s.emit("running", load.String(), "tasks/s", running...)
		s.emit("largest replica", load.String(), "MiB", memory...)
		s.emit("mean commit", load.String(), "ms", commits...)
		if load.Spread {
			s.emit("rack skew", load.String(), "tasks", skews...)
		}
	}
	return nil
}

func latency(s *session) error {
	return s.withCluster(s.Agents, func(c *cluster) error {
		if _, err := c.place(s.standard().specs("job")); err != nil {
			return err
		}
		var times []float64
		err := c.profiled("latency", 5, func() error {
			for _, spec := range (Load{Jobs: s.Samples, Tasks: 1}).specs("single") {
				if err := c.awaitIdle(); err != nil {
					return err
				}
				took, err := c.place([]*job.Spec{spec})
				if err != nil {
					return err
				}
				times = append(times, millis(took.placed))
			}
			return nil
		})
		if err == nil {
			s.emit("one task, submitted to placed", s.standard().String(), "ms", times...)
		}
		return err
	})
}

// awaitIdle returns a while after Berth has suppressed offers and handed all of them back.
func (c *cluster) awaitIdle() error {
	if err := c.awaitStatus(func(status v1.Status) bool { return status.Mesos.Suppressed }); err != nil {
		return err
	}
	if _, err := c.awaitMaster(func(n local.Counts) bool { return n.Offers == 0 }); err != nil {
		return err
	}
	return pause.For(c.ctx, 50*time.Millisecond)
}

func backlog(s *session) error {
	load := s.standard()
	stuck := Load{Jobs: 10 * load.Jobs, Tasks: load.Tasks}
	var placed, idle []float64
	for range s.Runs {
		err := s.withCluster(s.Agents, func(c *cluster) error {
			err := c.submit(stuck.specs("stuck", func(spec *job.Spec) { spec.Resources.CPUs = job.Count(64 * resource.Unit) }))
			if err == nil {
				err = c.awaitStatus(func(status v1.Status) bool { return status.Tasks.Pending == stuck.total() })
			}
			if err != nil {
				return err
			}
			share, err := c.idleShare()
			if err != nil {
				return err
			}
			took, err := c.place(load.specs("job"))
			if err == nil {
				_, err = c.readBack(load)
			}
			placed, idle = append(placed, rate(load.total(), took.placed)), append(idle, 100*share)
			return err
		})
		if err != nil {
			return err
		}
	}
	beside := fmt.Sprintf("%s beside %s", load, stuck)
	s.emit("placed", beside, "tasks/s", placed...)
	s.emit("idle leader", stuck.String()+" waiting", "% of a core", idle...)
	return nil
}

// idleShare lets the cluster settle, then measures the leader's use of one core.
func (c *cluster) idleShare() (float64, error) {
	window := min(c.Duration, 10*time.Second)
	if err := pause.For(c.ctx, window/4); err != nil {
		return 0, err
	}
	before, err := c.leaderMetrics()
	start := time.Now()
	if err = errors.Join(err, pause.For(c.ctx, window)); err != nil {
		return 0, err
	}
	after, err := c.leaderMetrics()
	return (after.CPUSeconds() - before.CPUSeconds()) / time.Since(start).Seconds(), err
}
