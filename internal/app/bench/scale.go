package bench

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
)

func scale(s *session) error {
	agents := 10 * s.Agents
	load := Load{Jobs: s.Agents, Tasks: 1000}
	return s.withCluster(agents, func(c *cluster) error {
		var took timing
		err := c.profiled("scale", 1+s.Agents/30, func() (err error) {
			took, err = c.place(load.specs("job"))
			return err
		})
		if err != nil {
			return err
		}
		resident, err := c.residentMiB()
		etcd, etcdErr := c.etcdMiB()
		_, readErr := c.readBack(load)
		if err := errors.Join(err, etcdErr, readErr); err != nil {
			return err
		}
		what := fmt.Sprintf("%s on %d agents", load, agents)
		s.emit("placed", what, "tasks/s", rate(load.total(), took.placed))
		s.emit("running", what, "tasks/s", rate(load.total(), took.running))
		s.emit("largest replica", what, "bytes/task", resident*(1<<20)/float64(load.total()))
		s.emit("etcd", what, "MiB", etcd)

		var takeovers, starts []float64
		for _, probe := range (Load{Jobs: s.Runs, Tasks: 1}).specs("probe") {
			takeover, start, err := c.replaceLeader(probe)
			if err != nil {
				return err
			}
			takeovers, starts = append(takeovers, millis(takeover)), append(starts, millis(start))
		}
		s.emit("kill -9 to a new task running", what, "ms", takeovers...)
		s.emit("cold replica ready", what, "ms", starts...)
		return nil
	})
}

// replaceLeader kills the leader, times a new task, then times the dead replica's return.
func (c *cluster) replaceLeader(probe *job.Spec) (takeover, coldStart time.Duration, err error) {
	leader, err := c.Leader(c.ctx)
	if err != nil {
		return 0, 0, err
	}
	before, start := c.Local.Counts(), time.Now()
	if err := leader.Signal(syscall.SIGKILL); err != nil {
		return 0, 0, err
	}
	if err := c.submit([]*job.Spec{probe}); err != nil {
		return 0, 0, err
	}
	running, err := c.awaitMaster(func(n local.Counts) bool { return n.Running > before.Running })
	if err != nil {
		return 0, 0, err
	}
	leader.Kill()
	restart := time.Now()
	if err := leader.Start(); err != nil {
		return 0, 0, err
	}
	err = leader.WaitReady(c.ctx)
	return running.Sub(start), time.Since(restart), err
}
